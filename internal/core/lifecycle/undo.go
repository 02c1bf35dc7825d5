package lifecycle

import (
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Undoing tracks whether a failed hold can be undone by restoring the snapshot from before it. That is safe
// only while nothing but the new release's migration and probes has used the data. Undoing is never written to
// the journal: after a crash nobody can tell that no request was served, so the instance is down instead.
// Only an upgrade or an orderly restart passes it on, in [HandoffState].
//
// The manifest must allow an undo too ([Plan.Undoes]). By default a release with a migration command does
// not, because the command may have changed a database that the snapshot does not cover.
type Undoing struct {
	FirstRunLaunch name.ID             `json:"attempt"` // the first run's server; zero if no undo is possible
	Before         rollout.DataVersion `json:"before"`
	Due            bool                `json:"due"` // the first run has failed or was cancelled

	opened bool // the first run's server has had the gate
	begun  bool
}

// OwesSnapshot reports whether a launch is the first to execute in a hold that leaves a marker. The caller then takes
// a snapshot, unless deploy.snapshot is false. It also returns the server of the first run that the snapshot is for.
func (s State) OwesSnapshot(id name.ID) (server name.ID, owed bool) {
	if !s.wouldMark(id) || s.Facts.Good.Release == 0 {
		return 0, false
	}
	return s.Facts.FirstRun.Launch, true
}

// armUndo makes an undo possible, if the release allows one. It is called just
// before a launch of the open first run executes.
func (m *machine) armUndo(id name.ID) {
	if server, owed := m.OwesSnapshot(id); owed && m.planOf(m.Facts.FirstRun.Version).Undoes && m.Facts.Marker == nil {
		m.undo = Undoing{FirstRunLaunch: server, Before: m.Facts.DataVersion()}
	}
}

// reviewUndo gives up the undo once the new release may have done real work, which a restore would lose.
// It also does so on a forced stop, and when the first run has ended with no undo due.
func (m *machine) reviewUndo() {
	u, run := &m.undo, m.Facts.FirstRun
	isOpen := u.FirstRunLaunch != 0 && m.gate.openTo == u.FirstRunLaunch
	u.opened = u.opened || isOpen
	ended := !u.Due && (run == nil || run.Launch != u.FirstRunLaunch)
	worked := u.opened && m.Traffic.Admitted || isOpen && m.Plan().worksWithoutRequests()
	if !u.begun && (ended || worked || m.Config.StopFor != "") {
		*u = Undoing{}
	}
}

// beginUndo restores the snapshot once nothing runs, and this step's traffic was observed at a closed gate.
func (m *machine) beginUndo() {
	if m.undo.Due && !m.undo.begun && len(m.Running()) == 0 && m.gate.openTo == 0 {
		m.undo.begun = true
		m.do(Undo{FirstRunLaunch: m.undo.FirstRunLaunch})
	}
}

// Undone is the outcome of an [Undo].
type Undone struct{ Err error }

func (e Undone) apply(m *machine) {
	event := UserEvent{Kind: Restored, Reason: Reason{Cause: ByFailure, Detail: "its data is back as it was before the failed release"}, Release: m.undo.Before.Good.Release}
	if e.Err == nil {
		m.rollout().Replace(m.undo.Before)
	} else {
		event.Detail = "its data could not be restored: " + e.Err.Error()
	}
	m.announce(event)
	m.undo = Undoing{}
}
