package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// State is all that is known about one instance. The state of a sleeping instance
// need not stay in memory; see [State.AtRest] and [Resting].
type State struct {
	Config Config
	Facts  Facts
	// Target is the version that the instance should run. It is zero if no version
	// may run, in which case the instance is down.
	Target rollout.Version

	Launch      Launch   // the current server, which has the gate or will get it; zero if there is none
	Next        Launch   // a server that is starting beside Launch, to take over the gate
	Former      []Launch // servers that have lost the gate or failed, and are not gone yet
	AuxLaunches []AuxLaunch

	// LookAt is when the caller must step again even if nothing happens.
	// It is zero when nothing is due.
	LookAt time.Time

	demand         Reason    // why a launch is wanted; zero if none is
	orders         orders    // commands that await their outcome
	windowFrom     time.Time // the idle window starts no earlier than this; zero if only a visit starts it
	gate           gateSetting
	firstRun       firstRunProgress
	undo           Undoing
	writes         writes
	backoff        retryState
	manuallyAsleep bool // the instance stays asleep although its plan or a warm period would wake it
	earlyExits     int  // how many times in a row a service has been started again after an early exit
	stay           Stay
	neededUntil    time.Time // a dependency stays awake until then, after its last dependent has gone
	pauses         []workerPause

	thawing UserEvent // a thaw that has yet to be announced; zero if there is none

	proofCount             uint64    // numbers the proofs
	objection              Objection // the app's objection to the last proof
	objectedAt, askAgainAt time.Time
}

// gateSetting is what the gate was last told.
type gateSetting struct {
	openTo  name.ID
	refusal gate.Reason
	timeout time.Duration
}

// Resting returns the state of an instance that has nothing running.
func Resting(config Config, facts Facts, appRollout rollout.AppState) State {
	return State{Config: config, Facts: facts, Target: rollout.Decision{AppRollout: &appRollout, InstanceState: &facts.InstanceState, Offer: config.Offer}.Choose()}
}

// Launch is one run of a release's server. Stage says where it is in its life,
// and the nested structs keep the progress within a stage.
type Launch struct {
	ID        name.ID
	Version   rollout.Version
	Stage     Stage
	Why       Reason // why the launch was started
	StartedAt time.Time
	ReadyAt   time.Time // zero until the launch has been ready
	Replicas  int       // how many replicas are ready; zero for a server without replicas

	spawned     bool      // the launch has been given permission to execute
	outdated    bool      // a restart was ordered after the launch began
	scaling     bool      // some replicas are starting or leaving
	unreachable bool      // the launch refused a connection, and has not passed a probe since
	doubtful    bool      // users have been warned of how the launch passed its readiness check
	settleFrom  time.Time // when the server, or the last of its workers, came up

	idle  idleProgress
	nap   napProgress
	proof proofProgress
	stop  stopProgress
}

// idleProgress is what a serving launch keeps while it approaches a sleep or a nap.
type idleProgress struct {
	work        work
	outgoing    outgoingProgress
	drains      drainBackoff
	napAgainAt  time.Time // the launch does not nap before then
	evictedAt   time.Time // when the launch was asked to sleep, to free its memory; zero if it was not
	crowdedAt   time.Time // likewise, to hibernate
	hasTurn     bool      // see [State.HasStopTurn]
	slowResumes int       // how many resumes in a row were slower than the start
}

// proofProgress follows a launch through the stages Proving and CancellingProof.
type proofProgress struct {
	passed     bool // the app has agreed to sleep
	cancelling bool // a [CancelProof] awaits its outcome
}

// stopProgress follows a launch from its closed gate until it is gone. The
// fields are in the order in which a stop sets them.
type stopProgress struct {
	cause        Cause     // why the launch is stopping; empty if it is not
	closedAt     time.Time // when the launch lost the gate; the drain time counts from then
	streamsEnded bool      // [EndStreams] has been emitted
	runs         runsWait
	write        uint64 // the journal write that records the stop
	isRetry      bool   // a service is being started again after an early exit
	gone         bool   // the server has exited, though its workers may still run
	note         string // see [Gone]
}

// up reports whether the launch exists, and has not been signalled.
func (l Launch) up() bool { return l.Stage != Absent && l.Stage != Stopping }

// ready reports whether the launch is up, and has been ready.
func (l Launch) ready() bool { return l.up() && !l.ReadyAt.IsZero() }

// hasGate reports whether requests go to the launch, or will once it has been rechecked.
func (l Launch) hasGate() bool { return l.Stage == Serving || l.Stage == Rechecking }

// Stage is how far a launch has come.
type Stage int

// The stages, in their usual order. The current server can return to Serving from any stage before Stopping.
const (
	Absent          Stage = iota
	Starting              // spawned or about to be; not yet ready
	Serving               // the gate is open to the launch
	Napping               // the launch and its workers are at [Rest], and requests wait
	Rechecking            // the launch refused a connection, and must pass its readiness check again
	Standby               // a newer launch has the gate, and returns it on failure
	Draining              // the launch gets no more requests; those in flight may finish
	Proving               // the app is being asked whether it may sleep
	CancellingProof       // the stop was cancelled, and the app is being told to accept work again
	Recording             // the journal is recording that the launch will be stopped
	Stopping              // signalled, and not yet known to be gone
)

// Phase is an instance's condition as users see it.
type Phase string

// The phases.
const (
	PhaseAsleep      Phase = "asleep"
	PhaseWaking      Phase = "waking"
	PhaseAwake       Phase = "awake"
	PhaseNapping     Phase = "napping"
	PhaseHibernating Phase = "hibernating" // napping, with its memory given back
	PhaseStopping    Phase = "stopping"
	PhaseParked      Phase = "parked" // asleep, with its data in the bucket only
	PhaseStopped     Phase = "stopped"
	PhaseDown        Phase = "down"
)

// IsResident reports whether an instance in phase p has a server that is ready, whether or not it is frozen.
func (p Phase) IsResident() bool {
	return p == PhaseAwake || p == PhaseNapping || p == PhaseHibernating
}

// Phase returns the instance's phase.
func (s State) Phase() Phase {
	switch s.Launch.Stage {
	case Starting, Rechecking:
		return PhaseWaking
	case Serving, Proving, CancellingProof:
		return PhaseAwake
	case Napping:
		if s.Hibernation().IsPagedOut {
			return PhaseHibernating
		}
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

// Active reports whether a launch is up, or will come up without any further request.
func (s State) Active() bool {
	return s.Config.StopFor == "" && (s.demand.Cause != "" || s.firstRun.awaitsSlot || s.firstRun.checking != 0 ||
		s.Launch.Stage != Absent && s.Launch.stop.cause != ByFailure)
}

// AtRest reports whether the state contains nothing but Config and Facts. The
// caller may then drop the state, and rebuild it with [Resting].
func (s State) AtRest() bool {
	return s.Launch.Stage == Absent && !s.Active() && s.LookAt.IsZero() && !s.manuallyAsleep && !s.undo.Due && len(s.Former)+len(s.AuxLaunches)+len(s.pauses) == 0
}

// Servers returns every server of the instance.
func (s State) Servers() []Launch {
	return slices.DeleteFunc(append([]Launch{s.Launch, s.Next}, s.Former...), func(l Launch) bool { return l.Stage == Absent })
}

// Has reports whether a launch, in any role, still belongs to the instance.
func (s State) Has(id name.ID) bool { return s.server(id) != nil || s.aux(id) != nil }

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
	for _, aux := range s.AuxLaunches {
		versions = append(versions, aux.Version)
	}
	return versions
}
