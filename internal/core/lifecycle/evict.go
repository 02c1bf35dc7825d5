package lifecycle

import "time"

// Evicted asks an instance that is [State.Evictable] to sleep now, to free memory. Eviction overrides only the
// idle window, a warm period and a timer that is due soon. A visitor or an objection from the app cancels it.
type Evicted struct{}

func (Evicted) apply(m *machine) {
	if m.Evictable(m.Input) {
		m.Launch.idle.evictedAt = m.Now
	}
}

// Evictable reports whether the instance would begin to sleep at once if it were evicted.
func (s State) Evictable(in Input) bool {
	if stage := s.Launch.Stage; stage != Serving && stage != Napping {
		return false
	}
	s.Launch.idle.evictedAt = in.Now
	at, ok := s.SleepsAt(in)
	return ok && !at.After(in.Now)
}

// Crowded asks an instance that [State.CanHibernateNow] to do so, to free memory. It overrides the wait for that, and a warm period.
type Crowded struct{}

func (Crowded) apply(m *machine) {
	if m.CanHibernateNow(m.Input) {
		m.Launch.idle.crowdedAt = m.Now
	}
}

// CanHibernateNow reports whether the instance would begin to hibernate at once if it were [Crowded].
func (s State) CanHibernateNow(in Input) bool {
	if stage := s.Launch.Stage; stage != Serving && stage != Napping || s.Hibernation().IsWanted || s.SleepsInstead(in) != nil {
		return false
	}
	s.Launch.idle.crowdedAt = in.Now
	at, ok := s.HibernatesAt(in)
	return ok && !at.After(in.Now)
}

// IsYielding reports whether the instance has been evicted, and will sleep once it has its
// turn, or unless the measurement in progress finds it working.
func (s State) IsYielding(in Input) bool {
	return s.isEvicted(in) && (s.Hibernation().IsPagedOut || s.Launch.idle.work.measuring)
}

// IsPagingOut reports whether the instance is giving its memory back, or
// will unless the measurement in progress finds it working.
func (s State) IsPagingOut(in Input) bool {
	return s.Hibernation().IsUnderWay() || s.isCrowded(in) && s.Launch.Stage == Serving && s.Launch.idle.work.measuring
}

func (s State) isEvicted(in Input) bool { return s.isUnusedSince(s.Launch.idle.evictedAt, in) }

func (s State) isCrowded(in Input) bool { return s.isUnusedSince(s.Launch.idle.crowdedAt, in) }

func (s State) isUnusedSince(then time.Time, in Input) bool {
	return !then.IsZero() && !s.IdleSince(in).After(then)
}

// sleepCause returns the cause of an automatic sleep that begins now.
func (m *machine) sleepCause() Cause {
	if m.isEvicted(m.Input) {
		return ByMemory
	}
	return ByIdleness
}
