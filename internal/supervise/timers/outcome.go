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

// retryAfter returns the pause before the next try, once attempts have been spent.
func retryAfter(attempts int) time.Duration {
	if attempts == 0 {
		return unreachedRetry
	}
	return backoff.Nth(attempts-1, firstRetry, maxRetry)
}

// earlier compares by the wall clock.
func earlier(a, b time.Time) time.Time {
	if a.UnixNano() < b.UnixNano() {
		return a
	}
	return b
}

// takeBack puts a timer that was out where it belongs, and reports whether it
// is still the timer that went out.
func (b *batch) takeBack(t *timer) (same bool) {
	same = !t.changed
	t.out = false
	t.changed = false
	if t.deleted {
		b.delete(t)
	} else {
		b.place(t)
	}
	return same
}

// conclude moves a timer on after an attempt that began at began.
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
		b.place(t) // What is stored is due already.
	case result.Outcome == journal.Failed && t.Attempts+1 < maxAttempts:
		t.Attempts++
		t.Next = b.now.Add(retryAfter(t.Attempts)).UnixMilli()
		b.store(t)
	case t.Kind == journal.Schedule:
		// This tick stands for every occurrence before it was first sent. Those
		// since become one more, as the app may have taken a retry for a repeat.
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
		if from.Before(until) { // It is always warm.
			from = until
		}
	}
	b.set(t, from, from)
}

// record keeps a run, and makes an event of it.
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
