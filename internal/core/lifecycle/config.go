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
	// Plans has one for each of the app's releases, and is never changed.
	Plans map[name.Release]*Plan

	// StopFor, when set, is why nothing may run: [ByStop], [ByRemoval], [ByShutdown]
	// or one that [Cause.IsPause].
	StopFor Cause
	// Hurried says that there is no more time to drain.
	Hurried bool

	// Dependents counts the launches that depend on it, and Needer is the instance of one.
	Dependents int
	Dependent  name.Instance

	AutosleepOff bool
	AutowakeOff  bool
}

// Plan is what one release's manifest asks for.
type Plan struct {
	Idle       time.Duration
	Nap        time.Duration // zero for never
	NeverSleep bool
	// WatchesWork says that it stays up while it uses the CPU or the disk.
	WatchesWork bool
	Workers     []Worker
	// MustProve says that the app is asked before each sleep. KeepsTime adds
	// that it then names its next deadline, which is unknown if it ends unasked.
	MustProve, KeepsTime bool

	Settle, Drain, HoldTimeout time.Duration
	Concurrency                int
	Holds, Migrates            bool
	HoldsForData               bool         // it holds too if [Input.HasData]
	CountsRuns                 bool         // see [AwaitRuns]
	Undoes                     bool         // see [Undoing]
	LastHold                   name.Release // the latest release up to this one that holds
	LastDataHold               name.Release // likewise, that holds for data

	Port       int  // if it is fixed
	Unlistened bool // it takes no requests
	Serverless bool // it has only workers and jobs
}

// Worker is a worker that a release declares.
type Worker struct {
	Name   string
	Always bool
}

// worksUnasked reports whether a server that is ready has work of its own, which no request shows.
func (p *Plan) worksUnasked() bool { return p.Unlistened && !p.Serverless || p.MustProve }

func (p *Plan) hasAlwaysWorker() bool {
	return slices.ContainsFunc(p.Workers, func(w Worker) bool { return w.Always })
}

// Plan returns the plan of the release that runs, or else of the one that would.
func (s State) Plan() *Plan { return s.planOf(cmp.Or(s.Launch.Version, s.Target)) }

func (s State) planOf(v rollout.Version) *Plan {
	return cmp.Or(s.Config.Plans[v.Release], s.Config.Plans[s.Config.Offer.Version.Release])
}

// DrainTime is the installed release's, so that a deploy can shorten it.
func (s State) DrainTime() time.Duration {
	if s.Config.Hurried {
		return 0
	}
	return s.planOf(s.Config.Offer.Version).Drain
}
