// Package ownership is a node's part in seeing that each instance of a cluster has one owner.
//
// The catalog names the owner, with an epoch that rises at each change. An instance
// travels as its data, by the bucket, and as a [dossier] of its facts and timers, by etcd.
// In a move the old owner stops it, writes both, and only then changes the catalog. In a
// failover another node changes the catalog, and takes what was last written. Either
// way the new owner first claims both in its epoch, so that no older one can write again.
//
// The old owner of a failover cannot be told. So for as long as a dossier says that its
// instance is *fenced*, the owner passes on nothing from that instance without a lease.
package ownership

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const flushPoll = 5 * time.Millisecond

// Config holds what a [Service] works with.
type Config struct {
	OwnedInstances *OwnedInstances
	Catalog        *catalog.Catalog
	Cluster        Cluster
	Data           Data
	Journal        Journal
	Logs           Logs
	Log            *slog.Logger
	// Node returns the parts of the node that are built on this service, and so after it.
	// The service does not call it before they exist.
	Node func() Node
}

// Cluster is the part of [membership.Cluster] that ownership rests on.
type Cluster interface {
	Self() name.ID
	Members() []membership.Member
	NameOf(name.ID) string
	Leased() bool
	Lapsed(context.Context, name.ID) (bool, error)
	WhileLapsed(context.Context, name.ID) context.Context
	Changed() <-chan struct{}
	Records() membership.Records
}

// Data is the part of [datadir.Service] that carries an instance's data between nodes.
type Data interface {
	ReplicaState(name.ID) journal.ReplicaState
	SendAhead(context.Context, catalog.Resolved) error
	Send(context.Context, catalog.Resolved) error
	Bind(ctx context.Context, i *catalog.Instance, to name.ID) error
	Depart(context.Context, *catalog.Instance) error
	Claim(context.Context, catalog.Resolved) (_ rollout.DataVersion, found bool, _ error)
	Arrive(ctx context.Context, r catalog.Resolved, inBucket bool) error
	Fetch(context.Context, catalog.Resolved) error
}

// Journal is the part of [journal.Journal] that an instance arrives in.
type Journal interface {
	ReplicaStates(context.Context, func(journal.ReplicaState)) error
	Append(journal.Entry) error
	Flush(context.Context) error
}

// Logs is where apps' output is kept.
type Logs interface {
	Append(instance name.ID, lines []logs.Line) error
}

// Node is the parts of a node that are made after the service, as they call it.
type Node struct {
	Supervisor *supervisor.Supervisor
	Timers     *timers.Service
	// Apply tells all that runs instances of a change to those that the node holds.
	Apply func(catalog.Change)
}

// Service brings instances to a node, and sees them off.
type Service struct {
	cfg   Config
	held  catalog.Part
	moves *queue // of instances that may have to arrive or leave
	notes *queue // of those whose dossiers may be out of date

	applying sync.Mutex // orders the calls of node.Apply
	news     signal     // after anything that a waiting request may be waiting for
	witness  witness
	writing  wait.Locks // held from describing an instance until its dossier is written
	packed   sync.Map   // has the ids of those that a move has described, until it ends
	opening  sync.Map   // has the ids of those that have arrived, until they are announced and roused
}

// New returns a service. Call [Service.Recover] before it runs.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, held: catalog.Part{Catalog: cfg.Catalog, Has: cfg.OwnedInstances.Has}}
	s.moves, s.notes = newQueue(s.settle), newQueue(s.keepDossier)
	s.witness.waiting = make(map[name.ID][]func(error))
	return s
}

// Recover queues the moves that the previous node process left half done.
func (s *Service) Recover(ctx context.Context) error {
	for _, app := range s.cfg.Catalog.Apps() {
		for _, i := range s.cfg.Catalog.Instances(app) {
			s.consider(i)
		}
		s.review(app)
	}
	return s.cfg.Journal.ReplicaStates(ctx, func(c journal.ReplicaState) {
		if r, ok := s.held.Resolve(c.Instance); !ok || r.ID != c.ID {
			s.moves.add(c.ID, c.Instance)
		}
	})
}

// consider queues an instance that is this node's, and has not arrived.
func (s *Service) consider(i *catalog.Instance) {
	if i.Node == s.cfg.Cluster.Self() && !s.cfg.OwnedInstances.Has(i) {
		s.moves.add(i.ID, i.Name)
	}
}

// Run works until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var all sync.WaitGroup
	all.Go(func() { s.moves.run(ctx) })
	all.Go(func() { s.notes.run(ctx) })
	all.Go(func() { s.watchLeases(ctx) })
	all.Wait()
	s.witness.close()
}

// Changed passes a change to the catalog on. To the node, an instance that has left is one that has been removed.
func (s *Service) Changed(change catalog.Change) {
	s.applying.Lock()
	for _, i := range change.Moved {
		if r, ok := s.held.Resolve(i.Name); !ok || r.ID != i.ID {
			change.Removed = append(change.Removed, i.ID)
		}
	}
	s.cfg.Node().Apply(change)
	s.applying.Unlock()

	for _, i := range change.Moved {
		if i.Node == s.cfg.Cluster.Self() || s.cfg.Data.ReplicaState(i.ID).ID != 0 {
			s.moves.add(i.ID, i.Name)
		}
	}
	for _, n := range change.Instances {
		if r, ok := s.cfg.Catalog.Resolve(n); ok {
			s.consider(r.Instance)
			s.TimersChanged(n)
		}
	}
	for _, app := range change.Apps {
		s.review(app)
	}
	s.news.raise()
}

// hold changes the epoch in which the node holds an instance, and tells the node.
func (s *Service) hold(i *catalog.Instance, epoch uint64, first func()) {
	s.applying.Lock()
	defer s.applying.Unlock()
	s.cfg.OwnedInstances.epochs.Store(i.ID, epoch)
	change := catalog.Change{Instances: []name.Instance{i.Name}}
	first()
	if epoch == noEpoch {
		change.Removed = []name.ID{i.ID}
	}
	s.cfg.Node().Apply(change)
	s.news.raise()
}

// Owns reports whether the node holds an instance.
func (s *Service) Owns(i *catalog.Instance) bool { return s.cfg.OwnedInstances.Has(i) }

// AwaitSettled returns once an instance is held by this node, is another's, or does not exist.
// If ctx ends first, it returns what has kept it from arriving or leaving.
func (s *Service) AwaitSettled(ctx context.Context, n name.Instance) error {
	for {
		raised := s.news.next()
		r, ok := s.cfg.Catalog.Resolve(n)
		if !ok || r.Node != s.cfg.Cluster.Self() || s.Owns(r.Instance) && !s.isOpening(r.ID) {
			return nil
		}
		select {
		case <-raised:
		case <-ctx.Done():
			return errInTransit(n, s.moves.trouble(r.ID))
		}
	}
}

func (s *Service) isOpening(id name.ID) bool {
	_, opening := s.opening.Load(id)
	return opening
}

// WhileOwned returns a context that ends when the node ceases to hold an instance which is another's now.
func (s *Service) WhileOwned(ctx context.Context, i *catalog.Instance) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil {
			raised := s.news.next()
			if r, ok := s.cfg.Catalog.Resolve(i.Name); ok && r.ID == i.ID && r.Node != i.Node {
				cancel(s.Check(r.Instance))
			}
			select {
			case <-raised:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// InTransit returns the instances that the catalog gives this node, and that are arriving or leaving.
func (s *Service) InTransit() (all []catalog.Resolved) {
	for _, n := range s.moves.names() {
		if r, ok := s.cfg.Catalog.Resolve(n); ok && r.Node == s.cfg.Cluster.Self() && !s.Owns(r.Instance) {
			all = append(all, r)
		}
	}
	return all
}

// Check returns why the node does not hold an instance, or nil.
func (s *Service) Check(i *catalog.Instance) error {
	if i.Node != s.cfg.Cluster.Self() {
		return fault.Unavailable.Errorf("%s has moved to node %s: run this again", i.Name, s.cfg.Cluster.NameOf(i.Node))
	}
	if !s.Owns(i) {
		return errInTransit(i.Name, s.moves.trouble(i.ID))
	}
	return nil
}

// Flush waits until every dossier is up to date, or cannot be written, or ctx has ended.
func (s *Service) Flush(ctx context.Context) {
	for ctx.Err() == nil && s.notes.isBusy() {
		time.Sleep(flushPoll)
	}
}

func errInTransit(n name.Instance, trouble error) error {
	if trouble != nil {
		return fault.Unavailable.Errorf("%s is on its way between two nodes, and is held up: %w", n, trouble)
	}
	return fault.Unavailable.Errorf("%s is on its way between two nodes: try again in a moment", n)
}

func (s *Service) announce(i *catalog.Instance, cause lifecycle.Cause, detail string) {
	now := time.Now().UTC()
	_ = s.cfg.Journal.Append(journal.Entry{ // It reports its own trouble.
		Events: []journal.Event{{At: now, Instance: i.Name, Kind: lifecycle.Moved, Cause: cause, Detail: detail}},
	})
	line := logs.Line{At: now, Source: logs.Node, Text: fmt.Sprintf("%s %s; what it printed there is not in this log", i.Name, detail)}
	_ = s.cfg.Logs.Append(i.ID, []logs.Line{line}) // The event says as much.
}

// signal wakes all that wait for it. The zero value is ready to use.
type signal struct {
	mu     sync.Mutex
	raised chan struct{}
}

// next returns a channel that the next raise closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	return s.raised
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}
