package docker

import (
	"context"
	"errors"
	"strconv"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/memory"
)

const frozenFile = "frozen"

func (l *launch) Freeze() error {
	return l.freezer.Freeze(l.file(frozenFile), func() error {
		return l.setPaused(true, func(ctx context.Context) error {
			_, err := l.runner.engine.ContainerPause(ctx, l.Container.ID, client.ContainerPauseOptions{})
			return err
		})
	})
}

func (l *launch) Thaw() error {
	return l.freezer.Thaw(l.file(frozenFile), func() error {
		return l.setPaused(false, func(ctx context.Context) error {
			_, err := l.runner.engine.ContainerUnpause(ctx, l.Container.ID, client.ContainerUnpauseOptions{})
			return err
		})
	})
}

// setPaused takes no error for one if the container is as wanted, or has ended.
func (l *launch) setPaused(paused bool, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), quickCall)
	defer cancel()
	err := call(ctx)
	if err == nil {
		return nil
	} else if found, failure := l.inspect(ctx); failure == nil && (found.State.Paused == paused || !found.State.Running) {
		return nil
	}
	return l.runner.explain(err)
}

func (l *launch) PageOut(ctx context.Context) error {
	if !l.Leader.isRunning() {
		return errors.New("the container's processes cannot be seen from here")
	}
	listed, err := l.runner.engine.ContainerTop(ctx, l.Container.ID, client.ContainerTopOptions{Arguments: []string{"-o", "pid"}})
	for _, row := range listed.Processes {
		if pid, notOne := strconv.Atoi(row[0]); notOne == nil {
			err = errors.Join(err, memory.PageOut(ctx, pid))
		}
	}
	return err
}
