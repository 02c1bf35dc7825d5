package lifecycle

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Effect is work for the caller of [Step], to be begun in the order given.
type Effect interface{ effect() }

// Check verifies a release's files. The outcome is [Checked].
type Check struct {
	Release name.Release
	// CopyAhead says that a snapshot will be owed, of data that is in use now.
	CopyAhead bool
}

// Undo restores the snapshot from before an attempt. The outcome is [Undone].
type Undo struct{ FirstRunLaunch name.ID }

// Start prepares a server, spawns it unless [Spawning] says otherwise, and
// probes it. The outcome is [Ready] or [Failed].
type Start struct {
	Launch   Launch
	FirstRun bool // its version is not the good one
}

// Probe probes a launch that is already running. The outcome is as for [Start].
type Probe struct {
	Launch   name.ID
	FirstRun bool
	Again    bool // it has been ready before
}

// Stop signals a launch and, after its grace period, kills it. The outcome is [Gone].
type Stop struct{ Launch name.ID }

// StartAux spawns a side launch, as [Start] does a server. The outcome is [AuxEnded].
type StartAux struct{ AuxLaunch AuxLaunch }

// StopAux stops a side launch, as [Stop] does a server.
type StopAux struct{ ID name.ID }

// Prove asks an app whether it may sleep, once this step's [Record] is durable.
// The outcome is [Proved], unless a Release or a Stop cuts it short.
type Prove struct {
	Launch  name.ID
	Attempt uint64
}

// AwaitRuns has a server that a swap replaces admit no more work of its own, once this step's [Record] is durable.
// The outcome is [RunsEnded], unless a Release or a Stop cuts it short.
type AwaitRuns struct{ Launch name.ID }

// CancelProof ends a proof, or an AwaitRuns, that did not lead to a stop. The outcome is [ProofCancelled].
type CancelProof struct{ Launch name.ID }

// Measure watches how hard a server, which comes first, and some workers work for a time. The outcome is [Measured].
type Measure struct {
	Launches []name.ID
	Span     time.Duration
}

// Freeze halts a server and some workers where they are. If that cannot be, the outcome is [Disturbed].
type Freeze struct{ Launches []name.ID }

// Thaw undoes Freeze. Whatever is asked of the launches afterwards, a request included, waits for it.
type Thaw struct{ Launches []name.ID }

// SetAlarm replaces the instance's standing alarm, no later than this step's [Record].
type SetAlarm struct{ Alarm Alarm }

// OpenGate admits requests to a launch.
type OpenGate struct{ Launch name.ID }

// CloseGate makes requests wait: for Patience, or if that is zero for as long as each would.
type CloseGate struct{ Timeout time.Duration }

// ExtendWaits gives the requests that wait their time afresh, once.
type ExtendWaits struct{}

// CloseGateIfIdle makes requests wait, unless there has been traffic since
// LastVisit. The outcome, before any other event, is Then or [Look].
type CloseGateIfIdle struct {
	LastVisit time.Time
	Then      Idled
}

// RefuseAtGate turns away the waiters and, until further notice, new requests.
type RefuseAtGate struct{ Refusal gate.Refusal }

// EndStreams ends a server's requests that would never drain.
type EndStreams struct{ Launch name.ID }

// IgnoreRetry reports that the offer's retry is not valid.
type IgnoreRetry struct{ Why error }

// Record writes facts, the app's book and the events that led to them in one transaction.
// If Write is not zero, the outcome is [Recorded].
type Record struct {
	Facts      Facts
	AppRollout rollout.AppState
	Events     []UserEvent
	Write      uint64
}

// Answer tells whoever gave an order how it went.
type Answer struct {
	Order Order
	Err   error
}

func (Freeze) effect()          {}
func (Measure) effect()         {}
func (Thaw) effect()            {}
func (Undo) effect()            {}
func (Check) effect()           {}
func (ExtendWaits) effect()     {}
func (IgnoreRetry) effect()     {}
func (Start) effect()           {}
func (Probe) effect()           {}
func (Stop) effect()            {}
func (StartAux) effect()        {}
func (StopAux) effect()         {}
func (Prove) effect()           {}
func (AwaitRuns) effect()       {}
func (CancelProof) effect()     {}
func (SetAlarm) effect()        {}
func (OpenGate) effect()        {}
func (CloseGate) effect()       {}
func (CloseGateIfIdle) effect() {}
func (RefuseAtGate) effect()    {}
func (EndStreams) effect()      {}
func (Record) effect()          {}
func (Answer) effect()          {}

// UserEvent is something that users see in `torpor events`.
type UserEvent struct {
	Kind Kind
	Reason
	Release name.Release
	Took    time.Duration // of a start or a migration; zero otherwise
	// Vacant says of a failure that it has left nothing serving.
	Vacant bool
}
