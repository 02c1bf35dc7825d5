package sim

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/journal"
)

var (
	errDiskFull  = errors.New("the disk is full")
	errQueueFull = errors.New("too many writes are waiting")
)

// disk is the journal's file. It outlives a node.
type disk struct {
	facts        map[name.ID]lifecycle.Facts
	rolloutState rollout.AppState
	timers       map[timerKey]journal.Timer

	// Each fault lasts until the time in its field.
	slow, full, refusing time.Time
}

type timerKey struct {
	instance name.ID
	kind     journal.TimerKind
	name     string
}

func (d *disk) write(e journal.Entry) {
	if e.Instance != 0 {
		d.facts[e.Instance] = e.Facts
	}
	if e.Forget {
		maps.DeleteFunc(d.timers, func(k timerKey, _ journal.Timer) bool { return k.instance == e.Instance })
	}
	if e.AppRollout != nil {
		d.rolloutState = e.AppRollout.AppRollout
	}
	for _, c := range e.Timers {
		key := timerKey{instance: c.Instance, kind: c.Kind, name: c.Name}
		d.timers[key] = c.Timer
		if c.Delete {
			delete(d.timers, key)
		}
	}
}

// troubledSince reports whether the disk has had a fault since a time.
func (d *disk) troubledSince(t time.Time) bool {
	return d.slow.After(t) || d.full.After(t) || d.refusing.After(t)
}

// writer is one node's journal. Like the real journal, it commits in order and in batches,
// reports only an entry's first attempt, and retries after a failure.
type writer struct {
	node    *node
	busy    bool          // busy is true during a batch, and during the pause after a batch.
	untold  []func(error) // untold has the batch's callbacks that have not been called yet.
	written int           // how many entries are durable

	mu       sync.Mutex // guards the rest
	queue    []journal.Entry
	appended int
	refused  bool // refused means that the writer has refused an entry at some time.
}

func (w *writer) Append(e journal.Entry) error {
	n := w.node
	if n.alive.Err() != nil {
		return errCrashed
	}
	if e.Instance != 0 && !e.Forget {
		n.tell(fromNode, func() { n.oracle.journaled(e) })
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Now().Before(n.disk.refusing) {
		w.refused = true
		return errQueueFull
	}
	w.queue = append(w.queue, e)
	w.appended++
	n.tell("disk", w.begin)
	return nil
}

// begin takes what is queued for a batch, unless one is under way.
func (w *writer) begin() {
	n, size := w.node, len(w.queue)
	if w.busy || size == 0 {
		return
	}
	took := n.upTo(time.Millisecond, 20*time.Millisecond)
	if time.Now().Before(n.disk.slow) {
		took = n.upTo(3 * time.Second)
	}
	w.busy = true
	n.after(took, func() { w.commit(size) })
}

func (w *writer) commit(size int) {
	n, batch := w.node, w.queue[:size]
	for at := range batch {
		if done := batch[at].Done; done != nil {
			w.untold, batch[at].Done = append(w.untold, done), nil
		}
	}
	if time.Now().Before(n.disk.full) {
		n.logf("disk: %d entries fail", size)
		n.reached["failed write"]++
		w.answer(errDiskFull)
		return
	}
	for _, e := range batch {
		n.disk.write(e)
	}
	n.logf("disk: %d entries are durable", size)
	w.queue, w.written = w.queue[size:], w.written+size
	w.answer(nil)
}

// answer calls a batch's callbacks, one in each step, and then starts the next batch.
func (w *writer) answer(err error) {
	if len(w.untold) > 0 {
		w.node.after(w.node.upTo(100*time.Microsecond), func() {
			done := w.untold[0]
			w.untold = w.untold[1:]
			w.answer(err)
			done(err)
		})
		return
	}
	var pause time.Duration
	if err != nil {
		pause = w.node.upTo(time.Second)
	}
	w.node.after(pause, func() {
		w.busy = false
		w.begin()
	})
}

// abandon unblocks every caller that waits for a node that has crashed.
func (w *writer) abandon() {
	for _, e := range w.queue {
		if e.Done != nil {
			w.untold = append(w.untold, e.Done)
		}
	}
	for _, done := range w.untold {
		done(errCrashed)
	}
}

func (w *writer) Flush(ctx context.Context) error {
	done := make(chan error, 1)
	if err := w.Append(journal.Entry{Done: func(err error) { done <- err }}); err != nil {
		return err
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *writer) Forget(ctx context.Context, ids []name.ID) error {
	for _, id := range ids {
		if err := errors.Join(w.Append(journal.Entry{Instance: id, Forget: true}), w.Flush(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// Facts and AppRollouts go through the stored JSON, so that the next node process knows only what was stored.
func (w *writer) Facts(context.Context) (all map[name.ID]lifecycle.Facts, err error) {
	text, err := json.Marshal(w.node.disk.facts)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &all)
	for facts := range maps.Values(all) {
		err = errors.Join(err, facts.Validate())
	}
	return all, err
}

func (w *writer) AppRollouts(context.Context) (map[name.App]rollout.AppState, error) {
	text, err := w.node.disk.rolloutState.Encode()
	if err != nil {
		return nil, err
	}
	rolloutState, err := rollout.DecodeAppState(text)
	return map[name.App]rollout.AppState{app: rolloutState}, err
}

func (w *writer) Timers(_ context.Context, each func(name.ID, journal.Timer)) error {
	timers := w.node.disk.timers
	for _, key := range slices.SortedFunc(maps.Keys(timers), func(a, b timerKey) int { return strings.Compare(a.name, b.name) }) {
		each(key.instance, timers[key])
	}
	return nil
}

func (*writer) Autosleep(context.Context) (journal.Autosleep, error) {
	return journal.Autosleep{Sleep: true, Wake: true}, nil
}

func (*writer) SetAutosleep(context.Context, journal.Autosleep) error { return errors.ErrUnsupported }

func (*writer) EventPage(context.Context, journal.Query, journal.Cursor) (journal.Page, error) {
	return journal.Page{}, nil
}

func (*writer) Events(context.Context, journal.Query, func([]journal.Event) error) error { return nil }

func (*writer) Runs(context.Context, name.ID) ([]journal.Run, error) { return nil, nil }
