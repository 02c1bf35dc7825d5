package lifecycle

import "slices"

// HandoffState is the part of an instance's state that is not in the journal, and that a node
// process passes to its successor. With a HandoffState, the successor continues the work in
// progress. Without one, as after a crash, it must assume the worst.
type HandoffState struct {
	Demand         Reason `json:"demand,omitzero"` // why a launch is wanted, if no launch has been spawned yet
	Wake           Cause  `json:"wake,omitzero"`   // the cause of an unanswered order to wake
	ManuallyAsleep bool   `json:"dozing,omitzero"`
	// Between says that the open first run is between two steps. Nothing of it is
	// running, but nothing has crashed.
	Between bool    `json:"between,omitzero"`
	Undo    Undoing `json:"undo,omitzero"`
	// Restart says that the old process exited for a restart, and not for an upgrade.
	Restart bool `json:"restart,omitzero"`
}

// HandoffState returns the state to pass to a successor. The result is valid
// only if the caller takes no further step.
func (s State) HandoffState() HandoffState {
	h := HandoffState{Demand: s.demand, Wake: s.orders.wake, ManuallyAsleep: s.manuallyAsleep}
	// A successor cannot tell whether requests went through this process's gate. So an undo is
	// passed on only if it has begun, or if the gate never opened to the new release.
	if u := s.undo; u.begun || !u.opened && s.gate.openTo != u.FirstRunLaunch {
		h.Undo = Undoing{FirstRunLaunch: u.FirstRunLaunch, Before: u.Before, Due: u.Due}
	}
	if s.Launch.Stage == Starting && !s.findable(s.Launch) {
		h.Demand = s.Launch.Why
	}
	if l := s.firstRunServer(); s.Facts.FirstRun != nil && (l == nil || !s.findable(*l)) {
		h.Between = !slices.ContainsFunc(s.AuxLaunches, func(aux AuxLaunch) bool { return aux.spawned && s.isFirstRunMigration(aux) })
	}
	return h
}

// Doubted returns the part of h that is still true after another successor has
// received h, and may have acted on it.
func (h HandoffState) Doubted() HandoffState {
	return HandoffState{Demand: h.Demand, Wake: h.Wake, ManuallyAsleep: h.ManuallyAsleep}
}

// findable reports whether a successor will find a process for the server l,
// unless that process has exited by itself.
func (s State) findable(l Launch) bool {
	return l.spawned && (l.Stage != Starting || !s.planOf(l.Version).WorkersOnly)
}

func (m *machine) applyHandoff(h HandoffState) {
	m.orders.wake = h.Wake
	m.manuallyAsleep = h.ManuallyAsleep
	m.undo = h.Undo
	if h.Demand.Cause != "" {
		m.demand = h.Demand
	}
}
