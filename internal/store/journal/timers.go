package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// keptRuns is how many runs are kept of each schedule, and of an instance's once timers together.
const keptRuns = 10

// TimerKind is a kind of timer.
type TimerKind string

// The kinds of timer.
const (
	Schedule TimerKind = "schedule" // declared in the manifest
	Once     TimerKind = "once"     // set by the app
	Alarm    TimerKind = "alarm"    // from the handshake or next_due
	Warm     TimerKind = "warm"     // the start of a warm period; never stored
)

// Timer is a reason to wake an instance at a time.
type Timer struct {
	Kind TimerKind
	Name string
	Spec string // identifies a schedule's occurrences
	Path string // of a once timer

	// The next four fields are in Unix milliseconds.
	At   int64 // the occurrence that is pending, or an alarm's deadline
	Next int64 // when to make the next attempt
	Sent int64 // when At was first sent; zero if it has not been
	Last int64 // the previous occurrence; zero if none

	Attempts int // attempts used on At
}

// TimerChange stores a timer, or deletes the one of its kind and name.
type TimerChange struct {
	Instance name.ID
	Timer
	Delete bool
}

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Done      Outcome = "done"
	Refused   Outcome = "refused"   // the occurrence is not tried again
	Failed    Outcome = "failed"    // the run used up an attempt
	Unreached Outcome = "unreached" // the run did not reach the app
)

// Run is one attempt to deliver a tick or run a job.
type Run struct {
	Instance name.ID `json:"-"`

	Kind       TimerKind `json:"kind"`
	Name       string    `json:"name"`
	Occurrence time.Time `json:"occurrence"`
	At         time.Time `json:"at"`
	Attempt    int       `json:"attempt"`
	Outcome    Outcome   `json:"outcome"`
	Status     *int      `json:"status"` // a tick's HTTP status, or a job's exit status
	MS         int64     `json:"ms"`
	Detail     string    `json:"detail"`
}

// Timers calls each for every stored timer.
func (j *Journal) Timers(ctx context.Context, each func(name.ID, Timer)) error {
	rows, err := j.db.QueryContext(ctx, "SELECT instance, kind, name, spec, path, at, next, sent, last, attempts FROM timers")
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			var key string
			var t Timer
			if err := rows.Scan(&key, &t.Kind, &t.Name, &t.Spec, &t.Path, &t.At, &t.Next, &t.Sent, &t.Last, &t.Attempts); err != nil {
				return err
			}
			if t.Kind != Schedule && t.Kind != Once && t.Kind != Alarm {
				return fmt.Errorf("timer %q is of the unknown kind %q", t.Name, t.Kind)
			}
			id, err := name.ParseID(key)
			each(id, t)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("read the journal: %w", err)
	}
	return nil
}

// Runs returns an instance's recent runs, newest first.
func (j *Journal) Runs(ctx context.Context, instance name.ID) (runs []Run, err error) {
	_ = j.Flush(ctx) // What has been written is worth reading even if the rest cannot be.
	rows, err := j.db.QueryContext(ctx, "SELECT run FROM runs WHERE instance = ? ORDER BY seq DESC LIMIT 1000", instance.String())
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			var text []byte
			if err := rows.Scan(&text); err != nil {
				return err
			}
			runs = append(runs, Run{})
			return json.Unmarshal(text, &runs[len(runs)-1])
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return runs, nil
}

func (w *writer) putTimers(changes []TimerChange) {
	for _, c := range changes {
		if c.Delete {
			w.exec("DELETE FROM timers WHERE instance = ? AND kind = ? AND name = ?", c.Instance.String(), c.Kind, c.Name)
			continue
		}
		w.exec("INSERT OR REPLACE INTO timers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			c.Instance.String(), c.Kind, c.Name, c.Spec, c.Path, c.At, c.Next, c.Sent, c.Last, c.Attempts)
	}
}

func (w *writer) putRun(r *Run) {
	if r == nil {
		return
	}
	series := ""
	if r.Kind == Schedule {
		series = r.Name
	}
	w.exec("INSERT INTO runs VALUES (NULL, ?, ?, ?)", r.Instance.String(), series, w.encode(r))
	w.exec(`DELETE FROM runs WHERE seq IN
		(SELECT seq FROM runs WHERE instance = ? AND series = ? ORDER BY seq DESC LIMIT -1 OFFSET ?)`, r.Instance.String(), series, keptRuns)
}
