package datadir

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// MaxStall is how long a response waits for a bucket that accepts nothing.
const MaxStall = 10 * time.Second

// maxFingerprinted bounds the entries of a directory that is examined at a wake, and for each early response.
const maxFingerprinted = 2000

var (
	errReplaced = errors.New("its data has been replaced meanwhile")
	errGone     = errors.New("its data has left this node")
	errClosed   = errors.New("the node is shutting down")
	errStalled  = fmt.Errorf("nothing has reached the bucket for %s", human.Duration(MaxStall))
)

// Barrier tells when all that a launch has written so far is in the bucket, so that what the launch has
// sent may leave the node. It covers the instance if that is durable, and every dependency that is durable
// itself, or that replicates and is needed by a durable instance.
type Barrier struct {
	scheduler *Scheduler
	launch    catalog.Resolved
	since     time.Time // when the launch got its data
}

// Barrier returns the barrier of a launch that is using its data, or nil if the launch needs none.
func (l *Launches) Barrier(r catalog.Resolved) *Barrier {
	if !isDurable(r) && len(r.Release.Manifest.Needs) == 0 && !r.Release.Manifest.IsService() {
		return nil
	}
	return &Barrier{scheduler: l.scheduler, launch: r, since: time.Now()}
}

func isDurable(r catalog.Resolved) bool { return r.Release.Manifest.Data.IsDurable() }

// covered returns the instances whose writes the barrier waits for.
func (b *Barrier) covered() []*catalog.Instance {
	var all []*catalog.Instance
	if isDurable(b.launch) {
		all = append(all, b.launch.Instance)
	}
	visited := make(map[visit]bool)
	if project, exists := b.scheduler.records.catalog.ProjectOf(b.launch); exists && project.ID != b.launch.ID {
		all = b.add(all, project, isDurable(b.launch), visited) // A service can write through any other.
	}
	return b.addDependencies(all, b.launch, isDurable(b.launch), visited)
}

// visit is a step in the search for dependencies. Each is taken once, even if two releases need each other's apps.
type visit struct {
	instance  name.ID
	isDurable bool // a durable instance needs it
}

func (b *Barrier) addDependencies(all []*catalog.Instance, r catalog.Resolved, durable bool, visited map[visit]bool) []*catalog.Instance {
	for _, need := range r.Release.Manifest.Needs {
		if needed, exists := b.scheduler.records.catalog.Resolve(need.For(r.Name)); exists {
			all = b.add(all, needed, durable, visited)
		}
	}
	return all
}

func (b *Barrier) add(all []*catalog.Instance, needed catalog.Resolved, durable bool, visited map[visit]bool) []*catalog.Instance {
	if visited[visit{needed.ID, durable}] {
		return all
	}
	visited[visit{needed.ID, durable}] = true
	needed = b.scheduler.records.asRunning(needed)
	isListed := slices.ContainsFunc(all, func(i *catalog.Instance) bool { return i.ID == needed.ID })
	if !isListed && (isDurable(needed) || durable && replicates(needed)) {
		all = append(all, needed.Instance)
	}
	return b.addDependencies(all, needed, durable || isDurable(needed), visited)
}

// asRunning returns an instance with the release that it runs, if it is running.
func (rs *Records) asRunning(installed catalog.Resolved) catalog.Resolved {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if h := rs.handles[installed.ID]; h != nil && h.isInUse() {
		return h.r
	}
	return installed
}

// IsClear reports whether the bucket is known to have every write, which takes no waiting.
func (b *Barrier) IsClear() bool {
	for _, i := range b.covered() {
		c := b.scheduler.coverageOf(i.ID)
		if c.session == nil || c.isNewLaunch || c.replacedAt.After(b.sinceFor(i)) || !c.session.IsSynced() {
			return false
		}
	}
	return true
}

// sinceFor returns the time after which a replacement of an instance's data has discarded writes that the barrier
// is to cover. A dependency's data can be restored while the launch runs on, which must not fail every later response.
func (b *Barrier) sinceFor(i *catalog.Instance) time.Time {
	if i.ID == b.launch.ID {
		return b.since
	}
	return time.Now()
}

// Await returns nil once the bucket has every write that was made before the call. Unless patient is set,
// it gives up when nothing has reached the bucket for [MaxStall].
func (b *Barrier) Await(ctx context.Context, patient bool) error {
	all := b.covered()
	return wait.ForEach(ctx, max(len(all), 1), all, func(ctx context.Context, i *catalog.Instance) error {
		if err := b.scheduler.AwaitDurable(ctx, Wait{Instance: i.ID, Since: b.sinceFor(i), Patient: patient}); err != nil {
			return fmt.Errorf("the writes of %s are not in the bucket: %w", i.Name, err)
		}
		return nil
	})
}

// Wait is what a [Barrier] asks about one instance.
type Wait struct {
	Instance name.ID   `json:"instance"`
	Since    time.Time `json:"since"` // if the data is replaced after this time, the wait fails
	Patient  bool      `json:"patient"`
}

// coverage is what can take an instance's writes to the bucket, at one moment.
type coverage struct {
	exists, closed bool
	successor      func(context.Context, Wait) error // nil unless the scheduler has handed over
	replacedAt     time.Time
	session        *walstream.Session // nil if there is none
	isNewLaunch    bool               // no wait has prepared for the latest launch
	isCopied       bool               // nothing has run since the last whole copy
	// asCopied is the fingerprint that the directory had when it was last known to be copied, or zero.
	asCopied walstream.Fingerprint
	instance *catalog.Instance
}

func (s *Scheduler) coverageOf(id name.ID) coverage {
	s.records.mu.Lock()
	defer s.records.mu.Unlock()
	c, rec := coverage{closed: s.closed}, s.records.byID[id]
	if s.closed {
		c.successor = s.successor
	}
	if rec == nil {
		return c
	}
	c.exists, c.replacedAt = true, rec.replacedAt
	c.isCopied = s.records.isCurrent(rec)
	if h := s.records.handles[id]; h != nil && !s.closed {
		c.session, c.isNewLaunch = h.session, h.isNewLaunch
		c.asCopied, c.instance = h.asCopied, h.r.Instance
	}
	return c
}

// AwaitDurable carries out one wait. The writes reach the bucket in a stream while the instance runs, or else in the
// copy that follows its last launch. Once the scheduler has handed over, the wait goes on in the successor.
func (s *Scheduler) AwaitDurable(ctx context.Context, w Wait) error {
	began := time.Now()
	for {
		changed := s.records.changed.Next()
		c := s.coverageOf(w.Instance)
		switch {
		case !c.exists:
			return errGone
		case c.replacedAt.After(w.Since):
			return errReplaced
		case c.successor != nil:
			return c.successor(ctx, w)
		case c.isCopied:
			return nil
		case c.closed:
			return errClosed
		case c.session == nil && c.asCopied != 0 && c.asCopied == walstream.FingerprintOf(s.records.dir(c.instance), maxFingerprinted):
			return nil // So a wake that only reads needs no bucket.
		}
		left := time.Duration(math.MaxInt64)
		if !w.Patient {
			left = MaxStall - time.Since(c.progressSince(began))
		}
		if left <= 0 {
			return errors.Join(errStalled, s.records.Status(w.Instance).Err)
		}
		if done, err := s.awaitChange(ctx, w.Instance, c, changed, left); done || err != nil {
			return err
		}
	}
}

func (c coverage) progressSince(began time.Time) time.Time {
	if c.session != nil && c.session.ProgressAt().After(began) {
		return c.session.ProgressAt()
	}
	return began
}

// awaitChange waits, for a limited time, until the session has synced or the coverage may have changed.
func (s *Scheduler) awaitChange(ctx context.Context, id name.ID, c coverage, changed <-chan struct{}, limit time.Duration) (synced bool, _ error) {
	brief, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if c.session != nil {
		if c.isNewLaunch {
			if err := s.prepareForLaunch(ctx, id, c.session); err != nil {
				return false, err
			}
		}
		if c.session.AwaitSync(brief) == nil {
			return true, nil
		}
	}
	select {
	case <-changed:
	case <-brief.Done():
	}
	return false, context.Cause(ctx)
}

// prepareForLaunch comes before the first acknowledgement of a launch's writes.
func (s *Scheduler) prepareForLaunch(ctx context.Context, id name.ID, session *walstream.Session) error {
	if err := s.records.noteUnsynced(ctx, id); err != nil {
		return err
	}
	session.LookForMappings() // An app usually maps its files as it starts.
	s.records.mu.Lock()
	defer s.records.mu.Unlock()
	if h := s.records.handles[id]; h != nil && h.session == session {
		h.isNewLaunch = false
	}
	return nil
}

// HandOverTo names the function that carries out waits after [Scheduler.Detach]. Call it before Detach.
func (s *Scheduler) HandOverTo(successor func(context.Context, Wait) error) {
	s.records.mu.Lock()
	defer s.records.mu.Unlock()
	s.successor = successor
}
