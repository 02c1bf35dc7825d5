// Package lifecycle decides when one instance wakes, sleeps and swaps.
//
// It is pure: [Step] takes a state, an event and the time, and returns the next
// state and the effects that the caller is to carry out. Events only update
// facts. What to do is then derived from the facts alone, so a decision never
// depends on the order in which news arrived, and repeating a step is harmless.
package lifecycle

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/name"
)

// State is all that is known about one instance. A sleeper's state can be
// rebuilt from its Config and Facts; see [State.AtRest].
type State struct {
	Config Config
	Facts  Facts
	Launch Launch // the server; zero when there is none
	Sides  []Side

	// LookAt is when the caller must step again even if nothing happens.
	// It is zero when nothing is due.
	LookAt time.Time

	demand     Reason    // why a launch is wanted; zero when none is
	orders     orders    // commands that await their outcome
	windowFrom time.Time // the idle window starts no earlier; zero if only a visit starts one
	gate       gate.Reason
	gateOpen   bool
	backoff    backoff
	dozing     bool // an instance that never sleeps was told to, or has finished
	stay       Stay
	pauses     []pause

	attempts               uint64    // numbers the proofs
	objection              Objection // to the last one
	objectedAt, askAgainAt time.Time

	writes     uint64    // numbers the journal writes that something waits for
	writeError string    // why the last such write failed
	writeAgain time.Time // when to try after that
}

// Config is what the catalog and the node ask of an instance.
type Config struct {
	Version Version
	// Halt, when set, is why nothing may run: [ByStop], [ByRemoval] or [ByShutdown].
	Halt Cause

	Idle       time.Duration
	NeverSleep bool
	Settle     time.Duration
	Drain      time.Duration

	Workers []Worker
	// MustProve says that the app is asked before each sleep. KeepsTime adds
	// that it then names its next deadline, which is unknown if it ends unasked.
	MustProve, KeepsTime bool

	AutosleepOff bool
	AutowakeOff  bool
}

// Version is what a launch runs. A change of either part calls for a swap.
type Version struct {
	Release name.Release `json:"release"`
	Env     name.ID      `json:"env,omitzero"`
}

// Facts is the part of the state that the journal keeps.
type Facts struct {
	// Good is the release that last settled.
	Good name.Release `json:"good,omitzero"`
	// Awake is set from a wake event until the event that ends it. It spans swaps.
	Awake bool `json:"awake,omitzero"`
	// Launch is the launch that last became ready, until it is gone.
	Launch name.ID `json:"launch,omitzero"`
	// Ending is set, before the signal is sent, to why that launch is ending.
	Ending Cause `json:"ending,omitzero"`
	// Failure is the latest, until a launch has proved itself since.
	Failure *Failure `json:"failure,omitzero"`

	Vetoes *Vetoes `json:"vetoes,omitzero"`
	// Proving is set before the app is asked for its proof, until it has been
	// released or is gone. Alarm is what that proof has found.
	Proving bool   `json:"proving,omitzero"`
	Alarm   *Alarm `json:"alarm,omitzero"`
	// Unproven is set while an app that keeps time may have deadlines that the node does not know.
	Unproven bool `json:"unproven,omitzero"`
}

// Unfinished reports whether a node that finds these facts has something to do.
func (f Facts) Unfinished() bool { return f.Awake || f.Launch != 0 || f.Unproven }

// Validate refuses facts that this code could not have written.
func (f Facts) Validate() error {
	if c := f.Ending; c != "" && c != ByFailure && !c.isSleep() && !c.isSwap() && !c.isHalt() {
		return fmt.Errorf("its launch is ending for the unknown cause %q", c)
	}
	return nil
}

// Failure is a launch that ended, or had to be ended, against the node's will.
// It is never changed once made.
type Failure struct {
	At       time.Time `json:"at"`
	Launch   name.ID   `json:"launch"`
	Version  Version   `json:"version"`
	Detail   string    `json:"detail"`
	WasReady bool      `json:"was_ready,omitzero"`
	TimedOut bool      `json:"timed_out,omitzero"`
}

// Launch is one run of one release.
type Launch struct {
	ID        name.ID
	Version   Version
	Stage     Stage
	Why       Reason // it was started
	StartedAt time.Time
	ReadyAt   time.Time // zero until it has been ready

	proved    bool      // its proof holds
	releasing bool      // a Release is under way
	gone      bool      // it is, though its workers may not be
	inDoubt   bool      // it refused a connection, and is being probed again
	ending    Cause     // why it is leaving; set from Draining on
	closedAt  time.Time // when the gate closed for that
}

// Stage is how far a launch has come.
type Stage int

// The stages, in their usual order. Until Stopping, a launch that is leaving
// can return to Serving.
const (
	Absent     Stage = iota
	Starting         // spawned or about to be; not yet ready
	Serving          // the gate is open
	Rechecking       // it refused a connection, and must prove itself ready again
	Draining         // the gate is closed; requests in flight may finish
	Proving          // the app is being asked whether it may sleep
	Releasing        // that was cut short, and the app is being told to admit work again
	Recording        // the journal is writing down that it will be stopped
	Stopping         // signalled, and not yet proven gone
)

// Phase is an instance's condition as users see it.
type Phase string

// The phases.
const (
	PhaseAsleep   Phase = "asleep"
	PhaseWaking   Phase = "waking"
	PhaseAwake    Phase = "awake"
	PhaseStopping Phase = "stopping"
	PhaseStopped  Phase = "stopped"
)

// Phase returns the instance's phase.
func (s State) Phase() Phase {
	switch s.Launch.Stage {
	case Starting, Rechecking:
		return PhaseWaking
	case Serving, Proving, Releasing:
		return PhaseAwake
	case Draining, Recording, Stopping:
		return PhaseStopping
	case Absent:
	}
	switch {
	case s.Config.Halt == ByStop:
		return PhaseStopped
	case s.demand.Cause != "":
		return PhaseWaking
	}
	return PhaseAsleep
}

// Serving returns the release that takes requests now, if any does.
func (s State) Serving() name.Release {
	if s.Launch.ReadyAt.IsZero() || s.Launch.Stage == Stopping {
		return 0
	}
	return s.Launch.Version.Release
}

// Active reports whether a launch is up, or will be without further demand.
func (s State) Active() bool {
	return s.Config.Halt == "" && (s.demand.Cause != "" || s.Launch.Stage != Absent && s.Launch.ending != ByFailure)
}

// Pending reports whether the instance has yet to take up its Config's version:
// to settle on it, or to sleep with it installed.
func (s State) Pending() bool {
	l := s.Launch
	switch {
	case !s.Active():
		return false
	case l.Version != s.Config.Version || !s.settled():
		return true
	}
	return l.ReadyAt.IsZero() && l.Why.Cause.isSwap()
}

// AtRest reports whether the state holds nothing but Config and Facts, so that
// the caller may drop it and begin again from those two.
func (s State) AtRest() bool {
	return s.Launch.Stage == Absent && s.LookAt.IsZero() && !s.dozing && len(s.Sides)+len(s.pauses) == 0
}
