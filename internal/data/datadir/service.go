// Package datadir manages instances' data directories. It decides when data is replicated to the bucket,
// parked, restored or snapshotted, and keeps those jobs out of the way of launches and of each other.
//
// Replication, of SQLite databases and plain files alike, takes three packages. This one decides when. Package
// walstream finds what has changed in a directory while the app runs. Package snapshot stores copies and
// streams of changes in a bucket, and restores them. One wake and sleep goes like this:
//
//   - Before a launch, [Launches.Use] restores the directory if it is parked,
//     lost or older than the bucket's copy (launches.go, sync.go).
//   - While the instance runs, the streamer keeps a walstream session going (stream.go).
//   - After the last launch, the parker takes a whole copy, and later deletes
//     the directory if the manifest asks for parking (park.go).
//
// With data.durable, whatever the app sends waits at a [Barrier] for one of those two tasks (barrier.go). A
// directory that loses to newer data is set aside, and becomes a snapshot (aside.go).
//
// The scheduler starts and stops those two background tasks (scheduler.go). It keeps a handle for each
// instance that is in use; any other instance costs at most a record (records.go).
//
// Snapshots go to a repo on the node, so that a swap never waits for the bucket.
// They follow the data to the bucket when the data leaves the node.
//
// Read [Service] for the list of parts, and then launches.go.
package datadir

import (
	"context"
	"log/slog"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Config holds what a [Service] works with.
type Config struct {
	Bucket bucket.Bucket
	// BucketIsDir says that the bucket is a directory, and BucketOnNode that the
	// directory is inside the state directory.
	BucketIsDir, BucketOnNode bool
	Snapshots                 bucket.Bucket // on the node
	Catalog                   catalog.Part
	Journal                   Journal
	Workspace                 *workspace.Workspace
	Agents                    *walstream.Agents
	// InstanceRollout returns an instance's rollout state, which says which releases have run on its data.
	InstanceRollout func(name.ID) rollout.InstanceState
	// Rewind records that an instance's data is about to be replaced by the bucket's copy, which has that version.
	Rewind func(context.Context, catalog.Resolved, rollout.DataVersion) error
	// Lock stops an instance, and keeps it from starting until it is unlocked.
	Lock func(context.Context, catalog.Resolved) (Lock, error)
	// Offer passes an offer to the instance's owner, which calls [Restorer.Accept].
	Offer func(context.Context, Offer) (accepted bool, _ error)
	// Fence returns an error if another node may have taken an instance over. It is nil outside a cluster.
	Fence func(catalog.Resolved) error
	Boot  string // identifies the present boot of the machine
	// Runner starts the confined processes that check databases.
	Runner runner.Runner
	Log    *slog.Logger
}

// Journal is the part of [journal.Journal] that stores copy states and directories' contents.
type Journal interface {
	CopyStates(context.Context, func(journal.CopyState)) error
	Contents(context.Context) (map[name.ID]journal.Contents, error)
	Append(journal.Entry) error
	Flush(context.Context) error
}

// Service wires the package's parts together. Each part has one job, and callers use the parts directly.
type Service struct {
	Records   *Records   // the state of each instance's data
	Scheduler *Scheduler // background replication and parking
	Launches  *Launches  // preparing a directory for a launch
	Groups    *Groups    // an instance with its dependencies
	Snapshots *Snapshots // taking, listing and deleting snapshots
	Stager    *Stager    // assembling data for a restore, a push, a pull or a preview
	Restorer  *Restorer  // replacing data, and undoing a failed release
	Transfers *Transfers // data that arrives on the node or leaves it
	Verifier  *Verifier  // checking the bucket's copies

	salvager *salvager
}

// New returns a service. Call [Service.Load] before anything else.
func New(cfg Config) *Service {
	if cfg.BucketIsDir {
		cfg.Bucket = reserving{cfg.Bucket}
	}
	s := new(Service)
	records := &Records{
		catalog: cfg.Catalog, journal: cfg.Journal, workspace: cfg.Workspace, log: cfg.Log,
		bucket: cfg.Bucket, bucketOnNode: cfg.BucketOnNode, boot: cfg.Boot,
		setAsideMore: make(chan struct{}, 1), dirty: make(map[name.ID]name.Instance),
		launched: make(chan struct{}, 1), byID: make(map[name.ID]*record), handles: make(map[name.ID]*handle),
	}
	stores := &repos{records: records, log: cfg.Log, local: reserving{cfg.Snapshots}, remote: cfg.Bucket, fence: cfg.Fence}
	s.Stager = &Stager{records: records, repos: stores, workspace: cfg.Workspace}
	syncing := &syncer{
		records: records, repos: stores, stager: s.Stager,
		workspace: cfg.Workspace, instanceRollout: cfg.InstanceRollout, rewind: cfg.Rewind,
	}
	streaming := &streamer{
		records: records, repos: stores,
		agents: cfg.Agents, instanceRollout: cfg.InstanceRollout, lockData: cfg.Lock, log: cfg.Log,
	}
	parking := &parker{
		records: records, repos: stores, syncer: syncing,
		journal: cfg.Journal, workspace: cfg.Workspace,
		slots: make(chan struct{}, maxSleeperTasks),
	}
	s.Scheduler = &Scheduler{
		records: records, streamer: streaming, parker: parking,
		catalog:  cfg.Catalog,
		notified: make(chan struct{}, 1), review: make(map[name.App]bool),
	}
	s.Groups = &Groups{catalog: cfg.Catalog, lockData: cfg.Lock}
	s.Snapshots = &Snapshots{
		records: records, repos: stores, syncer: syncing, scheduler: s.Scheduler, groups: s.Groups,
		workspace: cfg.Workspace, instanceRollout: cfg.InstanceRollout, log: cfg.Log,
	}
	s.Restorer = &Restorer{
		records: records, repos: stores, stager: s.Stager, syncer: syncing, scheduler: s.Scheduler, groups: s.Groups, snapshots: s.Snapshots,
		workspace: cfg.Workspace, log: cfg.Log,
	}
	s.Launches = &Launches{
		records: records, syncer: syncing, scheduler: s.Scheduler, snapshots: s.Snapshots,
		workspace: cfg.Workspace,
	}
	s.Transfers = &Transfers{
		records: records, repos: stores, syncer: syncing, scheduler: s.Scheduler,
		workspace: cfg.Workspace,
	}
	s.Verifier = &Verifier{
		records: records, repos: stores, stager: s.Stager, scheduler: s.Scheduler,
		workspace: cfg.Workspace, runner: cfg.Runner,
	}
	s.salvager = &salvager{records: records, repos: stores, scheduler: s.Scheduler, workspace: cfg.Workspace, offer: cfg.Offer, log: cfg.Log}
	s.Records = records
	return s
}

// Load reads the records from the journal, and queues every app for the scheduler's review.
func (s *Service) Load(ctx context.Context) error {
	for _, app := range s.Scheduler.catalog.Apps() {
		s.Scheduler.review[app] = true
	}
	return s.Records.load(ctx)
}

// Run copies and parks sleeping instances when they are due, watches for instances' first files, and
// uploads data that has been set aside, until ctx ends. Every running launch must have been adopted first.
func (s *Service) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { s.Records.watchContents(ctx) })
	watching.Go(func() { s.salvager.run(ctx) })
	s.Scheduler.run(ctx)
}
