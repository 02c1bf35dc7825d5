package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Config is what the catalog and the node ask of an instance.
type Config struct {
	Instance name.Instance
	ID       name.ID
	Offer    rollout.Offer
	// Plans has an entry for each of the app's releases. The map is shared, and must not be changed.
	Plans map[name.Release]*Plan

	// Eager says that the offer's pointer is eager, and that the instance existed when that pointer was made.
	Eager bool

	// StopFor, when set, forces everything to stop and says why: [ByStop], [ByRemoval],
	// [ByShutdown], or a cause for which [Cause.IsTemporaryStop] is true.
	StopFor Cause
	// Hurried says that launches must stop without waiting for their requests to drain.
	Hurried bool

	// Dependents counts the instances that have a launch which needs this one. Dependent names one of them.
	Dependents int
	Dependent  name.Instance
	// Outsider names one of those that is not in this instance's project, if there is any.
	Outsider name.Instance
	// DependentsRest is [Running] unless all of those launches hibernate, and none shares this instance
	// with others. It is then [CatchingUp] if any of them is, and otherwise [PagedOut].
	DependentsRest Rest

	AutosleepOff bool
	AutowakeOff  bool
}

// Plan is what one release's manifest asks for.
type Plan struct {
	Idle       time.Duration
	Nap        time.Duration // zero for never
	Hibernate  time.Duration // likewise
	NeverSleep bool
	// WatchesWork says that the server stays up while it uses the CPU or the disk.
	WatchesWork bool
	Workers     []Worker
	// MustProve says that the app is asked before each sleep whether it may sleep. KeepsTime says that its
	// answer also names its next deadline, so the deadline is unknown if the app exits without being asked.
	MustProve, KeepsTime bool

	Settle, Drain, HoldTimeout time.Duration
	Concurrency                int
	Holds, Migrates            bool
	HoldsForData               bool         // a swap is also a hold if [Input.HasData]
	CountsRuns                 bool         // see [AwaitRuns]
	Undoes                     bool         // deploy.on_failure allows an undo; see [Undoing]
	LastHold                   name.Release // the latest release, up to this one, that has Holds
	LastDataHold               name.Release // the latest release, up to this one, that has HoldsForData

	Port        int  // the app's fixed port; zero if it has none
	NoListener  bool // the release takes no requests; false for a project, which must overlap to keep its services awake
	WorkersOnly bool // the release has only workers and jobs
	IsService   bool // the release is a service of a project, whose other services reach it without the gate
}

// Worker is a worker that a release declares.
type Worker struct {
	Name   string
	Always bool
}

// worksWithoutRequests reports whether a ready server may be doing work that no request accounts for.
func (p *Plan) worksWithoutRequests() bool {
	return p.NoListener && !p.WorkersOnly || p.MustProve || p.IsService
}

func (p *Plan) hasAlwaysWorker() bool {
	return slices.ContainsFunc(p.Workers, func(w Worker) bool { return w.Always })
}

// Plan returns the plan of the running release, or of the target if no server runs.
func (s State) Plan() *Plan { return s.planOf(cmp.Or(s.Launch.Version, s.Target)) }

func (s State) planOf(v rollout.Version) *Plan {
	return cmp.Or(s.Config.Plans[v.Release], s.Config.Plans[s.Config.Offer.Version.Release])
}

// DrainTime returns how long requests and tasks get to finish before a stop. It comes from the
// installed release, and not the running one, so that a deploy can shorten it.
func (s State) DrainTime() time.Duration {
	if s.Config.Hurried {
		return 0
	}
	return s.planOf(s.Config.Offer.Version).Drain
}
