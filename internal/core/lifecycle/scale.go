package lifecycle

import (
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Scaled says how many replicas a server has, and should have.
type Scaled struct {
	Launch      name.ID
	Goal, Ready int
	Changing    bool // some replicas are starting or leaving
}

func (e Scaled) apply(m *machine) {
	l := m.server(e.Launch)
	if l == nil {
		return
	}
	l.Replicas, l.scaling = e.Ready, e.Changing
	if l != &m.Launch || !l.ready() || e.Goal == m.Facts.Replicas {
		return
	}
	if m.Facts.Replicas != 0 {
		m.announce(UserEvent{Kind: Rescaled, Reason: Reason{Cause: ByLoad, Detail: fmt.Sprintf("from %d to %d replicas", m.Facts.Replicas, e.Goal)}})
	}
	m.Facts.Replicas = e.Goal
}

// ReplicaFailed says that a server has lost one replica, and still has others.
type ReplicaFailed Failed

func (e ReplicaFailed) apply(m *machine) {
	switch l := m.server(e.Launch); {
	case l == nil || !l.up():
	case m.isFirstRun(*l) || !l.ready():
		Failed(e).apply(m)
	default:
		m.announce(UserEvent{Kind: Crashed, Reason: Reason{Cause: ByReplica, Detail: "a replica: " + e.Detail}, Release: l.Version.Release})
	}
}

// Steady reports whether a server may change its number of replicas now.
func (s State) Steady(id name.ID) bool {
	return s.Launch.ID == id && s.Launch.Stage == Serving && s.settled() && !s.swapping() && len(s.Former) == 0 &&
		s.Config.StopFor == "" && s.Target != rollout.Version{}
}
