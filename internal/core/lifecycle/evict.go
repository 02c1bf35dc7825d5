package lifecycle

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

// IsYielding reports whether the instance has been evicted, and will sleep
// unless the measurement in progress finds it working.
func (s State) IsYielding(in Input) bool { return s.isEvicted(in) && s.Launch.idle.work.measuring }

// isEvicted reports whether the launch has been evicted, and nobody has used it since.
func (s State) isEvicted(in Input) bool {
	return !s.Launch.idle.evictedAt.IsZero() && !s.IdleSince(in).After(s.Launch.idle.evictedAt)
}

// sleepCause returns the cause of an automatic sleep that begins now.
func (m *machine) sleepCause() Cause {
	if m.isEvicted(m.Input) {
		return ByMemory
	}
	return ByIdleness
}
