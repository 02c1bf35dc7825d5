// Package datadir looks after instances' data directories: it keeps the bucket's
// copies current, parks and restores them, and takes snapshots.
//
// Snapshots go to a repo on the node, so that a swap never waits for the bucket.
// They follow the data to the bucket when that leaves the node.
//
// An instance that is in use has a keeper. Any other costs a record at most.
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
	// BucketIsDir says that it is a directory, and BucketOnNode that this is in the state directory.
	BucketIsDir, BucketOnNode bool
	Snapshots                 bucket.Bucket // on the node
	Catalog                   catalog.Part
	Journal                   Journal
	Workspace                 *workspace.Workspace
	Agents                    *walstream.Agents
	// InstanceRollout returns what has run on an instance's data.
	InstanceRollout func(name.ID) rollout.InstanceState
	// Lock stops an instance, and lets nothing of it start until the lock is released.
	Lock func(context.Context, catalog.Resolved) (Lock, error)
	// Runner starts the confined processes that check databases.
	Runner runner.Runner
	Log    *slog.Logger
}

// Journal is the part of [journal.Journal] that keeps custodies.
type Journal interface {
	ReplicaStates(context.Context, func(journal.ReplicaState)) error
	Contents(context.Context) (map[name.ID]journal.Contents, error)
	Append(journal.Entry) error
	Flush(context.Context) error
}

// Service looks after a node's data directories.
type Service struct {
	cfg      Config
	chores   sync.WaitGroup
	slots    chan struct{} // holds a token for each sleeper that is being copied
	nudged   chan struct{} // has a token when there is news for Run
	launched chan struct{} // has a token when a launch has begun to use a directory

	mu       sync.Mutex // guards the rest, and keepers' fields
	records  map[name.ID]*record
	keepers  map[name.ID]*keeper
	contents map[name.ID]journal.Contents // as the journal has them
	agenda   agenda
	review   map[name.App]bool // whose sleepers may have something new to do
	ending   bool              // nothing more is parked or tried again
	closed   bool              // no chore begins
}

// record is a custody, and what is known of it only until the node exits.
type record struct {
	journal.ReplicaState
	safeAt   time.Time // the bucket has every commit from before then
	trouble  error     // of the last copy, park or restore
	alarmed  bool      // an event has told of its present trouble
	failures int       // in a row
	retryAt  time.Time
	dueAt    time.Time // of its place in the agenda; zero if it has none

	age         age  // of the node's directory, against the bucket's copy
	askedAtWake bool // a wake has tried to learn its age
	askedAtRest bool // so has a chore
}

// New returns a service. Call [Service.Load] before anything else.
func New(cfg Config) *Service {
	cfg.Snapshots = reserving{cfg.Snapshots}
	if cfg.BucketIsDir {
		cfg.Bucket = reserving{cfg.Bucket}
	}
	return &Service{
		cfg: cfg, slots: make(chan struct{}, maxResting), nudged: make(chan struct{}, 1), launched: make(chan struct{}, 1),
		records: make(map[name.ID]*record), keepers: make(map[name.ID]*keeper), review: make(map[name.App]bool),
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

// Close returns once the launches that have ended have been copied, or ctx has ended.
func (s *Service) Close(ctx context.Context) {
	s.mu.Lock()
	s.ending = true
	ids := make([]name.ID, 0, len(s.keepers))
	for id := range s.keepers {
		ids = append(ids, id)
	}
	s.mu.Unlock()
	for _, id := range ids {
		s.AwaitCopy(ctx, id)
	}
	s.Detach()
}

// Detach ends every stream and copy, and leaves what is unfinished to the next node.
func (s *Service) Detach() {
	s.mu.Lock()
	s.closed = true
	for _, k := range s.keepers {
		k.chore.interrupt()
	}
	s.mu.Unlock()
	s.chores.Wait()
}

// ReplicaState returns an instance's, which is zero if the bucket has never been meant to have it.
func (s *Service) ReplicaState(id name.ID) journal.ReplicaState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rec := s.records[id]; rec != nil {
		return rec.ReplicaState
	}
	return journal.ReplicaState{}
}

// note changes a record, which it makes if need be. The journal has it a moment later.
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
