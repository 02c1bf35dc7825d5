package supervisor

import (
	"context"
	"net"
	"time"

	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/runner"
)

// stopRetry is the pause before another attempt at a launch that will not die.
const stopRetry = time.Second

// process is what servers and side launches have in common.
type process struct {
	output *output

	wanted context.Context // ends when it is to stop
	stop   context.CancelFunc

	spawned chan struct{} // closed once running is set
	running runner.Launch
}

func newProcess() process {
	p := process{spawned: make(chan struct{})}
	p.wanted, p.stop = context.WithCancel(context.Background())
	return p
}

func (p *process) attach(running runner.Launch) {
	p.running = running
	close(p.spawned)
}

// flushOutput moves what the app has printed so far to the log.
func (p *process) flushOutput() {
	select {
	case <-p.spawned:
		// The last copy reports a lasting error, and the launch may have been removed.
		_ = p.running.CopyOutput(p.output.fromApp)
	default:
	}
}

// stopProcesses tries until a launch is gone, or the node must exit.
func (s *Supervisor) stopProcesses(l runner.Launch, how manifest.Stop) bool {
	for {
		err := l.Stop(s.hurried, how.Signal, how.Grace.Std())
		if err == nil {
			return true
		}
		s.cfg.Log.Error("a launch will not stop; its instance waits for it", "instance", l.Label().Instance, "error", err)
		select {
		case <-s.hurried.Done():
			return false
		case <-time.After(stopRetry):
		}
	}
}

// noServer stands in for the main process of an app that has only workers and
// jobs, so that such an app wakes, swaps and sleeps like any other.
type noServer struct{ label runner.Label }

func (n noServer) Label() runner.Label                             { return n.label }
func (noServer) Address() []string                                 { return nil }
func (noServer) Dial(context.Context) (net.Conn, error)            { return nil, runner.ErrNotListening }
func (noServer) Exited() <-chan struct{}                           { return nil }
func (noServer) Exit() runner.Exit                                 { return runner.Exit{} }
func (noServer) Gone() (bool, error)                               { return true, nil }
func (noServer) CopyOutput(func(time.Time, []string)) error        { return nil }
func (noServer) Stop(context.Context, string, time.Duration) error { return nil }
func (noServer) Remove() error                                     { return nil }
