package lifecycle

import "github.com/torpor-host/torpor/internal/core/name"

// runsWait is how far a swap has come in waiting for an old server's runs. Runs are
// the background work that an app with a handshake starts by itself.
type runsWait int

const (
	runsUnasked runsWait = iota
	runsAwaited
	runsEnded
)

// RunsEnded is the outcome of [AwaitRuns]: the app has no work in flight, or cannot say.
type RunsEnded struct{ Launch name.ID }

func (e RunsEnded) apply(m *machine) {
	if l := m.server(e.Launch); l != nil && l.stop.runs == runsAwaited {
		l.stop.runs = runsEnded
	}
}

// mustAwaitRuns reports whether a server is leaving for a swap, and may have runs in flight.
func (m *machine) mustAwaitRuns(l Launch) bool {
	return l.stop.cause.IsSwap() && m.Config.StopFor == "" && m.planOf(l.Version).CountsRuns && l.stop.runs != runsEnded
}

// awaitRuns reports whether a server whose requests have drained must still wait for its runs. The
// first time, it emits [AwaitRuns]. The requests and the runs share one drain time.
func (m *machine) awaitRuns(l *Launch) bool {
	if !m.mustAwaitRuns(*l) || m.reached(l.stop.closedAt.Add(m.DrainTime())) {
		return false
	}
	if l.stop.runs == runsUnasked && !l.proof.cancelling {
		l.stop.runs = runsAwaited
		m.Facts.Proving = m.Facts.Proving || l == &m.Launch // A former server never has to accept work again.
		m.do(AwaitRuns{Launch: l.ID})
	}
	return true
}
