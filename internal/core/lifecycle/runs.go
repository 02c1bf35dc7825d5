package lifecycle

import "github.com/torpor-host/torpor/internal/core/name"

// runs is how far a swap has come in waiting for the work that an app with a handshake runs by itself.
type runs int

const (
	runsUnasked runs = iota
	runsAwaited
	runsEnded
)

// RunsEnded is the outcome of [AwaitRuns]: the app has no work in flight, or cannot say.
type RunsEnded struct{ Launch name.ID }

func (e RunsEnded) apply(m *machine) {
	if l := m.server(e.Launch); l != nil && l.runs == runsAwaited {
		l.runs = runsEnded
	}
}

// mustAwaitRuns reports whether a server is leaving for a swap, and may have runs in flight.
func (m *machine) mustAwaitRuns(l Launch) bool {
	return l.ending.IsSwap() && m.Config.StopFor == "" && m.planOf(l.Version).CountsRuns && l.runs != runsEnded
}

// awaitRuns reports whether a server whose requests have drained must wait for its runs, and asks it
// about them. The requests and the runs share the drain time.
func (m *machine) awaitRuns(l *Launch) bool {
	if !m.mustAwaitRuns(*l) || m.reached(l.closedAt.Add(m.DrainTime())) {
		return false
	}
	if l.runs == runsUnasked && !l.releasing {
		l.runs = runsAwaited
		m.Facts.Proving = m.Facts.Proving || l == &m.Launch // A former server never has to admit work again.
		m.do(AwaitRuns{Launch: l.ID})
	}
	return true
}
