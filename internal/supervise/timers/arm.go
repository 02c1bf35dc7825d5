package timers

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/schedule"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	maxOnce  = 1000
	maxAhead = 400 * 24 * time.Hour
	// maxSetBack is the longest that a schedule waits for the clock to catch up after the clock
	// was set back. If the gap is larger, the clock must have been wrong before.
	maxSetBack = 48 * time.Hour
	// maxChunk is how many instances are armed under the lock at a time.
	maxChunk  = 500
	alarmName = "alarm"
)

// Declare arms the timers that each instance's release declares, and disarms its other
// schedules. It reports whether it gave the journal anything to write.
func (s *Service) Declare(instances iter.Seq[catalog.Resolved]) (wrote bool) {
	var chunk []catalog.Resolved
	declareChunk := func() {
		b := s.begin()
		defer b.end()
		for _, r := range chunk {
			b.declare(r)
		}
		wrote, chunk = wrote || len(b.changes) > 0, chunk[:0]
	}
	for r := range instances {
		chunk = append(chunk, r)
		if len(chunk) == maxChunk {
			declareChunk()
		}
	}
	declareChunk()
	return wrote
}

// Adopt arms the timers that an instance had on another node, and the timers that its release declares.
func (s *Service) Adopt(r catalog.Resolved, stored []journal.Timer) {
	b := s.begin()
	defer b.end()
	for _, each := range stored {
		t := b.load(r.Instance, each)
		t.changed, t.deleted = t.delivering, false // A delivery from the instance's earlier stay on this node may still be in progress.
		b.store(t)
	}
	b.declare(r)
}

// Remove deletes the timers of instances that no longer exist.
func (s *Service) Remove(ids []name.ID) {
	b := s.begin()
	defer b.end()
	for _, id := range ids {
		b.deleteAll(id)
	}
}

// declare makes an instance's schedules and warm period match its manifest.
func (b *batch) declare(r catalog.Resolved) {
	m := r.Release.Manifest
	for _, t := range slices.Clone(b.timersOf(r.ID)) {
		switch {
		case t.Kind == journal.Schedule && m.Schedule(t.Name) == nil, t.Kind == journal.Warm && len(m.Sleep.Warm) == 0:
			b.delete(t)
		case t.unreached && !r.Stopped: // The change may have made the app reachable, so retry now.
			t.Next = b.now.UnixMilli()
			b.place(t)
		}
	}
	for _, declared := range m.Schedules {
		t, identity := b.obtain(r.Instance, journal.Schedule, declared.Name), declared.Spec.Identity()
		t.spec = declared.Spec
		if t.Spec != identity || t.deleted {
			t.Spec = intern(identity)
			b.advance(t, b.now)
		}
	}
	if from, _ := schedule.Warm(m.Sleep.Warm, b.now); !from.IsZero() {
		b.set(b.obtain(r.Instance, journal.Warm, ""), from, from)
	}
}

// advance arms a schedule for its first occurrence that is later than both the
// given time and its last delivered occurrence.
func (b *batch) advance(t *timer, after time.Time) {
	next := t.occurrenceAfter(after)
	b.set(t, next, next)
}

func (t *timer) occurrenceAfter(after time.Time) time.Time {
	if last := time.UnixMilli(t.Last); last.After(after) && last.Sub(after) <= maxSetBack {
		after = last
	}
	return t.spec.Next(after, uint64(t.owner.id))
}

// rewind brings forward the timers that are too far ahead because the clock has been set back.
func (s *Service) rewind() {
	b := s.begin()
	defer b.end()
	for _, t := range slices.Clone(b.due) {
		switch {
		case t.Attempts > 0 || t.unreached:
			t.Next = min(t.Next, b.now.Add(retryAfter(t.Attempts)).UnixMilli())
			b.place(t)
		case t.Kind == journal.Schedule && t.occurrenceAfter(b.now).UnixMilli() < t.At:
			b.advance(t, b.now)
		}
	}
}

// SetOnce sets or replaces a once timer, and returns when it is durable.
func (s *Service) SetOnce(ctx context.Context, r catalog.Resolved, name string, at time.Time, path string) error {
	if err := cmp.Or(manifest.CheckTimerName(name), manifest.CheckLocalPath(path), checkOnce(r, name)); err != nil {
		return err
	}
	b := s.begin()
	err := b.setOnce(r, name, at, path)
	b.end()
	if err = cmp.Or(err, b.err); err != nil {
		return err
	}
	return s.awaitDurable(ctx, r)
}

// awaitDurable returns once an instance's timers are in the journal and, with failover, in the cluster.
func (s *Service) awaitDurable(ctx context.Context, r catalog.Resolved) error {
	if err := s.cfg.Journal.Flush(ctx); err != nil || s.cfg.Mirror == nil {
		return err
	}
	return s.cfg.Mirror.AwaitTimers(ctx, r)
}

func checkOnce(r catalog.Resolved, name string) error {
	switch m := r.Release.Manifest; {
	case m.Schedule(name) != nil:
		return fault.Conflict.Errorf("%s is a schedule in torpor.toml: choose another name", name)
	case !m.Serves():
		return fault.Invalid.Errorf("an app with no server cannot be sent a tick")
	}
	return nil
}

func (b *batch) setOnce(r catalog.Resolved, name string, at time.Time, path string) error {
	others := 0
	for _, t := range b.timersOf(r.ID) {
		if t.Kind == journal.Once && t.Name != name && !t.deleted {
			others++
		}
	}
	switch {
	case at.Sub(b.now) > maxAhead || at.Unix() <= 0:
		return fault.Invalid.Errorf("at is %s: it may be at most 400 days ahead, and not before 1970", at.Format(time.RFC3339))
	case others >= maxOnce:
		return fault.TooMany.Errorf("an instance may have %d once timers: delete some, or keep one for the earliest work", maxOnce)
	}
	t := b.obtain(r.Instance, journal.Once, name)
	t.Path = path
	b.set(t, at, at)
	return nil
}

// DeleteOnce deletes a once timer if there is one, and returns when that is durable.
func (s *Service) DeleteOnce(ctx context.Context, r catalog.Resolved, name string) error {
	b := s.begin()
	t := b.find(r.ID, journal.Once, name)
	if t != nil {
		b.delete(t)
	}
	b.end()
	if t == nil && r.Release.Manifest.Schedule(name) != nil {
		return checkOnce(r, name)
	}
	return cmp.Or(b.err, s.awaitDurable(ctx, r))
}

// SetAlarm replaces an instance's one alarm. It does not wait for the journal.
func (s *Service) SetAlarm(i *catalog.Instance, alarm lifecycle.Alarm) {
	b := s.begin()
	defer b.end()
	t := b.obtain(i, journal.Alarm, alarmName)
	t.Last = 0
	if alarm.Deadline.IsZero() {
		b.delete(t)
		return
	}
	b.set(t, alarm.Deadline, alarm.Wake)
}
