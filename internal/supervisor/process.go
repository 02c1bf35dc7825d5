package supervisor

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/runner"
)

// stopRetry is the pause before another attempt at a launch that will not die.
const stopRetry = time.Second

// process is what servers and side launches have in common.
type process struct {
	instance *instance
	label    runner.Label
	resolved catalog.Resolved // with the release that it runs
	output   *output
	helpers  sync.WaitGroup // none begins once it is to stop

	wanted context.Context // ends when it is to stop
	stop   context.CancelFunc

	spawned chan struct{} // closed once running is set
	running runner.Launch
}

func (i *instance) newProcess(label runner.Label, r catalog.Resolved) *process {
	label.Instance, label.InstanceID = i.name, i.id
	p := &process{instance: i, label: label, resolved: r, spawned: make(chan struct{})}
	p.wanted, p.stop = context.WithCancel(context.Background())
	return p
}

func (p *process) manifest() *manifest.Manifest { return p.resolved.Release.Manifest }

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

// oversee copies the launch's output until watch returns, and then stops the
// launch and removes it. It reports false if the node must exit before the
// launch is gone; its record then stays, for the next node.
func (p *process) oversee(watch func()) bool {
	gone := make(chan struct{})
	p.helpers.Go(func() { runner.Tail(context.Background(), p.running, gone, p.output.fromApp) })
	watch()
	stopped := p.stopProcesses()
	close(gone)
	p.helpers.Wait()
	if stopped {
		p.instance.sup.discard(p.running, p.output)
	}
	return stopped
}

// stopProcesses tries until the launch is gone, or the node must exit.
func (p *process) stopProcesses() bool {
	s, how := p.instance.sup, p.manifest().Stop
	for {
		err := p.running.Stop(s.hurried, how.Signal, how.Grace.Std())
		if err == nil {
			return true
		}
		s.cfg.Log.Error("a launch will not stop; its instance waits for it", "instance", p.label.Instance, "error", err)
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
