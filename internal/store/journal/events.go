package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// eventPage is how many events are read at a time, so that a slow reader
// holds no transaction open.
const eventPage = 500

// Event is something that happened to an instance or, if it names none, to the node.
type Event struct {
	At       time.Time       `json:"at"`
	Instance name.Instance   `json:"instance"`
	Kind     lifecycle.Kind  `json:"kind"`
	Cause    lifecycle.Cause `json:"cause"`
	Detail   string          `json:"detail"`
	Release  name.Release    `json:"release"`
	TookMS   *float64        `json:"took_ms"`          // of a start, a migration, a tick, a page-out or a thaw
	By       *string         `json:"by"`               // who asked for a change
	Agent    string          `json:"agent,omitzero"`   // the User-Agent of the request that woke the instance
	Outcome  Outcome         `json:"outcome,omitzero"` // of a tick
	Node     string          `json:"node,omitzero"`    // where it happened, in a cluster; not stored
	Vacant   bool            `json:"-"`                // as in [lifecycle.UserEvent]; not stored
}

// Reason returns why the event happened.
func (e Event) Reason() lifecycle.Reason { return lifecycle.Reason{Cause: e.Cause, Detail: e.Detail} }

// Query selects events.
type Query struct {
	Instance name.Instance  // empty for all
	Last     int            // how many past events; negative for all
	Kind     lifecycle.Kind // empty for all
	ThisRun  bool           // overrides Last: all events since the journal was opened
	Follow   bool           // continue with new events until the context ends
}

// Events calls emit with the events that q selects, oldest first. It calls emit at least once, even
// with no events. A follower whose context ends still gets what was written by then.
func (j *Journal) Events(ctx context.Context, q Query, emit func([]Event) error) error {
	var from Cursor
	for {
		last := !q.Follow || ctx.Err() != nil
		page, err := j.EventPage(ctx, Query{Instance: q.Instance, Kind: q.Kind, Last: q.Last, ThisRun: q.ThisRun, Follow: q.Follow && from.Set}, from)
		if err != nil {
			return err
		}
		if err := emit(page.Events); err != nil || last && !page.More {
			return err
		}
		from = page.Next
	}
}

// Cursor is a position in one journal's events. With the zero Cursor, a [Query] chooses where to start.
type Cursor struct {
	Set   bool  `json:"set"`
	After int64 `json:"after"`
}

// Page is a batch of events, and the cursor for the next batch.
type Page struct {
	Events []Event `json:"events"`
	Next   Cursor  `json:"next"`
	More   bool    `json:"more"` // further events may have been written already
}

// EventPage returns the next batch of the events that q selects. With q.Follow
// it waits until there is an event, or ctx ends.
func (j *Journal) EventPage(ctx context.Context, q Query, from Cursor) (p Page, err error) {
	reading := context.WithoutCancel(ctx)
	p.Next = Cursor{Set: true, After: from.After}
	if !from.Set {
		_ = j.Flush(ctx) // What has been written is worth reading even if the rest cannot be.
		p.Next.After, err = j.seqBefore(reading, q)
	}
	for err == nil {
		j.mu.Lock()
		written := j.written
		j.mu.Unlock()
		last := !q.Follow || ctx.Err() != nil
		if p.Events, p.Next.After, err = j.eventsAfter(reading, q, p.Next.After); err == nil && (last || len(p.Events) > 0) {
			p.More = len(p.Events) == eventPage
			return p, nil
		}
		if err == nil {
			select {
			case <-written:
			case <-ctx.Done():
			}
		}
	}
	return Page{}, fmt.Errorf("read events: %w", err)
}

// where returns the condition that selects q's instance and kind, given as parameters 1 and 2.
func (q Query) where() string {
	const kind = " AND ?2 IN ('', kind)"
	if q.Instance == "" {
		return "?1 = ''" + kind
	}
	return "instance = ?1" + kind
}

// seqBefore returns the number of the event just before the first that q selects.
func (j *Journal) seqBefore(ctx context.Context, q Query) (seq int64, err error) {
	switch {
	case q.ThisRun:
		return j.openedAfter, nil
	case q.Last < 0:
		return 0, nil
	}
	err = j.db.QueryRowContext(ctx,
		"SELECT seq FROM events WHERE "+q.where()+" ORDER BY seq DESC LIMIT 1 OFFSET ?3", q.Instance, q.Kind, q.Last).Scan(&seq)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return seq, err
}

func (j *Journal) eventsAfter(ctx context.Context, q Query, after int64) (page []Event, last int64, err error) {
	rows, err := j.db.QueryContext(ctx,
		"SELECT seq, at, instance, kind, cause, detail, release, took_ms, caller, agent, outcome FROM events WHERE "+q.where()+
			" AND seq > ?3 AND at >= ?4 ORDER BY seq LIMIT ?5", q.Instance, q.Kind, after, j.oldestKept(), eventPage)
	if err != nil {
		return nil, 0, err
	}
	last = after
	err = sqlitedb.Each(rows, func() error {
		var e Event
		var at int64
		if err := rows.Scan(&last, &at, &e.Instance, &e.Kind, &e.Cause, &e.Detail, &e.Release, &e.TookMS, &e.By, &e.Agent, &e.Outcome); err != nil {
			return err
		}
		e.At = time.UnixMicro(at).UTC()
		page = append(page, e)
		return nil
	})
	return page, last, err
}

func (j *Journal) oldestKept() int64 { return time.Now().Add(-j.limits.Age).UnixMicro() }

func (w *writer) putEvents(events []Event) {
	for _, e := range events {
		w.exec("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			e.At.UnixMicro(), e.Instance, e.Kind, e.Cause, e.Detail, e.Release, e.TookMS, e.By, e.Agent, e.Outcome)
		w.putDay(e)
		w.noteResized(e)
	}
}

// dropEvents keeps at most count events, and none from before oldest.
func (w *writer) dropEvents(count int, oldest int64) {
	w.exec(`DELETE FROM events WHERE seq < max(
		(SELECT max(seq) FROM events) - ? + 1,
		coalesce((SELECT seq FROM events WHERE at >= ? ORDER BY seq LIMIT 1), 0))`, count, oldest)
}
