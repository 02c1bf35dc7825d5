package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// maxLateness is how late a step may come before the node assumes that it was
// suspended, and so could not have seen any visitors.
const maxLateness = 2 * time.Second

// Input is the world as the caller sees it at a step.
type Input struct {
	Now     time.Time // with a monotonic reading
	Traffic gate.Traffic
	Busy    []name.ID // the former servers that have requests in flight
	Timers  Timers
	HasData bool // the data directory has a file in it, or that of one of the instance's own dependencies has
	// Services has what a project's services have to keep it awake. See project.go.
	Services []ServiceReason
	FreshID  name.ID // an unused ID; the IDs that follow it are unused too
	// Tolerance returns how many instances a release may fail on before its rollout is halted. It may
	// have to count them, so it is called only after a failure. Nil means none.
	Tolerance func(name.Release) int

	// TakeStopTurn reports whether a hibernator may be stopped now, and if so takes one of the node's
	// turns for that. The caller frees the turn once [State.HasStopTurn] is false. Nil means that it may.
	TakeStopTurn func() bool

	// AppRollout and RolloutQueue are shared by the app's instances. Nothing else may change
	// them until the caller has stored this step's [Record] and [State.Claim].
	AppRollout   rollout.AppState
	RolloutQueue *rollout.Queue
}

// Step returns the state that follows ev, and the effects that the caller must carry out. It does not change s.
func Step(s State, ev Event, in Input) (State, []Effect) {
	m := machine{State: s, Input: in}
	m.Former = slices.Clone(s.Former)
	m.AuxLaunches = slices.Clone(s.AuxLaunches)
	m.pauses = slices.Clone(s.pauses)

	// A node that was suspended saw no visitors, so its idle window starts again.
	wasSuspended := !s.LookAt.IsZero() && in.Now.Sub(s.LookAt) > maxLateness
	if wasSuspended && s.hasIdleWindow(in) {
		m.windowFrom = in.Now
	}
	m.LookAt = time.Time{} // Each deadline that still matters sets this again, through reached.

	// 1. Take in the event, and choose the target, on which all that follows depends.
	// The undo is reviewed before the event, so that a failure never undoes data that
	// a request has used, and again after it, in case the first run has ended.
	m.reviewUndo()
	ev.apply(&m)
	m.chooseTarget()
	m.reviewFirstRun()
	m.reviewUndo()

	// 2. Stop what should not run. Stops come before starts, so that a launch whose
	// way has just been cleared starts in this same step. Each call sees what the one
	// before it did: reconcileNext may change the current server, the former servers
	// follow the current one, and the auxiliary launches follow their server.
	m.reconcileNext()
	m.reconcileLaunch()
	m.reconcileFormer()
	m.reconcileAux()
	if m.Launch.stop.gone && !slices.ContainsFunc(m.AuxLaunches, AuxLaunch.followsServer) {
		m.finishStop()
	}

	// 3. Start what should run. Demand comes first, because it is the reason to start.
	// Nothing starts on data that an undo is about to replace.
	m.reconcileDemand()
	m.beginUndo()
	if !m.undo.Due {
		m.beginFirstRun()
		m.startServer()
		m.startWorkers()
	}

	// 4. Bring the gate and the journal into line with the final state.
	m.reconcileGate()
	m.noteServers()
	changed := m.Facts != s.Facts || m.AppRollout.Seq != in.AppRollout.Seq
	if changed || len(m.events) > 0 || m.awaited != 0 {
		m.do(Record{Facts: m.Facts, AppRollout: m.AppRollout, Events: m.events, Write: m.awaited})
	}

	// 5. Open the gate and answer orders last, so that this step's events are already queued
	// for the journal when anyone is served or answered. Their commit follows a moment later.
	if m.opening != nil {
		m.do(m.opening)
	}
	return m.State, append(m.effects, m.answers...)
}

// machine is the working state of one call to [Step].
type machine struct {
	State
	Input

	effects []Effect
	opening Effect // this step's [OpenGate], if it has one
	answers []Effect
	events  []UserEvent
	awaited uint64 // the number of this step's journal write, if anything waits for it
	// closedEarly says that this step emitted a [CloseGate] before reconcileGate ran. State.gate does not
	// show that, because it must show how the gate stood when the traffic was observed.
	closedEarly bool
}

func (m *machine) do(e Effect) { m.effects = append(m.effects, e) }

// announce adds an event for users. The event's release defaults to the current server's.
func (m *machine) announce(n UserEvent) {
	if n.Release == 0 {
		n.Release = m.Launch.Version.Release
	}
	m.announceThaw() // The thaw came first.
	m.events = append(m.events, n)
}

func (m *machine) newID() name.ID {
	m.FreshID++
	return m.FreshID - 1
}

// reached reports whether the time t has come. If not, it arranges another step
// at t. Every timeout in this package works through reached.
func (m *machine) reached(t time.Time) bool {
	if !m.Now.Before(t) {
		return true
	}
	if m.LookAt.IsZero() || t.Before(m.LookAt) {
		m.LookAt = t
	}
	return false
}

// stepAgain asks for another step as soon as this step's effects have begun.
func (m *machine) stepAgain() { m.LookAt = m.Now }

// reconcileLaunch advances the current server through as many stages as the state allows.
func (m *machine) reconcileLaunch() {
	if m.Launch.Stage == Napping {
		m.reconcileNap()
	}
	switch l := m.Launch; l.Stage {
	case Starting:
		if why := m.mustNotStart(l); why != "" {
			m.stop(why)
		}
	case Serving, Rechecking, CancellingProof:
		m.reconcileServing(m.mustEnd())
	case Stopping:
		if why := m.endCause(l); why != "" && l.stop.cause != ByFailure {
			m.endFor(why)
		}
	case Absent, Napping, Standby, Draining, Proving, Recording:
	}
	if stage := m.Launch.Stage; stage == Draining || stage == Proving || stage == Recording {
		m.reconcileStop(m.mustEnd())
	}
}

// reconcileGate opens the gate, closes it or makes it refuse, to match the
// state. It emits an effect only when the setting changes.
func (m *machine) reconcileGate() {
	var want gateSetting
	var effect Effect
	switch refusal := m.refusal(); {
	case m.Launch.Stage == Serving:
		want.openTo, effect = m.Launch.ID, OpenGate{Launch: m.Launch.ID}
	case refusal.Reason != "":
		want.refusal, effect = refusal.Reason, RefuseAtGate{Refusal: refusal}
	default:
		want.timeout = m.holdTimeout()
		effect = CloseGate{Timeout: want.timeout}
	}
	if want == m.gate && !m.closedEarly {
		return
	}
	m.gate = want
	if want.openTo != 0 {
		m.opening = effect
	} else {
		m.do(effect)
	}
}

// refusal returns why requests should be refused. It returns the zero value if they should wait.
func (m *machine) refusal() gate.Refusal {
	switch {
	case m.Config.StopFor.IsTemporaryStop():
	case m.Config.StopFor != "":
		return gate.Refusal{Reason: gate.Stopped}
	case m.IsDown():
		return gate.Refusal{Reason: gate.Down}
	case m.Launch.up() || m.demand.Cause != "":
		return gate.Refusal{}
	case m.Config.AutowakeOff && m.Config.Dependents == 0:
		return gate.Refusal{Reason: gate.WakeOff}
	case m.backingOff():
		return m.backoff.refusal
	}
	return gate.Refusal{}
}
