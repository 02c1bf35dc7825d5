package journal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// Size is how much storage an instance had at a time. Each minute, hour or day of its usage keeps the last size.
type Size struct {
	Instance name.Instance `json:"instance"`
	At       time.Time     `json:"at"`
	Disk     int64         `json:"disk"`
	Bucket   int64         `json:"bucket"`
	// Settled says that the size will stay as it is until something happens to the instance.
	Settled bool `json:"-"`
}

// IsEmpty reports whether the instance had no storage.
func (s Size) IsEmpty() bool { return s.Disk == 0 && s.Bucket == 0 }

func (w *writer) putSizes(all []Size) {
	for _, s := range all {
		w.exec("DELETE FROM sizes WHERE instance = ? AND at >= ? AND at <= ?", s.Instance, s.At.Truncate(time.Minute).Unix(), s.At.Unix())
		w.exec("INSERT OR REPLACE INTO sizes VALUES (?, ?, ?, ?)", s.Instance, s.At.Unix(), s.Disk, s.Bucket)
		if s.Settled {
			w.exec("DELETE FROM unmeasured WHERE instance = ?", s.Instance)
		}
	}
}

func (w *writer) markUnmeasured(n name.Instance) {
	w.exec("INSERT OR IGNORE INTO unmeasured VALUES (?)", n)
}

// noteResized marks an instance for measuring if an event may have changed its size while it slept.
func (w *writer) noteResized(e Event) {
	resizing := []lifecycle.Kind{lifecycle.Parked, lifecycle.Unparked, lifecycle.Restored, lifecycle.Moved, lifecycle.SetAside, lifecycle.Changed}
	if e.Instance != "" && slices.Contains(resizing, e.Kind) {
		w.markUnmeasured(e.Instance)
	}
}

// SizesAt returns the last size before the end of a period of each instance that had been measured by then.
func (j *Journal) SizesAt(ctx context.Context, p Period) (map[name.Instance]Size, error) {
	all := make(map[name.Instance]Size)
	// With max, SQLite takes the other columns from the same row.
	rows, err := j.db.QueryContext(ctx, "SELECT instance, max(at), disk, bucket FROM sizes WHERE at < ?2 AND "+ofApp+" GROUP BY instance", p.App, p.Until.Unix())
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			var s Size
			var at int64
			err := rows.Scan(&s.Instance, &at, &s.Disk, &s.Bucket)
			s.At = time.Unix(at, 0).UTC()
			all[s.Instance] = s
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return all, nil
}

// Unmeasured returns the instances whose size may have changed since it was last measured, of one app or of all.
func (j *Journal) Unmeasured(ctx context.Context, app name.App) (all []name.Instance, _ error) {
	rows, err := j.db.QueryContext(ctx, "SELECT instance FROM unmeasured WHERE "+ofApp, app)
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			all = append(all, "")
			return rows.Scan(&all[len(all)-1])
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return all, nil
}

// SkipMeasuring takes instances off the list of [Journal.Unmeasured].
func (j *Journal) SkipMeasuring(ctx context.Context, all []name.Instance) error {
	return j.change(ctx, func(w *writer) {
		for _, n := range all {
			w.exec("DELETE FROM unmeasured WHERE instance = ?", n)
		}
	})
}
