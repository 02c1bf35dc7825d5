package docker

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/memory"
)

const frozenFile = "frozen"

// The engine notes that a container is paused, or is not, both as it answers a call and again when its
// runtime reports the change. After two quick changes the first report undoes the second's note, and until
// the next report the engine refuses what it should do. Such a refusal counts once it has stood for lagPatience.
const (
	lagPatience = 5 * time.Second
	lagPoll     = 10 * time.Millisecond
)

func (l *launch) Freeze() error {
	return l.freezer.Freeze(l.file(frozenFile), func() error {
		if l.paused {
			return nil
		}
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
	ctx, cancel := context.WithTimeout(context.Background(), lagPatience+quickCall)
	defer cancel()
	for began := time.Now(); ; time.Sleep(lagPoll) {
		refusal := call(ctx)
		if refusal == nil {
			break
		}
		found, err := l.inspect(ctx)
		if err != nil {
			return l.runner.explain(refusal)
		}
		// A refusal to unpause has no status of its own, so it is doubted if it contradicts what the node has done.
		mayLag := errdefs.IsConflict(refusal) || l.paused
		if mayLag && found.State.Running && time.Since(began) < lagPatience {
			continue
		} else if found.State.Running && found.State.Paused != paused {
			return l.runner.explain(refusal)
		}
		break
	}
	l.paused = paused
	return nil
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
