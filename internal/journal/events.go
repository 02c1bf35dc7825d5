package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/sqlitedb"
)

// eventPage is how many events are read at a time, so that a slow reader
// holds no transaction open.
const eventPage = 500

// Event is something that happened to an instance.
type Event struct {
	At       time.Time       `json:"at"`
	Instance name.Instance   `json:"instance"`
	Kind     lifecycle.Kind  `json:"kind"`
	Cause    lifecycle.Cause `json:"cause"`
	Detail   string          `json:"detail"`
	Release  name.Release    `json:"release"`
	TookMS   *float64        `json:"took_ms"` // of a start
}

// Reason returns why the event happened.
func (e Event) Reason() lifecycle.Reason { return lifecycle.Reason{Cause: e.Cause, Detail: e.Detail} }

// Query selects events.
type Query struct {
	Instance name.Instance // empty for all
	Last     int           // how many past events; negative for all
	ThisRun  bool          // in place of Last: all since the journal was opened
	Follow   bool          // go on with new ones until the context ends
}

// Events calls emit with the events that q selects, oldest first, and at least
// once. A follower whose context ends still gets what was written by then.
func (j *Journal) Events(ctx context.Context, q Query, emit func([]Event) error) error {
	_ = j.Flush(ctx) // What has been written is worth reading even if the rest cannot be.
	reading := context.WithoutCancel(ctx)
	after, err := j.seqBefore(reading, q)
	if err != nil {
		return fmt.Errorf("read events: %w", err)
	}
	for {
		j.mu.Lock()
		written := j.written
		j.mu.Unlock()
		last := !q.Follow || ctx.Err() != nil

		var page []Event
		if page, after, err = j.eventsAfter(reading, q, after); err != nil {
			return fmt.Errorf("read events: %w", err)
		}
		if err := emit(page); err != nil || last && len(page) < eventPage {
			return err
		}
		if len(page) < eventPage {
			select {
			case <-written:
			case <-ctx.Done():
			}
		}
	}
}

// where returns the condition that selects q's instance, given as parameter 1.
func (q Query) where() string {
	if q.Instance == "" {
		return "?1 = ''"
	}
	return "instance = ?1"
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
		"SELECT seq FROM events WHERE "+q.where()+" ORDER BY seq DESC LIMIT 1 OFFSET ?2", q.Instance, q.Last).Scan(&seq)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return seq, err
}

func (j *Journal) eventsAfter(ctx context.Context, q Query, after int64) (page []Event, last int64, err error) {
	rows, err := j.db.QueryContext(ctx,
		"SELECT seq, at, instance, kind, cause, detail, release, took_ms FROM events WHERE "+q.where()+
			" AND seq > ?2 AND at >= ?3 ORDER BY seq LIMIT ?4", q.Instance, after, j.oldestKept(), eventPage)
	if err != nil {
		return nil, 0, err
	}
	last = after
	err = sqlitedb.Each(rows, func() error {
		var e Event
		var at int64
		if err := rows.Scan(&last, &at, &e.Instance, &e.Kind, &e.Cause, &e.Detail, &e.Release, &e.TookMS); err != nil {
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
		w.exec("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
			e.At.UnixMicro(), e.Instance, e.Kind, e.Cause, e.Detail, e.Release, e.TookMS)
	}
}

// dropEvents keeps at most count events, and none from before oldest.
func (w *writer) dropEvents(count int, oldest int64) {
	w.exec(`DELETE FROM events WHERE seq < max(
		(SELECT max(seq) FROM events) - ? + 1,
		coalesce((SELECT seq FROM events WHERE at >= ? ORDER BY seq LIMIT 1), 0))`, count, oldest)
}
