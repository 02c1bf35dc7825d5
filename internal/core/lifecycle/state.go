// Package lifecycle decides when one instance wakes, sleeps and swaps.
//
// It is pure: [Step] takes a state, an event and the time, and returns the next
// state and the effects that the caller is to carry out. Events only update
// facts. What to do is then derived from the facts alone, so a decision never
// depends on the order in which news arrived, and repeating a step is harmless.
package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// State is all that is known about one instance. A sleeper's state can be
// rebuilt with [Resting]; see [State.AtRest].
type State struct {
	Config Config
	Facts  Facts
	// Target is what the instance is to run. It is zero if nothing may: the instance is down.
	Target rollout.Version

	Launch      Launch   // the server that has the gate, or is to; zero when there is none
	Next        Launch   // one that is starting beside it, to take the gate over
	Former      []Launch // those that have lost the gate, and are not gone yet
	AuxLaunches []AuxLaunch

	// LookAt is when the caller must step again even if nothing happens.
	// It is zero when nothing is due.
	LookAt time.Time

	demand         Reason    // why a launch is wanted; zero when none is
	orders         orders    // commands that await their outcome
	windowFrom     time.Time // the idle window starts no earlier; zero if only a visit starts one
	gate           gateSetting
	trial          trial
	undo           Undoing
	writes         writes
	backoff        retryState
	manuallyAsleep bool // an instance that never sleeps was told to, or has finished
	stay           Stay
	neededUntil    time.Time // it stays awake a little after its last needer has gone
	pauses         []pause

	attempts               uint64    // numbers the proofs
	objection              Objection // to the last one
	objectedAt, askAgainAt time.Time
}

// gateSetting is what the gate was last told.
type gateSetting struct {
	openTo   name.ID
	refusal  gate.Reason
	patience time.Duration
}

// Resting returns the state of an instance of which nothing runs.
func Resting(config Config, facts Facts, book rollout.AppState) State {
	return State{Config: config, Facts: facts, Target: rollout.Decision{AppRollout: &book, InstanceState: &facts.InstanceState, Offer: config.Offer}.Choose()}
}

// Launch is one run of one release.
type Launch struct {
	ID        name.ID
	Version   rollout.Version
	Stage     Stage
	Why       Reason // it was started
	StartedAt time.Time
	ReadyAt   time.Time // zero until it has been ready
	Replicas  int       // that are ready; zero for a server that has none

	scaling    bool
	spawned    bool      // it has had leave to execute
	outdated   bool      // a restart was ordered after it began
	settleFrom time.Time // when the last of it and its workers came up
	napAgainAt time.Time // it does not nap before then
	evictedAt  time.Time // when it was asked to make room
	proved     bool      // its proof holds
	releasing  bool      // a Release is under way
	runs       runs      // whether a swap waits for them
	work       work
	gone       bool      // it is, though its workers may not be
	inDoubt    bool      // it refused a connection, and is being probed again
	ending     Cause     // why it is leaving; set from Draining on
	stopNote   string    // see [Gone]
	closedAt   time.Time // when the gate closed for that
	streamless bool      // its streams have been ended
	write      uint64    // the journal write that records its leaving
}

// up reports whether the launch exists, and has not been signalled.
func (l Launch) up() bool { return l.Stage != Absent && l.Stage != Stopping }

// ready reports whether the launch is up, and has been ready.
func (l Launch) ready() bool { return l.up() && !l.ReadyAt.IsZero() }

// Stage is how far a launch has come.
type Stage int

// The stages, in their usual order. Until Stopping, a launch that has the gate
// can return to Serving.
const (
	Absent          Stage = iota
	Starting              // spawned or about to be; not yet ready
	Serving               // the gate is open
	Napping               // it is frozen, with its workers, and requests wait
	Rechecking            // it refused a connection, and must prove itself ready again
	Standby               // a newer launch has the gate, and gives it back if it fails
	Draining              // it gets no more requests; those in flight may finish
	Proving               // the app is being asked whether it may sleep
	CancellingProof       // that was cut short, and the app is being told to admit work again
	Recording             // the journal is writing down that it will be stopped
	Stopping              // signalled, and not yet proven gone
)

// Phase is an instance's condition as users see it.
type Phase string

// The phases.
const (
	PhaseAsleep   Phase = "asleep"
	PhaseWaking   Phase = "waking"
	PhaseAwake    Phase = "awake"
	PhaseNapping  Phase = "napping"
	PhaseStopping Phase = "stopping"
	PhaseParked   Phase = "parked" // asleep, with its data in the bucket only
	PhaseStopped  Phase = "stopped"
	PhaseDown     Phase = "down"
)

// Phase returns the instance's phase.
func (s State) Phase() Phase {
	switch s.Launch.Stage {
	case Starting, Rechecking:
		return PhaseWaking
	case Serving, Proving, CancellingProof:
		return PhaseAwake
	case Napping:
		return PhaseNapping
	case Draining, Recording, Stopping, Standby, Absent:
	}
	switch {
	case s.Config.StopFor == "" && s.IsDown():
		return PhaseDown
	case s.Launch.Stage != Absent || len(s.Former) > 0 && s.demand.Cause == "":
		return PhaseStopping
	case s.Config.StopFor == ByStop:
		return PhaseStopped
	case s.demand.Cause != "":
		return PhaseWaking
	}
	return PhaseAsleep
}

// IsDown reports whether nothing serves, and nothing may be started.
func (s State) IsDown() bool { return s.Target.Release == 0 && !s.Launch.up() && !s.undo.Due }

// Serving returns the release that takes requests now, if any does.
func (s State) Serving() name.Release {
	if !s.Launch.ready() {
		return 0
	}
	return s.Launch.Version.Release
}

// Active reports whether a launch is up, or will be without further demand.
func (s State) Active() bool {
	return s.Config.StopFor == "" && (s.demand.Cause != "" || s.trial.awaitsTurn || s.trial.checking != 0 ||
		s.Launch.Stage != Absent && s.Launch.ending != ByFailure)
}

// AtRest reports whether the state holds nothing but Config and Facts, so that
// the caller may drop it and begin again from those two.
func (s State) AtRest() bool {
	return s.Launch.Stage == Absent && !s.Active() && s.LookAt.IsZero() && !s.manuallyAsleep && !s.undo.Due && len(s.Former)+len(s.AuxLaunches)+len(s.pauses) == 0
}

// Servers returns every server of the instance.
func (s State) Servers() []Launch {
	return slices.DeleteFunc(append([]Launch{s.Launch, s.Next}, s.Former...), func(l Launch) bool { return l.Stage == Absent })
}

// Has reports whether a launch, in any role, is still the instance's.
func (s State) Has(id name.ID) bool { return s.server(id) != nil || s.side(id) != nil }

// server returns the server with that id, or nil.
func (s *State) server(id name.ID) *Launch {
	switch at := slices.IndexFunc(s.Former, func(l Launch) bool { return l.ID == id }); {
	case at >= 0:
		return &s.Former[at]
	case id == s.Next.ID:
		return &s.Next
	case id == s.Launch.ID:
		return &s.Launch
	}
	return nil
}

// Running returns the version of every launch, in any role.
func (s State) Running() (versions []rollout.Version) {
	for _, l := range s.Servers() {
		versions = append(versions, l.Version)
	}
	for _, side := range s.AuxLaunches {
		versions = append(versions, side.Version)
	}
	return versions
}
