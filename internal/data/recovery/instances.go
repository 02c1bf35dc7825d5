package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// claimsAtOnce is how many instances' heads a restore reads and writes at a time.
const claimsAtOnce = 32

// adoptee is an instance that the restored node takes over, or the data that a removed instance has left.
type holder struct {
	id       name.ID
	name     name.Instance
	instance *catalog.Instance // nil if the instance has been removed
	leftover catalog.Tombstone // zero unless the instance has been removed
	records  *journal.InstanceExport
	// replicates says that the bucket's copy is meant to be the instance's latest data.
	replicates bool

	// claim sets these fields.
	epoch  uint64
	latest snapshot.Point
}

// adoptInstances takes over every instance's copy in the bucket, and writes a
// journal that tells the new node to fetch the data.
func (r Request) adoptInstances(ctx context.Context, draft statedir.Draft, c *catalog.Catalog, s *saved, done *Restored) error {
	files, err := workspace.Open(workspace.Config{Dir: r.State.Apps()})
	if err != nil {
		return err
	}
	holders := holdersOf(c, s)
	claims, claiming := errgroup.WithContext(ctx)
	claims.SetLimit(claimsAtOnce)
	for _, h := range holders {
		if h.replicates || h.records.Instance != "" {
			claims.Go(func() error { return r.claim(claiming, h) })
		}
	}
	if err := claims.Wait(); err != nil {
		return err
	}

	var entries []journal.Entry
	for _, h := range holders {
		_, absent := os.Lstat(files.DataDir(h.name, h.id))
		replicaState := r.custodyOf(h, absent == nil)
		if h.instance != nil {
			done.Instances++
			if absent != nil && (h.latest.IsEmpty() || !replicaState.Parked) {
				done.noteWithoutData(h)
			} else if replicaState.Parked && !h.latest.IsEmpty() {
				s.reconcile(c, h)
			}
		}
		entry := h.records.Entry(h.id)
		entry.ReplicaState = &replicaState
		entries = append(entries, entry)
	}
	for app, book := range s.books {
		entries = append(entries, journal.Entry{AppRollout: &journal.AppRollout{App: app, AppRollout: book}})
	}
	slices.Sort(done.WithoutData)
	return errors.Join(journal.Import(ctx, draft.Journal(), entries, s.settings), recordEpochs(ctx, c, holders))
}

func (done *Restored) noteWithoutData(h *holder) {
	if h.records.Contents != journal.NoFiles {
		done.WithoutData = append(done.WithoutData, h.name)
	}
}

func holdersOf(c *catalog.Catalog, s *saved) (all []*holder) {
	add := func(h holder) {
		h.records = cmp.Or(s.instances[h.id], new(journal.InstanceExport))
		if h.instance == nil {
			h.replicates = h.records.Copied
		}
		all = append(all, &h)
	}
	for _, app := range c.Apps() {
		for _, i := range c.Instances(app) {
			r, ok := c.Resolve(i.Name)
			add(holder{id: i.ID, name: i.Name, instance: i, epoch: i.Epoch, replicates: ok && r.Release.Manifest.Data.Replicate})
		}
		for _, l := range c.Tombstones(app) {
			add(holder{id: l.ID, name: l.Instance, leftover: l, epoch: l.Epoch})
		}
	}
	return all
}

// claim raises the epoch in an instance's head, which fences off the old node.
func (r Request) claim(ctx context.Context, h *holder) (err error) {
	for range maxRaces {
		var repo *snapshot.Repo
		repo, err = snapshot.Open(ctx, r.Bucket, h.id)
		// The instance's wake reports the damage, and the other instances must still be restored.
		if errors.Is(err, snapshot.ErrDamaged) {
			h.records.Parked = h.records.Parked || h.replicates
			return nil
		}
		if err != nil || !repo.Exists() {
			break
		}
		h.epoch = max(h.epoch, repo.Epoch()+1)
		h.latest = repo.PointAt(time.Time{})
		if err = repo.Claim(ctx, h.epoch); !errors.Is(err, snapshot.ErrFenced) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("take over the copy of %s: %w", h.name, err)
	}
	return nil
}

// replicaStateOf returns an instance's replica state for the new journal. The
// journal does not store a state whose Instance is empty.
func (r Request) custodyOf(h *holder, onDisk bool) journal.ReplicaState {
	replicaState := journal.ReplicaState{ID: h.id, Epoch: h.epoch, IdleFrom: time.Now().UTC()}
	// A copy that should exist counts even if it is missing, so that the wake fails
	// instead of starting with no data.
	inBucket := h.records.Parked || h.replicates && (h.records.Copied || !h.latest.IsEmpty())
	if inBucket || h.records.Instance != "" || h.epoch != 0 {
		replicaState.Instance = h.name
	}
	replicaState.Parked = inBucket && !onDisk // The instance may have woken since the records said that it was parked.
	if replicaState.Parked && !h.latest.IsEmpty() {
		replicaState.Bucket = r.Bucket.String()
	}
	replicaState.Dirty = onDisk && !replicaState.Parked
	return replicaState
}

// reconcile makes an instance's recorded data version safe for the bucket's data. The records and the
// data are uploaded separately, so either may reflect a migration that the other lacks.
func (s *saved) reconcile(c *catalog.Catalog, h *holder) {
	app, facts := h.name.App(), &h.records.Facts
	dataVersion := h.latest.DataVersion().Either(facts.DataVersion())
	if dataVersion == facts.DataVersion() {
		return
	}
	if c.Release(app, dataVersion.Good.Release) == nil {
		dataVersion.Good = rollout.Version{}
	}
	book := s.books[app]
	rollout.Decision{AppRollout: &book, InstanceState: &facts.InstanceState}.Replace(dataVersion)
	s.books[app] = book
}

// recordEpochs puts the new epochs in the catalog, where a cluster looks for them if the node ever founds one.
func recordEpochs(ctx context.Context, c *catalog.Catalog, holders []*holder) error {
	following, stop := context.WithCancel(ctx)
	follower, updating := errgroup.WithContext(following)
	follower.Go(func() error { return c.Follow(following, func(catalog.Change) {}) })
	err := c.Update(updating, func(tx *catalog.Tx) error {
		for _, h := range holders {
			if h.instance != nil && h.instance.Epoch != h.epoch {
				raised := *h.instance
				raised.Epoch = h.epoch
				tx.PutInstance(&raised)
			} else if h.instance == nil && h.leftover.Epoch != h.epoch {
				raised := h.leftover
				raised.Epoch = h.epoch
				tx.PutTombstone(raised)
			}
		}
		return nil
	})
	stop()
	return errors.Join(err, follower.Wait())
}
