package supervisor

import (
	"context"
	"os"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// Launcher does the slow work that effects call for. StartServer, StartAux, Check and Undo return at
// once. They call back later, and never on the caller's goroutine.
type Launcher interface {
	// Recover returns the launches that earlier node processes left behind. Call it once, before any start.
	Recover(context.Context) ([]Found, error)
	StartServer(LaunchSpec) Server
	StartAux(LaunchSpec) Auxiliary
	// Check verifies the files of r's release, and prepares them for r's instance.
	Check(r catalog.Resolved, copyAhead bool, done func(error))
	// Undo restores the snapshot that was taken before the first run that the given launch began.
	Undo(r catalog.Resolved, attempt name.ID, done func(error))
	// DropCache deletes what is kept to speed up an instance's next wake.
	DropCache(name.ID) error
	// Forget is DropCache for an instance that has been removed. It deletes the instance's logs too.
	Forget(name.ID) error

	// Hurry ends every grace period, now and from now on.
	Hurry()
	// Wait returns once every launch has reported its end or, after Hurry, has been abandoned.
	Wait()
}

// LaunchSpec says what to launch, and how the launch reports back.
type LaunchSpec struct {
	Label runner.Label
	// Resolved has the release and the secrets of the label's version.
	Resolved catalog.Resolved
	// Manifest, unless nil, returns that release's manifest with the instance's settings as they are now. Reconfigured is
	// notified when those may have changed, and Restart has the launch replaced because it cannot take them.
	Manifest     func() *manifest.Manifest
	Reconfigured *wait.Signal
	Restart      func()

	FirstProbe  *lifecycle.Probe // FirstProbe is the readiness check that a server gets as soon as it runs.
	IsCompleted bool             // IsCompleted says that a service's version has run to its end before, and is not to run again.
	Replicas    int              // Replicas is the number of replicas that the instance last had.
	Args        []string         // Args and Stdio are the command line and the standard files of an exec.
	Stdio       *[3]*os.File
	Terminal    *runner.Terminal // nil unless Stdio is a terminal
	SnapshotFor name.ID          // SnapshotFor, unless zero, identifies the first run for which a snapshot is taken before the spawn.

	// Awaited is closed once someone waits for a server that is being woken. It is nil for a
	// launch that is not a wake. Such a launch does not queue for a start slot.
	Awaited <-chan struct{}
	// If Recorded is not nil, the launch reports [lifecycle.Prepared] after its slow
	// preparation, and waits until Recorded is closed before it calls Permit.
	Recorded <-chan struct{}
	// Permit must be called just before the spawn. An error forbids the spawn.
	Permit func() error
	// Steady reports whether a server may change its number of replicas now.
	Steady func() bool
	// Report takes the outcomes of effects, as package lifecycle describes them.
	Report func(lifecycle.Event)
	// Warn takes a sentence to show to the user who is watching a deploy.
	Warn func(string)
}

// Launch is a launch in any role. SetRest and Stop do not block.
type Launch interface {
	SetRest(lifecycle.Rest)
	Stop()
	// FlushOutput copies what the launch has printed so far to the log.
	FlushOutput()
}

// Server is the launch that takes an instance's requests.
type Server interface {
	Launch

	// These methods begin the effects of the same names, and do not block.
	Probe(lifecycle.Probe)
	Prove(attempt uint64)
	AwaitRuns()
	CancelProof()
	Measure(lifecycle.Measure)

	Upstream() *proxy.Upstream
	// Post sends a tick, and waits for the end of the response.
	Post(tick timers.Tick, path string) timers.Result
}

// Auxiliary is a worker, a job, a migration or an exec.
type Auxiliary interface {
	Launch
	// Wait returns once the launch has reported its end.
	Wait(context.Context) Ending
}

// Ending describes how an auxiliary launch ended.
type Ending struct {
	Exit        runner.Exit
	Err         error // Err says why the launch could not be spawned.
	Interrupted bool  // Interrupted means that the launch was told to stop.
	NotDurable  error // NotDurable says why the writes of a launch that succeeded are not in the bucket, as they must be.
	Overran     bool  // Overran means that a job ran out of time.
}

// Found is a launch that an earlier node process started. The supervisor either adopts or collects it.
type Found interface {
	Label() runner.Label
	// Gone reports whether the launch is known to have ended.
	Gone() bool
	// IsHibernating reports whether the launch hibernates. Adoption thaws any other launch.
	IsHibernating() bool
	AdoptServer(LaunchSpec) Server
	AdoptAux(LaunchSpec) Auxiliary
	// Collect stops and removes the launch. If its instance still exists, its last output goes to the log.
	Collect(ctx context.Context, instanceExists bool) error
}
