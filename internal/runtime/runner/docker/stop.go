package docker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
)

func (l *launch) Stop(ctx context.Context, signal string, grace time.Duration) error {
	if l.inDoubt {
		err := l.runner.remove(l.Container.ID)
		l.gone.Store(err == nil)
		return err
	}
	l.Seal()
	// A paused container would miss the signal, so fail, and let the caller retry the stop.
	if err := l.Thaw(); err != nil && ctx.Err() == nil {
		return err
	}
	if !l.hasExited() && grace > 0 && ctx.Err() == nil && l.signal(ctx, signal) == nil {
		l.keep.Store(l.awaitExit(ctx, grace) && l.record.Label.Role == lifecycle.RoleServer)
	}
	if !l.hasExited() {
		// An error here may only mean that the container has just ended.
		err := l.kill(context.Background(), "KILL")
		if !l.awaitExit(context.Background(), quickCall) {
			return l.runner.explain(cmp.Or(err, context.DeadlineExceeded))
		}
	}
	if gone, err := l.Gone(); !gone {
		return cmp.Or(err, errors.New("its container still runs"))
	}
	return nil
}

func (l *launch) awaitExit(ctx context.Context, limit time.Duration) bool {
	select {
	case <-l.exited:
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return l.hasExited()
}

// signal delivers a stop signal. It works around the kernel's rule that a
// container's first process ignores any signal that it has no handler for.
func (l *launch) signal(ctx context.Context, signal string) error {
	shell := l.Leader.shell()
	switch {
	case l.Leader.handles(signal):
	case shell != "" && l.broadcast(ctx, shell, signal) == nil:
		return nil
	case l.Leader.isAlone() && signal != "WINCH":
		signal = "KILL" // Outside a container, the unhandled signal would have killed the process too.
	}
	return l.kill(ctx, signal)
}

// broadcast runs a shell in the container, to signal every process there except the first.
func (l *launch) broadcast(ctx context.Context, shell, signal string) error {
	for tries := 1; ; tries++ { // Just after a thaw, the engine may still take the container for paused.
		err := l.startAsRoot(ctx, shell, "-c", `kill -s "$0" -- -1`, signal)
		if !errdefs.IsConflict(err) || tries == lagTries || l.awaitExit(ctx, lagPause) {
			return err
		}
	}
}

func (l *launch) startAsRoot(ctx context.Context, command ...string) error {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	created, err := l.runner.engine.ExecCreate(ctx, l.Container.ID, client.ExecCreateOptions{User: "0", Cmd: command})
	if err == nil {
		_, err = l.runner.engine.ExecStart(ctx, created.ID, client.ExecStartOptions{Detach: true})
	}
	return err
}

func (l *launch) kill(ctx context.Context, signal string) error {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	_, err := l.runner.engine.ContainerKill(ctx, l.Container.ID, client.ContainerKillOptions{Signal: signal})
	return err
}
