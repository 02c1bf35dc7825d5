// Package ownership moves instances between the nodes of a cluster, and takes them over from nodes
// that are lost. At any time, only one node's responses and bucket writes count for an instance.
//
// The catalog names each instance's owner, with an epoch that rises at every change of
// owner. An instance travels in two parts: its data through the bucket, and a transfer
// record of its state and timers through etcd (record.go).
//
//   - In a move (move.go), the old owner stops the instance, writes both parts, and only then changes the
//     catalog.
//   - In a failover (failover.go), another node changes the catalog once the
//     owner's lease has lapsed. The new owner gets whatever was last written, which
//     has every acknowledged write of a durable instance, and all but the last seconds of any other (lag.go).
//
// Either way, the new owner first claims both parts in its epoch, so that no
// earlier owner can write them again (arrive.go).
//
// In a failover the old owner may still be running, and cannot be told. So an instance with failover is fenced
// (fence.go): its owner passes on no response from it unless the owner's lease is valid, and stops it soon
// after the lease lapses. Only instances whose transfer records say that they are fenced are taken over.
package ownership

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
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
	// Token returns an instance's token, with which its transfer record is signed. If it is nil, no record is.
	Token func(name.Instance, name.ID) string
	// Node returns the parts of the node that are built on this service, and so after it.
	// The service does not call it before they exist.
	Node func() Node
}

// Cluster is the part of [membership.Cluster] that knows the nodes and their leases.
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

// Data carries an instance's data between nodes. See [datadir.Transfers].
type Data interface {
	CopyState(name.ID) journal.CopyState
	Status(name.ID) datadir.Status
	Dirty() []name.Instance
	IsOnNode(*catalog.Instance) bool
	SendAhead(context.Context, catalog.Resolved) error
	Send(context.Context, catalog.Resolved) error
	Bind(ctx context.Context, i *catalog.Instance, to name.ID) error
	Depart(context.Context, *catalog.Instance) error
	Claim(context.Context, catalog.Resolved) (_ rollout.DataVersion, found bool, _ error)
	Arrive(ctx context.Context, r catalog.Resolved, inBucket bool) error
	Fetch(context.Context, catalog.Resolved) error
}

// Journal is the part of [journal.Journal] that records which instances the node owns.
type Journal interface {
	CopyStates(context.Context, func(journal.CopyState)) error
	Append(journal.Entry) error
	Flush(context.Context) error
}

// Logs is where apps' output is kept.
type Logs interface {
	Append(instance name.ID, lines []logs.Line) error
}

// Node has the parts of a node that call the service, and so are built after it.
type Node struct {
	Supervisor *supervisor.Supervisor
	Timers     *timers.Service
	// Apply tells the parts that run instances about a change to the instances that the node owns.
	Apply func(catalog.Change)
}

// Service does one node's part in moves and failovers.
type Service struct {
	cfg     Config
	owned   catalog.Part
	moves   *queue // instances that may have to arrive or leave
	records *queue // instances whose transfer records may be out of date

	applying sync.Mutex  // orders the calls of Node.Apply
	changes  wait.Signal // notified after any change that a waiting request may be waiting for
	waiters  recordWaiters
	writing  wait.Locks  // held from describing an instance until its transfer record is written
	packed   sync.Map    // the ids of instances whose state a move has captured, until the move ends
	opening  sync.Map    // the ids of instances that have arrived, until they are announced and woken
	disarmed sync.Map    // the names of instances whose transfer records are not fenced because of their lag
	inDoubt  sync.Map    // the ids of instances whose transfer record was last written with an unknown outcome
	leaving  atomic.Bool // the node is shutting down, and copies no more data
}

// New returns a service. Call [Service.Recover] before it runs.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, owned: catalog.Part{Catalog: cfg.Catalog, Has: cfg.OwnedInstances.Has}}
	s.moves, s.records = newQueue(s.converge), newQueue(s.keepRecord)
	s.waiters.waiting = make(map[name.ID][]func(error))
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
	return s.cfg.Journal.CopyStates(ctx, func(c journal.CopyState) {
		if r, ok := s.owned.Resolve(c.Instance); !ok || r.ID != c.ID {
			s.moves.add(c.ID, c.Instance)
		}
	})
}

// consider queues an instance if the catalog gives it to this node and it has not arrived.
func (s *Service) consider(i *catalog.Instance) {
	if i.Node == s.cfg.Cluster.Self() && !s.cfg.OwnedInstances.Has(i) {
		s.moves.add(i.ID, i.Name)
	}
}

// Run carries out moves and failovers, and keeps transfer records current, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var all sync.WaitGroup
	all.Go(func() { s.moves.run(ctx) })
	all.Go(func() { s.records.run(ctx) })
	all.Go(func() { s.watchLeases(ctx) })
	all.Go(func() { s.watchLag(ctx) })
	all.Go(func() { s.reviewAfterLateWrites(ctx) })
	all.Wait()
	s.waiters.close()
}

// Changed passes a change to the catalog on to the rest of the node. An instance
// that has moved away is passed on as if it had been removed.
func (s *Service) Changed(change catalog.Change) {
	s.applying.Lock()
	for _, i := range change.Moved {
		if r, ok := s.owned.Resolve(i.Name); !ok || r.ID != i.ID {
			change.Removed = append(change.Removed, i.ID)
		}
	}
	s.cfg.Node().Apply(change)
	s.applying.Unlock()

	for _, i := range change.Moved {
		if i.Node == s.cfg.Cluster.Self() || s.cfg.Data.CopyState(i.ID).ID != 0 {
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
	s.changes.Notify()
}

// setEpoch records the epoch in which the node owns an instance, or noEpoch if it no
// longer does. It calls first, and then tells the rest of the node.
func (s *Service) setEpoch(i *catalog.Instance, epoch uint64, first func()) {
	s.applying.Lock()
	defer s.applying.Unlock()
	s.cfg.OwnedInstances.epochs.Store(i.ID, epoch)
	change := catalog.Change{Instances: []name.Instance{i.Name}}
	first()
	if epoch == noEpoch {
		change.Removed = []name.ID{i.ID}
	}
	s.cfg.Node().Apply(change)
	s.changes.Notify()
}

// Owns reports whether the node may run an instance.
func (s *Service) Owns(i *catalog.Instance) bool { return s.cfg.OwnedInstances.Has(i) }

// AwaitMoveEnd waits until an instance is no longer moving: this node owns it, the catalog names another
// node, or it does not exist. If ctx ends first, the error says what is delaying the move.
func (s *Service) AwaitMoveEnd(ctx context.Context, n name.Instance) error {
	for {
		notified := s.changes.Next()
		r, ok := s.cfg.Catalog.Resolve(n)
		if !ok || r.Node != s.cfg.Cluster.Self() || s.Owns(r.Instance) && !s.isOpening(r.ID) {
			return nil
		}
		select {
		case <-notified:
		case <-ctx.Done():
			return errInTransit(n, s.moves.trouble(r.ID))
		}
	}
}

func (s *Service) isOpening(id name.ID) bool {
	_, opening := s.opening.Load(id)
	return opening
}

// WhileOwned returns a context that is cancelled when the catalog gives the instance to another node.
func (s *Service) WhileOwned(ctx context.Context, i *catalog.Instance) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil {
			notified := s.changes.Next()
			if r, ok := s.cfg.Catalog.Resolve(i.Name); ok && r.ID == i.ID && r.Node != i.Node {
				cancel(s.Check(r.Instance))
			}
			select {
			case <-notified:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// InTransit returns the instances that the catalog gives to this node, but that are arriving or leaving.
func (s *Service) InTransit() (all []catalog.Resolved) {
	for _, n := range s.moves.names() {
		if r, ok := s.cfg.Catalog.Resolve(n); ok && r.Node == s.cfg.Cluster.Self() && !s.Owns(r.Instance) {
			all = append(all, r)
		}
	}
	return all
}

// Check returns nil if the node owns an instance, and otherwise an error for the user.
func (s *Service) Check(i *catalog.Instance) error {
	if i.Node != s.cfg.Cluster.Self() {
		return fault.Unavailable.Errorf("%s has moved to node %s: run this again", i.Name, s.cfg.Cluster.NameOf(i.Node))
	}
	if !s.Owns(i) {
		return errInTransit(i.Name, s.moves.trouble(i.ID))
	}
	return nil
}

// Flush waits until every transfer record is up to date or has failed to be written, or until ctx ends.
func (s *Service) Flush(ctx context.Context) {
	for ctx.Err() == nil && s.records.isBusy() {
		time.Sleep(flushPoll)
	}
}

func errInTransit(n name.Instance, trouble error) error {
	if trouble != nil {
		return fault.Unavailable.Errorf("%s is moving between two nodes, and is delayed by an error: %w", n, trouble)
	}
	return fault.Unavailable.Errorf("%s is moving between two nodes: try again in a moment", n)
}

func (s *Service) announce(i *catalog.Instance, cause lifecycle.Cause, detail string) {
	now := time.Now().UTC()
	_ = s.cfg.Journal.Append(journal.Entry{ // The journal reports its own errors.
		Events: []journal.Event{{At: now, Instance: i.Name, Kind: lifecycle.Moved, Cause: cause, Detail: detail}},
	})
	line := logs.Line{At: now, Source: logs.Node, Text: fmt.Sprintf("%s %s; what it printed there is not in this log", i.Name, detail)}
	_ = s.cfg.Logs.Append(i.ID, []logs.Line{line}) // If this fails, the event still says the same.
}
