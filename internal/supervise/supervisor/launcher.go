package supervisor

import (
	"context"
	"os"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// Launcher does the slow work that effects call for. Start, Check and Undo return at
// once, and call back later, never on the caller's goroutine.
type Launcher interface {
	// Recover returns what earlier nodes left. Call it once, before Start.
	Recover(context.Context) ([]Found, error)
	Start(LaunchSpec) Launch
	// Check verifies the files of r's release, and prepares them for its instance.
	Check(r catalog.Resolved, copyAhead bool, done func(error))
	// Undo restores the snapshot that was taken for an attempt.
	Undo(r catalog.Resolved, attempt name.ID, done func(error))
	// DropCache deletes what is kept for an instance's next wake.
	DropCache(name.ID) error
	// Forget also deletes the output of an instance that has been removed.
	Forget(name.ID) error

	// Hurry ends every grace period, now and from now on.
	Hurry()
	// Wait returns once every launch has reported its end or, after Hurry, has been given up.
	Wait()
}

// LaunchSpec says what to launch, and whom to tell.
type LaunchSpec struct {
	Label runner.Label
	// Resolved has the release and the secrets of the label's version.
	Resolved catalog.Resolved

	FirstProbe  *lifecycle.Probe // for a server, as soon as it runs
	Replicas    int              // that its instance last had
	Args        []string         // an exec's
	Stdio       *[3]*os.File
	SnapshotFor name.ID // unless zero, the attempt for which the data is copied first

	// Awaited is closed once somebody waits for a server that is being woken. It is nil for a launch that
	// is no wake, and so does not wait its turn.
	Awaited <-chan struct{}
	// Recorded, unless nil, says to report [lifecycle.Prepared] after all slow preparation, and
	// to wait until it is closed before calling Permit.
	Recorded <-chan struct{}
	// Permit must be called just before the spawn, which its error forbids.
	Permit func() error
	// Steady reports whether a server may change its number of replicas now.
	Steady func() bool
	// Report takes the outcomes that the effects of package lifecycle name.
	Report func(lifecycle.Event)
	// Warn takes a sentence for whoever watches a deploy.
	Warn func(string)
}

// Launch is a launch in any role. Its first methods carry out the effects
// of their names, and do not block.
type Launch interface {
	Probe(lifecycle.Probe)
	Prove(attempt uint64)
	AwaitRuns()
	CancelProof()
	Measure(lifecycle.Measure)
	SetFrozen(bool)
	Stop()
	Upstream() *proxy.Upstream // a server's

	// Post sends a tick to a server, and waits for the end of the response.
	Post(tick timers.Tick, path string) timers.Result
	// Wait returns once a side launch has reported its end.
	Wait() Ending
	// FlushOutput moves what it has printed so far to the log.
	FlushOutput()
}

// Ending is how a side launch ended.
type Ending struct {
	Exit        runner.Exit
	Err         error // why it could not be spawned
	Interrupted bool  // it was told to stop
	Overran     bool  // it is a job that ran out of time
}

// Found is a launch of an earlier node's. It is either adopted or collected.
type Found interface {
	Label() runner.Label
	// Gone reports whether it is proven to have ended.
	Gone() bool
	Adopt(LaunchSpec) Launch
	// Collect stops and removes it, and logs its last output if its instance exists.
	Collect(ctx context.Context, instanceExists bool) error
}
