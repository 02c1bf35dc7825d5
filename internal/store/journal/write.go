package journal

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/crashpoint"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	maxQueue   = 100_000
	retryPause = time.Second
	// linger is how long the writer delays an entry that nobody waits for.
	// Otherwise a wake's commit would compete with its first request.
	linger = 20 * time.Millisecond
)

// Entry is written in one transaction, after every entry appended before it.
type Entry struct {
	// Instance, unless zero, is the instance whose facts are replaced by Facts.
	Instance name.ID
	Facts    lifecycle.Facts
	// Forget deletes the instance's timers and runs too.
	Forget     bool
	AppRollout *AppRollout // unless nil, replaces the app's rollout state
	Events     []Event
	Timers     []TimerChange
	Run        *Run
	CopyState  *CopyState
	Contents   *ContentsChange
	Footprint  *Footprint
	// Done, unless nil, is called with the outcome of the first attempt. It must not wait for the
	// journal. An entry is retried even after Done has been told of a failure.
	Done func(error)
}

func (e Entry) empty() bool {
	return e.Instance == 0 && len(e.Events)+len(e.Timers) == 0 && e.Run == nil && e.AppRollout == nil && e.CopyState == nil && e.Contents == nil && e.Footprint == nil
}

// Append queues an entry and returns at once. It fails, without calling Done,
// only if the queue is full or the journal closed.
func (j *Journal) Append(e Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	select {
	case <-j.closed:
		return errors.New("write the journal: it has been closed")
	default:
	}
	if len(j.queue) >= maxQueue {
		return errors.New("write the journal: too many writes are waiting")
	}
	j.queue = append(j.queue, e)
	if e.Done != nil {
		j.notifyWriter()
	} else if !j.lingering {
		j.lingering = true
		time.AfterFunc(linger, j.notifyWriter)
	}
	return nil
}

func (j *Journal) notifyWriter() {
	wait.Notify(j.queued)
}

// Flush waits until what has been appended is written.
func (j *Journal) Flush(ctx context.Context) error {
	done := make(chan error, 1)
	if err := j.Append(Entry{Done: func(err error) { done <- err }}); err != nil {
		return err
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Forget deletes the facts, timers and runs of instances that no longer exist.
func (j *Journal) Forget(ctx context.Context, instances []name.ID) error {
	for chunk := range slices.Chunk(instances, maxQueue/10) {
		for _, id := range chunk {
			if err := j.Append(Entry{Instance: id, Forget: true}); err != nil {
				return err
			}
		}
		if err := j.Flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// writeUntilClosed commits whatever is queued, many entries to one transaction.
func (j *Journal) writeUntilClosed() {
	defer close(j.closed)
	var retry <-chan time.Time // not nil while writes fail
	for closing := false; !closing; {
		select {
		case <-j.queued:
		case <-retry:
		case <-j.closing:
			closing = true
		}
		err := j.writeQueued()
		switch {
		case err != nil && (retry == nil || closing):
			j.log.Error("the journal cannot be written; nothing sleeps until it can", "error", err)
		case err == nil && retry != nil:
			j.log.Info("the journal can be written again")
		}
		retry = nil
		if err != nil {
			retry = time.After(retryPause)
		}
	}
}

func (j *Journal) writeQueued() error {
	j.mu.Lock()
	batch := j.queue
	j.queue, j.lingering = nil, false
	j.mu.Unlock()

	var listeners []func(error)
	for i := range batch {
		if done := batch[i].Done; done != nil {
			listeners, batch[i].Done = append(listeners, done), nil
		}
	}
	batch = slices.DeleteFunc(batch, Entry.empty)
	err := j.reserve.Retry(func() error { return j.commit(context.Background(), batch) })

	j.mu.Lock()
	if err != nil {
		j.queue = append(batch, j.queue...)
	} else if len(batch) > 0 {
		j.changes.note(batch)
		close(j.written)
		j.written = make(chan struct{})
	}
	j.mu.Unlock()
	for _, done := range listeners {
		done(err)
	}
	return err
}

func (j *Journal) commit(ctx context.Context, batch []Entry) error {
	if len(batch) == 0 {
		return nil
	}
	crashpoint.Reach("before a journal commit")
	defer crashpoint.Reach("after a journal commit")
	return j.change(ctx, func(w *writer) {
		hasEvents := false
		for _, e := range batch {
			w.putFacts(e)
			w.putEvents(e.Events)
			w.putTimers(e.Timers)
			w.putRun(e.Run)
			w.putCopyState(e.CopyState)
			w.putContents(e.Contents)
			w.putFootprint(e.Footprint)
			hasEvents = hasEvents || len(e.Events) > 0
		}
		w.putAppRollouts(batch)
		if hasEvents {
			w.dropEvents(j.limits.Count, j.oldestKept())
			w.dropDays(time.Now())
		}
	})
}

// change runs statements in one transaction.
func (j *Journal) change(ctx context.Context, do func(*writer)) error {
	j.changing.Lock()
	defer j.changing.Unlock()
	err := sqlitedb.Transact(ctx, j.db, false, func(tx *sql.Tx) error {
		w := &writer{ctx: ctx, tx: tx, prepared: make(map[string]*sql.Stmt)}
		do(w)
		return w.err
	})
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

// writer runs the statements of one transaction, parsing each only once. After
// an error it does nothing.
type writer struct {
	ctx      context.Context
	tx       *sql.Tx
	prepared map[string]*sql.Stmt // the transaction closes them
	err      error
}

// statement returns nil after an error.
func (w *writer) statement(query string) *sql.Stmt {
	if w.err == nil && w.prepared[query] == nil {
		w.prepared[query], w.err = w.tx.PrepareContext(w.ctx, query)
	}
	if w.err != nil {
		return nil
	}
	return w.prepared[query]
}

func (w *writer) exec(query string, args ...any) {
	if s := w.statement(query); s != nil {
		_, w.err = s.ExecContext(w.ctx, args...)
	}
}

func (w *writer) encode(record any) string {
	text, err := json.Marshal(record)
	w.err = cmp.Or(w.err, err)
	return string(text)
}

func (w *writer) putFacts(e Entry) {
	switch {
	case e.Instance == 0:
	case e.Facts == lifecycle.Facts{}:
		w.exec("DELETE FROM facts WHERE instance = ?", e.Instance.String())
	default:
		w.exec("INSERT OR REPLACE INTO facts VALUES (?, ?)", e.Instance.String(), w.encode(e.Facts))
	}
	if e.Forget {
		w.exec("DELETE FROM timers WHERE instance = ?", e.Instance.String())
		w.exec("DELETE FROM runs WHERE instance = ?", e.Instance.String())
	}
}
