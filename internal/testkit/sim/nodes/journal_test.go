package nodes

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// disk is what a machine's journal has made durable.
type disk struct {
	facts      map[name.ID]lifecycle.Facts
	rollouts   map[name.App]rollout.AppState
	timers     map[timerKey]journal.Timer
	copyStates map[name.ID]journal.CopyState
	contents   map[name.ID]journal.Contents
}

type timerKey struct {
	instance name.ID
	kind     journal.TimerKind
	name     string
}

func newDisk() disk {
	return disk{
		facts: make(map[name.ID]lifecycle.Facts), rollouts: make(map[name.App]rollout.AppState),
		timers: make(map[timerKey]journal.Timer), copyStates: make(map[name.ID]journal.CopyState),
		contents: make(map[name.ID]journal.Contents),
	}
}

func (d disk) write(e journal.Entry) {
	if e.Instance != 0 {
		d.facts[e.Instance] = e.Facts
	}
	if e.Forget {
		delete(d.facts, e.Instance)
		maps.DeleteFunc(d.timers, func(k timerKey, _ journal.Timer) bool { return k.instance == e.Instance })
	}
	if e.AppRollout != nil {
		d.rollouts[e.AppRollout.App] = e.AppRollout.AppRollout
	}
	for _, c := range e.Timers {
		key := timerKey{instance: c.Instance, kind: c.Kind, name: c.Name}
		d.timers[key] = c.Timer
		if c.Delete {
			delete(d.timers, key)
		}
	}
	if c := e.Contents; c != nil {
		d.contents[c.Instance] = c.Contents
	}
	if c := e.CopyState; c != nil {
		d.copyStates[c.ID] = *c
		if c.Instance == "" {
			delete(d.copyStates, c.ID)
		}
	}
}

// writer is a node's journal. A crash loses what is queued.
type writer struct {
	*node
	queued  chan struct{}
	awaited chan struct{}
	queue   []journal.Entry // guarded by the world's lock
}

func (w *writer) Append(e journal.Entry) (err error) {
	w.locked(func() {
		if err = w.alive.Err(); err != nil {
			return
		}
		w.queue = append(w.queue, e)
		for _, event := range e.Events {
			w.logf("%s: %s: %s %s %s: %s", w.name, event.Instance, event.Kind, event.Release, event.Cause, event.Detail)
		}
	})
	wait.Notify(w.queued)
	return err
}

// run commits in order and in batches until the node crashes.
func (w *writer) run() {
	for alive := true; alive; alive = w.commit() {
		select {
		case <-w.queued:
		case <-w.alive.Done():
		}
		select {
		case <-time.After(w.diceFor("disk" + string(w.name)).moment()):
		case <-w.awaited:
		case <-w.alive.Done():
		}
	}
}

func (w *writer) commit() (alive bool) {
	var batch []journal.Entry
	var err error
	w.locked(func() {
		batch = w.queue
		w.queue = nil
		err = w.alive.Err()
		if err == nil {
			for _, e := range batch {
				w.disk.write(e)
			}
		}
	})
	for _, e := range batch {
		if e.Done != nil {
			e.Done(err)
		}
	}
	return err == nil
}

// Flush takes no time. It is called under a mutex, and fake time stands still while anything waits for one.
func (w *writer) Flush(context.Context) error {
	done := make(chan error, 1)
	if err := w.Append(journal.Entry{Done: func(err error) { done <- err }}); err != nil {
		return err
	}
	wait.Notify(w.awaited)
	return <-done
}

func (w *writer) Forget(ctx context.Context, ids []name.ID) (err error) {
	for _, id := range ids {
		err = errors.Join(err, w.Append(journal.Entry{Instance: id, Forget: true}))
	}
	return errors.Join(err, w.Flush(ctx))
}

func (w *writer) stored() (d disk) {
	w.locked(func() {
		d = disk{maps.Clone(w.disk.facts), maps.Clone(w.disk.rollouts), maps.Clone(w.disk.timers), maps.Clone(w.disk.copyStates), maps.Clone(w.disk.contents)}
	})
	return d
}

func (w *writer) Facts(context.Context) (map[name.ID]lifecycle.Facts, error) {
	return w.stored().facts, nil
}

func (w *writer) AppRollouts(context.Context) (map[name.App]rollout.AppState, error) {
	return w.stored().rollouts, nil
}

func (w *writer) Timers(_ context.Context, each func(name.ID, journal.Timer)) error {
	for key, t := range w.stored().timers {
		each(key.instance, t)
	}
	return nil
}

func (w *writer) CopyStates(_ context.Context, each func(journal.CopyState)) error {
	for _, c := range w.stored().copyStates {
		each(c)
	}
	return nil
}

func (w *writer) Contents(context.Context) (map[name.ID]journal.Contents, error) {
	return w.stored().contents, nil
}

func (*writer) Autosleep(context.Context) (journal.Autosleep, error) {
	return journal.Autosleep{Sleep: true, Wake: true}, nil
}

func (*writer) SetAutosleep(context.Context, journal.Autosleep) error { return errors.ErrUnsupported }
