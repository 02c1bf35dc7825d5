package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/uptime"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// levelAfter returns the level at which an event leaves its instance. ok is
// false if the event does not change the level.
func levelAfter(e Event) (_ uptime.Level, ok bool) {
	switch e.Kind {
	case lifecycle.Woke, lifecycle.Swapped, lifecycle.Thawed, lifecycle.PagedIn, lifecycle.Adopted:
		return uptime.Awake, true
	case lifecycle.Napped, lifecycle.Hibernated:
		return uptime.Napping, true
	case lifecycle.Slept, lifecycle.Stopped, lifecycle.WentDown:
		return uptime.Asleep, true
	case lifecycle.NotWoken:
		return uptime.Asleep, e.Vacant
	case lifecycle.Crashed:
		return uptime.Asleep, e.Cause == lifecycle.ByFailure // The crash of a worker or of one replica leaves the instance awake.
	default:
		return 0, false
	}
}

// putDay updates an instance's uptime for an event.
func (w *writer) putDay(e Event) {
	level, ok := levelAfter(e)
	if !ok {
		return
	}
	var stored []byte
	if read := w.statement("SELECT day FROM days WHERE instance = ?"); read != nil {
		if err := read.QueryRowContext(w.ctx, e.Instance).Scan(&stored); !errors.Is(err, sql.ErrNoRows) {
			w.err = err
		}
	}
	d := uptime.Decode(stored)
	d.Set(level, e.At)
	staleAt := sql.NullInt64{Int64: e.At.Add(uptime.Slots * uptime.Slot).Unix(), Valid: level == uptime.Asleep}
	w.exec("INSERT OR REPLACE INTO days VALUES (?, ?, ?)", e.Instance, staleAt, d.Encode())
}

// dropDays forgets the instances that have slept for a whole day.
func (w *writer) dropDays(now time.Time) { w.exec("DELETE FROM days WHERE stale_at < ?", now.Unix()) }

// Days returns the instances' uptime on this node over the last day. It leaves
// out instances that slept all day.
func (j *Journal) Days(ctx context.Context, instances []name.Instance) (map[name.Instance]uptime.Day, error) {
	days := make(map[name.Instance]uptime.Day)
	list, err := json.Marshal(instances)
	if err != nil {
		return nil, err
	}
	rows, err := j.db.QueryContext(ctx, "SELECT instance, day FROM days WHERE instance IN (SELECT value FROM json_each(?))", string(list))
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			var n name.Instance
			var stored []byte
			err := rows.Scan(&n, &stored)
			days[n] = uptime.Decode(stored)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return days, nil
}

// Footprint is how much memory one of an app's instances takes while it is
// awake. Writing zero Bytes deletes the record.
type Footprint struct {
	App   name.App
	Bytes int64
}

func (w *writer) putFootprint(f *Footprint) {
	switch {
	case f == nil:
	case f.Bytes == 0:
		w.exec("DELETE FROM footprints WHERE app = ?", f.App)
	default:
		w.exec("INSERT OR REPLACE INTO footprints VALUES (?, ?)", f.App, f.Bytes)
	}
}

// Footprints returns the footprints that have been measured.
func (j *Journal) Footprints(ctx context.Context) (all []Footprint, _ error) {
	rows, err := j.db.QueryContext(ctx, "SELECT app, bytes FROM footprints")
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			all = append(all, Footprint{})
			return rows.Scan(&all[len(all)-1].App, &all[len(all)-1].Bytes)
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return all, nil
}

// Bookmark returns the stored position of a named reader of events. A new
// reader starts where the journal was opened.
func (j *Journal) Bookmark(ctx context.Context, reader string) (Cursor, error) {
	c := Cursor{Set: true, After: j.openedAfter}
	err := j.db.QueryRowContext(ctx, "SELECT after FROM cursors WHERE reader = ?", reader).Scan(&c.After)
	if errors.Is(err, sql.ErrNoRows) {
		return c, j.SetBookmark(ctx, reader, c)
	}
	if err != nil {
		return c, fmt.Errorf("read the journal: %w", err)
	}
	return c, nil
}

// SetBookmark stores the position of a named reader.
func (j *Journal) SetBookmark(ctx context.Context, reader string, c Cursor) error {
	if _, err := j.db.ExecContext(ctx, "INSERT OR REPLACE INTO cursors VALUES (?, ?)", reader, c.After); err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}
