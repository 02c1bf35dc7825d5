package lifecycle

import (
	"time"

	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/name"
)

// Effect is work for the caller of [Step], to be begun in the order given.
type Effect interface{ effect() }

// Start spawns a launch and probes it. The outcome is [Ready] or [Failed].
type Start struct {
	Launch   Launch
	FirstRun bool // the release has not settled on this instance
}

// Probe probes a launch that is already running. The outcome is as for [Start].
type Probe struct {
	Launch   name.ID
	FirstRun bool
	Again    bool // it has been ready before
}

// Stop signals a launch and, after its grace period, kills it. The outcome is [Gone].
type Stop struct{ Launch name.ID }

// StartSide spawns a side launch. The outcome is [SideEnded].
type StartSide struct{ Side Side }

// StopSide stops a side launch, as [Stop] does a server.
type StopSide struct{ ID name.ID }

// Prove asks an app whether it may sleep, once this step's [Record] is durable.
// The outcome is [Proved], unless a Release or a Stop cuts it short.
type Prove struct {
	Launch  name.ID
	Attempt uint64
}

// Release ends a proof that did not lead to a stop. The outcome is [Released].
type Release struct{ Launch name.ID }

// SetAlarm replaces the instance's standing alarm, no later than this step's [Record].
type SetAlarm struct{ Alarm Alarm }

// OpenGate admits requests to a launch.
type OpenGate struct{ Launch name.ID }

// HoldGate makes requests wait.
type HoldGate struct{}

// HoldGateIfIdle makes requests wait, unless there has been traffic since
// LastVisit. The outcome, before any other event, is [Idled] or [Look].
type HoldGateIfIdle struct{ LastVisit time.Time }

// RefuseAtGate turns away the waiters and, until further notice, new requests.
type RefuseAtGate struct{ Refusal gate.Refusal }

// EndStreams ends the requests that would never drain.
type EndStreams struct{}

// Record writes facts and the events that led to them in one transaction.
// If Write is not zero, the outcome is [Recorded].
type Record struct {
	Facts Facts
	News  []News
	Write uint64
}

// Answer tells whoever gave an order how it went.
type Answer struct {
	Order Order
	Err   error
}

func (Start) effect()          {}
func (Probe) effect()          {}
func (Stop) effect()           {}
func (StartSide) effect()      {}
func (StopSide) effect()       {}
func (Prove) effect()          {}
func (Release) effect()        {}
func (SetAlarm) effect()       {}
func (OpenGate) effect()       {}
func (HoldGate) effect()       {}
func (HoldGateIfIdle) effect() {}
func (RefuseAtGate) effect()   {}
func (EndStreams) effect()     {}
func (Record) effect()         {}
func (Answer) effect()         {}

// News is something that users see in `torpor events`.
type News struct {
	Kind Kind
	Reason
	Release name.Release
	Took    time.Duration // of a start; zero otherwise
}

// Kind is what a piece of news is about.
type Kind string

// The kinds of news.
const (
	Woke      Kind = "wake"
	Slept     Kind = "sleep"
	Swapped   Kind = "swap"
	Halted    Kind = "stop"
	NotWoken  Kind = "fail"
	Crashed   Kind = "crash"
	Ticked    Kind = "tick"
	TakenOver Kind = "adopt"
)
