package timers

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/schedule"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	maxAttempts    = 5
	firstRetry     = time.Minute
	maxRetry       = 15 * time.Minute
	unreachedRetry = 30 * time.Second
)

// retryAfter returns the pause before the next attempt, after the given number of failed attempts.
func retryAfter(attempts int) time.Duration {
	if attempts == 0 {
		return unreachedRetry
	}
	return backoff.Nth(attempts-1, firstRetry, maxRetry)
}

// earlier returns the earlier of two times by the wall clock.
func earlier(a, b time.Time) time.Time {
	if a.UnixNano() < b.UnixNano() {
		return a
	}
	return b
}

// takeBack ends a timer's delivery, and returns the timer to the heap unless it has been
// deleted. It reports whether the timer was left unchanged during the delivery.
func (b *batch) takeBack(t *timer) (same bool) {
	same = !t.changed
	t.delivering = false
	t.changed = false
	if t.deleted {
		b.delete(t)
	} else {
		b.place(t)
	}
	return same
}

// conclude records an attempt that began at began, and then arms the timer for
// a retry or for its next occurrence, or deletes it.
func (b *batch) conclude(t *timer, tick Tick, result Result, began time.Time) {
	if result.Outcome != "" && tick.Kind != journal.Warm && tick.Kind != journal.Alarm && (result.Outcome != journal.Unreached || !t.unreached) {
		b.record(tick, result, began)
	}
	if !b.takeBack(t) {
		return
	}
	t.unreached = result.Outcome == journal.Unreached
	switch {
	case t.unreached:
		t.Next = b.now.Add(unreachedRetry).UnixMilli()
		b.place(t) // There is nothing to write, since the stored timer is already due.
	case result.Outcome == journal.Failed && t.Attempts+1 < maxAttempts:
		t.Attempts++
		t.Next = b.now.Add(retryAfter(t.Attempts)).UnixMilli()
		b.store(t)
	case t.Kind == journal.Schedule:
		// This tick stands for every occurrence up to the time when it was first sent. Any later occurrences
		// become one more tick, because the app may have ignored a retry as a duplicate.
		t.Last = t.At
		if t.Sent != 0 {
			began = earlier(began, time.UnixMilli(t.Sent))
		}
		b.advance(t, began)
	case t.Kind == journal.Alarm && t.At > b.now.UnixMilli():
		t.Last, t.Next = t.Next, t.At
		b.store(t)
	case t.Kind == journal.Warm:
		b.rearmWarm(t)
	default:
		b.delete(t)
	}
}

func (b *batch) rearmWarm(t *timer) {
	r, ok := b.cfg.Catalog.Resolve(t.owner.name)
	if !ok || len(r.Release.Manifest.Sleep.Warm) == 0 {
		b.delete(t)
		return
	}
	from, until := schedule.Warm(r.Release.Manifest.Sleep.Warm, b.now)
	if !from.After(b.now) {
		from, _ = schedule.Warm(r.Release.Manifest.Sleep.Warm, until)
		if from.Before(until) { // The warm periods have no gap.
			from = until
		}
	}
	b.set(t, from, from)
}

// record adds an attempt to the instance's history of runs, and to its events.
func (b *batch) record(tick Tick, result Result, began time.Time) {
	took := max(b.now.Sub(began), 0)
	b.entry.Run = &journal.Run{
		Instance: tick.ID, Kind: tick.Kind, Name: tick.Name, Occurrence: tick.At.UTC(), At: began.UTC(), Attempt: tick.Attempt,
		Outcome: result.Outcome, Status: result.Status, MS: took.Milliseconds(), Detail: result.Detail,
	}
	b.entry.Events = []journal.Event{{
		At: b.now, Instance: tick.Instance, Kind: lifecycle.Ticked, Cause: lifecycle.Cause(tick.Kind),
		Detail:  fmt.Sprintf("%s %s: %s", tick.Name, result.Outcome, result.Detail),
		Outcome: result.Outcome, Release: result.Release, TookMS: new(float64(took.Microseconds()) / 1000),
	}}
}
