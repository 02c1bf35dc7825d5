package nodes

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// noFiles is a [launcher.Workspace] for releases that have none.
type noFiles struct{}

func (noFiles) CopyFiles(catalog.Resolved) ([]string, error) { return nil, nil }

func (noFiles) Server(_ context.Context, r catalog.Resolved, _ ...catalog.Resolved) (runner.Spec, error) {
	return runner.Spec{Command: r.Release.Manifest.Command, Listen: r.Release.Manifest.Listen}, nil
}

func (noFiles) Prepare(context.Context, catalog.Resolved) error { return nil }
func (noFiles) ReleaseDir(name.App, name.ID) string             { return "" }

// spawner is a node's [runner.Runner].
type spawner struct{ *node }

func (s spawner) Start(_ context.Context, spec runner.Spec) (runner.Launch, error) {
	if !sleep(s.alive, s.diceFor("spawn"+string(spec.Label.Instance)).moment()) || !s.thaw() {
		return nil, errCrashed
	}
	err := spec.Permit()
	epoch := s.data.Records.CopyState(spec.Label.InstanceID).Epoch
	var p *process
	s.locked(func() {
		if err = errors.Join(err, s.alive.Err()); err == nil {
			p = s.spawn(spec, epoch)
		}
	})
	if err != nil {
		return nil, err
	}
	return handle{p, s.node}, nil
}

func (s spawner) Recover(context.Context) (found []runner.Launch, _ error) {
	s.locked(func() {
		for _, p := range s.processes {
			found = append(found, handle{p, s.node})
			s.reached[adopted]++
		}
	})
	return found, nil
}

// handle is a process as one node sees it.
type handle struct {
	*process
	node *node
}

func (h handle) Label() runner.Label        { return h.label }
func (handle) Address() []string            { return nil }
func (h handle) Exited() <-chan struct{}    { return h.life.Done() }
func (h handle) Gone() (bool, error)        { return h.life.Err() != nil, nil }
func (handle) Usage() (runner.Usage, error) { return runner.Usage{}, nil }

func (h handle) Exit() (exit runner.Exit) {
	h.locked(func() { exit = h.exit })
	return exit
}

// CopyOutput has nothing to copy. It waits until the process ends, so that the launcher does not poll.
func (h handle) CopyOutput(func(time.Time, []string)) error {
	h.await()
	return nil
}

func (h handle) await() {
	select {
	case <-h.life.Done():
	case <-h.node.alive.Done():
	}
}

func (h handle) DialPort(ctx context.Context, _ int) (net.Conn, error) { return h.Dial(ctx) }

func (h handle) Dial(context.Context) (net.Conn, error) {
	if h.life.Err() != nil || h.node.alive.Err() != nil || h.fails {
		return nil, runner.ErrNotListening
	}
	nodeEnd, appEnd := net.Pipe()
	h.work.Go(func() {
		hangUp := func() { _ = appEnd.Close() }
		defer hangUp()
		defer context.AfterFunc(h.node.alive, hangUp)()
		defer context.AfterFunc(h.life, hangUp)()
		h.serve(h.node, appEnd)
	})
	return nodeEnd, nil
}

func (h handle) Stop(context.Context, string, time.Duration) error {
	if h.life.Err() == nil && h.node.thaw() {
		h.endAfter(h.diceFor("stop"+string(h.label.Instance)).upTo(10*time.Millisecond, time.Second), killed)
		h.await()
	}
	return nil
}

func (h handle) Remove() error {
	h.locked(func() {
		if h.node.alive.Err() == nil {
			delete(h.processes, h.label.ID)
		}
	})
	return nil
}

// No app here naps.
func (handle) Freeze() error { return errors.ErrUnsupported }
func (handle) Thaw() error   { return nil }
