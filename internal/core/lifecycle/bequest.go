package lifecycle

import "slices"

// HandoffState is what a node that hands over knows of an instance besides its facts.
// With it a successor goes on where, after a crash, it would have to presume the worst.
type HandoffState struct {
	Demand         Reason `json:"demand,omitzero"` // why a launch is wanted, if none has been spawned for that
	Wake           Cause  `json:"wake,omitzero"`   // of an order to wake that has had no answer
	ManuallyAsleep bool   `json:"dozing,omitzero"`
	// Between says that the open attempt has nothing running only because its next step has not begun.
	Between bool    `json:"between,omitzero"`
	Undo    Undoing `json:"undo,omitzero"`
	// Restart says that the node left for a restart, and not for an upgrade.
	Restart bool `json:"restart,omitzero"`
}

// HandoffState returns what to tell a successor, provided that no further step is taken.
func (s State) HandoffState() HandoffState {
	b := HandoffState{Demand: s.demand, Wake: s.orders.wake, ManuallyAsleep: s.manuallyAsleep}
	// A successor cannot tell whether requests went through this node's gate.
	if u := s.undo; u.begun || !u.opened && s.gate.openTo != u.Attempt {
		b.Undo = Undoing{Attempt: u.Attempt, Before: u.Before, Due: u.Due}
	}
	if s.Launch.Stage == Starting && !s.findable(s.Launch) {
		b.Demand = s.Launch.Why
	}
	if l := s.trialServer(); s.Facts.FirstRun != nil && (l == nil || !s.findable(*l)) {
		b.Between = !slices.ContainsFunc(s.AuxLaunches, func(side AuxLaunch) bool { return side.spawned && s.migratesForTrial(side) })
	}
	return b
}

// Doubted returns what still holds of b once another successor has had it, and may have acted on it.
func (b HandoffState) Doubted() HandoffState {
	return HandoffState{Demand: b.Demand, Wake: b.Wake, ManuallyAsleep: b.ManuallyAsleep}
}

// findable reports whether a successor will find a server, unless it has ended by itself.
func (s State) findable(l Launch) bool {
	return l.spawned && (l.Stage != Starting || !s.planOf(l.Version).Serverless)
}

func (m *machine) inherit(b HandoffState) {
	m.orders.wake = b.Wake
	m.manuallyAsleep = b.ManuallyAsleep
	m.undo = b.Undo
	if b.Demand.Cause != "" {
		m.demand = b.Demand
	}
}
