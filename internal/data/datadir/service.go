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
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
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
	// Lock stops an instance, and keeps it from starting until it is unlocked.
	Lock func(context.Context, catalog.Resolved) (Lock, error)
	// Runner starts the confined processes that check databases.
	Runner runner.Runner
	Log    *slog.Logger
}

// Journal is the part of [journal.Journal] that stores replica states and directories' contents.
type Journal interface {
	ReplicaStates(context.Context, func(journal.ReplicaState)) error
	Contents(context.Context) (map[name.ID]journal.Contents, error)
	Append(journal.Entry) error
	Flush(context.Context) error
}

// Service looks after a node's data directories.
type Service struct {
	cfg      Config
	tasks    sync.WaitGroup
	slots    chan struct{} // holds a token for each sleeper that is being copied
	notified chan struct{} // has a token when there is news for Run
	launched chan struct{} // has a token when a launch has begun to use a directory

	mu       sync.Mutex // guards the rest, and keepers' fields
	records  map[name.ID]*record
	handles  map[name.ID]*handle
	contents map[name.ID]journal.Contents // as the journal has them
	agenda   agenda
	review   map[name.App]bool // whose sleepers may have something new to do
	ending   bool              // nothing more is parked or tried again
	closed   bool              // no chore begins
}

// record is an instance's durable replica state, plus facts that last only until the node exits.
type record struct {
	journal.ReplicaState
	safeAt   time.Time // the bucket has every commit from before this time
	err      error     // from the last copy, park or restore
	reported bool      // an event has reported the current error
	failures int       // in a row
	retryAt  time.Time
	dueAt    time.Time // the time of the instance's item on the agenda; zero if it has none

	age           age  // how the node's directory compares with the bucket's copy
	checkedAtWake bool // a wake has tried to learn the age
	checkedAtRest bool // a background task has tried to learn the age
}

// New returns a service. Call [Service.Load] before anything else.
func New(cfg Config) *Service {
	cfg.Snapshots = reserving{cfg.Snapshots}
	if cfg.BucketIsDir {
		cfg.Bucket = reserving{cfg.Bucket}
	}
	return &Service{
		cfg: cfg, slots: make(chan struct{}, maxSleeperTasks), notified: make(chan struct{}, 1), launched: make(chan struct{}, 1),
		records: make(map[name.ID]*record), handles: make(map[name.ID]*handle), review: make(map[name.App]bool),
	}
}

// Load reads the journal.
func (s *Service) Load(ctx context.Context) (err error) {
	if s.contents, err = s.cfg.Journal.Contents(ctx); err != nil {
		return err
	}
	for _, app := range s.cfg.Catalog.Apps() {
		s.review[app] = true
	}
	return s.cfg.Journal.ReplicaStates(ctx, func(c journal.ReplicaState) { s.records[c.ID] = &record{ReplicaState: c} })
}

// Close waits until the data of stopped instances has been copied, or ctx ends,
// and then ends all background tasks.
func (s *Service) Close(ctx context.Context) {
	s.mu.Lock()
	s.ending = true
	ids := make([]name.ID, 0, len(s.handles))
	for id := range s.handles {
		ids = append(ids, id)
	}
	s.mu.Unlock()
	for _, id := range ids {
		s.AwaitCopy(ctx, id)
	}
	s.Detach()
}

// Detach ends every stream and copy, and leaves unfinished work to the next node process.
func (s *Service) Detach() {
	s.mu.Lock()
	s.closed = true
	for _, h := range s.handles {
		h.task.interrupt()
	}
	s.mu.Unlock()
	s.tasks.Wait()
}

// ReplicaState returns an instance's replica state. It is zero if the
// instance's data has never been meant to go to the bucket.
func (s *Service) ReplicaState(id name.ID) journal.ReplicaState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rec := s.records[id]; rec != nil {
		return rec.ReplicaState
	}
	return journal.ReplicaState{}
}

// note changes an instance's record, creating it if need be. The journal is written a moment later.
func (s *Service) note(i *catalog.Instance, change func(*record), events ...journal.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteLocked(i, change, events...)
}

func (s *Service) noteLocked(i *catalog.Instance, change func(*record), events ...journal.Event) {
	rec := s.records[i.ID]
	if rec == nil {
		rec = &record{ReplicaState: journal.ReplicaState{Bucket: s.Bucket()}}
		s.records[i.ID] = rec
	}
	before := rec.ReplicaState
	rec.ID, rec.Instance = i.ID, i.Name
	change(rec)
	if rec.ReplicaState == before && len(events) == 0 {
		return
	}
	if err := s.cfg.Journal.Append(journal.Entry{ReplicaState: new(rec.ReplicaState), Events: events}); err != nil {
		s.cfg.Log.Warn("the state of an instance's copy was not recorded", "instance", i.Name, "error", err)
	}
}

// commit is note for a change that must be durable before anything acts on it.
func (s *Service) commit(ctx context.Context, i *catalog.Instance, change func(*record), events ...journal.Event) error {
	s.mu.Lock()
	s.noteLocked(i, change)
	err := s.cfg.Journal.Append(journal.Entry{ReplicaState: new(s.records[i.ID].ReplicaState), Events: events})
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.cfg.Journal.Flush(context.WithoutCancel(ctx))
}

func (s *Service) forgetRecord(id name.ID, events ...journal.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.records, id)
	s.recordContents(id, journal.NoFiles)
	return s.cfg.Journal.Append(journal.Entry{ReplicaState: &journal.ReplicaState{ID: id}, Events: events})
}

func event(i *catalog.Instance, kind lifecycle.Kind, detail string) journal.Event {
	return journal.Event{At: time.Now().UTC(), Instance: i.Name, Kind: kind, Cause: lifecycle.ByData, Detail: detail}
}

func replicates(r catalog.Resolved) bool { return r.Release.Manifest.Data.Replicate }

func (s *Service) dir(i *catalog.Instance) string { return s.cfg.Workspace.DataDir(i.Name, i.ID) }

// IsOnNode reports whether an instance has a data directory.
func (s *Service) IsOnNode(i *catalog.Instance) bool {
	_, err := os.Lstat(s.dir(i))
	return !errors.Is(err, fs.ErrNotExist)
}
