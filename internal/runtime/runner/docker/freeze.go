package docker

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

// The engine updates its record of whether a container is paused twice: when it answers the call, and again
// when its runtime reports the change. After two quick changes, the late report of the first overwrites the
// record of the second. Until the next report, the engine then refuses valid calls.
//
// So such a refusal is believed only after lagTries tries. The limit is a count
// and not a time, because a slower engine has later reports.
const (
	lagTries = 150
	lagPause = 20 * time.Millisecond
	lagLimit = 30 * time.Second // lagLimit bounds all the tries together.
)

// SetFrozen implements [runner.Freezable].
func (l *launch) SetFrozen(frozen bool) error {
	if frozen && l.paused {
		return nil
	}
	return l.setPaused(frozen, func(ctx context.Context) (err error) {
		if frozen {
			_, err = l.runner.engine.ContainerPause(ctx, l.Container.ID, client.ContainerPauseOptions{})
		} else {
			_, err = l.runner.engine.ContainerUnpause(ctx, l.Container.ID, client.ContainerUnpauseOptions{})
		}
		return err
	})
}

// setPaused makes the call that pauses or unpauses the container. It ignores a refusal
// if the container is already in the wanted state, or has ended.
func (l *launch) setPaused(paused bool, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), lagLimit)
	defer cancel()
	for tries := 1; ; tries++ {
		found, refusal := l.try(ctx, call)
		// A refusal to unpause has no status code of its own, so any refusal is doubted
		// if the container was left paused.
		doubted := tries < lagTries && (errdefs.IsConflict(refusal) || l.paused)
		switch {
		case refusal == nil, found != nil && (!found.Running || found.Paused == paused && !doubted):
			l.paused = paused
			return nil
		case found == nil || !doubted:
			return l.runner.explain(refusal)
		}
		time.Sleep(lagPause)
	}
}

// try makes a call. If the call fails, try also returns the container's state,
// or nil if the engine does not report it.
func (l *launch) try(ctx context.Context, call func(context.Context) error) (*container.State, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*quickCall) // Allow for two calls.
	defer cancel()
	refusal := call(ctx)
	if refusal != nil {
		if found, err := l.inspect(ctx); err == nil {
			return found.State, refusal
		}
	}
	return nil, refusal
}

// Members implements [pager.Launch].
func (l *launch) Members() ([]int, error) {
	if !l.Leader.isRunning() {
		return nil, errors.New("the node cannot see the container's processes")
	}
	return withDescendants(l.Leader.PID), nil
}

// Account implements [pager.Launch].
func (l *launch) Account() cgroup.Account {
	account := cgroup.AccountOf(l.Leader.PID)
	if !strings.Contains(string(account.Group), l.Container.ID) { // The process has ended, or the engine gives containers no account.
		return cgroup.Account{}
	}
	return account
}
