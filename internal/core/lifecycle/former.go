package lifecycle

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// maxFormer limits the former servers. At this many, the next start waits until one of them is gone.
const maxFormer = 4

// standby returns the server to switch back to, or nil.
func (s *State) standby() *Launch {
	if at := slices.IndexFunc(s.Former, func(l Launch) bool { return l.Stage == Standby }); at >= 0 {
		return &s.Former[at]
	}
	return nil
}

func (m *machine) takeStandby() Launch {
	l := *m.standby()
	m.dropFormer(l.ID)
	return l
}

func (m *machine) dropFormer(id name.ID) {
	m.Former = slices.DeleteFunc(m.Former, func(l Launch) bool { return l.ID == id })
}

// retired returns l marked as draining. The server is signalled only when it has drained and the journal has
// recorded that it is leaving. Otherwise a successor could switch back to a server that has been signalled.
func (m *machine) retired(l Launch, why Cause) Launch {
	l.Stage = Draining
	l.stop.cause = why
	l.stop.write = m.write()
	return l
}

// discard stops a server at once, with no drain. The server has failed, or never had the gate.
func (m *machine) discard(l Launch, why Cause) {
	if m.isFirstRun(l) {
		m.cancelFirstRun()
	}
	l.stop.cause = why
	m.signal(&l)
	m.Former = append(m.Former, l)
}

func (m *machine) signal(l *Launch) {
	m.endStreams(l)
	l.Stage = Stopping
	m.do(Stop{Launch: l.ID})
}

// endStreams ends a server's streams. It closes the gate to that server first,
// because a visitor who reconnected at once would be cut off again.
func (m *machine) endStreams(l *Launch) {
	if l.stop.streamsEnded || l.ReadyAt.IsZero() {
		return
	}
	if m.gate.openTo == l.ID {
		m.closedEarly = true
		m.do(CloseGate{})
	}
	l.stop.streamsEnded = true
	m.do(EndStreams{Launch: l.ID})
}

// reconcileFormer advances each former server from standby, through its drain, to its signal.
func (m *machine) reconcileFormer() {
	if len(m.Former) == 0 {
		return
	}
	urgent := m.Config.StopFor != "" || m.stoppingForHold()
	for n := range m.Former {
		l := &m.Former[n]
		if l.Stage == Standby && (urgent || !m.Launch.ready() || m.settled() || l.Version != m.Facts.Good) {
			*l = m.retired(*l, ByDeploy)
		}
		if l.Stage != Draining {
			continue
		}
		if urgent {
			m.endStreams(l)
		}
		if m.writes.hasFailed(l.stop.write) && m.reached(m.writes.retryAt) {
			l.stop.write = m.write()
		}
		drained := m.gate.openTo != l.ID && !slices.Contains(m.Busy, l.ID) || m.reached(l.stop.closedAt.Add(m.DrainTime()))
		// A forced stop needs no journal record: the catalog has it, or the node is exiting.
		if drained && (m.writes.isDone(l.stop.write) || m.Config.StopFor != "") && !m.awaitRuns(l) {
			m.signal(l)
		}
	}
}

// failedServersRemain reports whether a server that failed, or never became ready,
// may still be running. Nothing new starts until it is gone.
func (s State) failedServersRemain() bool {
	return slices.ContainsFunc(s.Former, func(l Launch) bool { return l.stop.cause == ByFailure || l.ReadyAt.IsZero() })
}

// noteServers copies into the facts which servers are serving, on standby and leaving.
func (m *machine) noteServers() {
	clear(m.Facts.Leaving[:])
	m.Facts.Standby, m.Facts.Serving = 0, rollout.Version{}
	if m.Facts.Launch == m.Launch.ID {
		m.Facts.Serving = m.Launch.Version
	}
	leaving := m.Facts.Leaving[:]
	for _, l := range m.Former {
		if l.Stage == Standby {
			m.Facts.Standby = l.ID
		} else if len(leaving) > 0 {
			leaving[0], leaving = l.ID, leaving[1:]
		}
	}
	m.endOrphanedVetoes()
}
