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
type adoptee struct {
	id        name.ID
	name      name.Instance
	instance  *catalog.Instance // nil if the instance has been removed
	tombstone catalog.Tombstone // zero unless the instance has been removed
	records   *journal.InstanceExport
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
	adoptees := adopteesOf(c, s)
	claims, claiming := errgroup.WithContext(ctx)
	claims.SetLimit(claimsAtOnce)
	for _, a := range adoptees {
		if a.replicates || a.records.Instance != "" {
			claims.Go(func() error { return r.claim(claiming, a) })
		}
	}
	if err := claims.Wait(); err != nil {
		return err
	}

	var entries []journal.Entry
	for _, a := range adoptees {
		_, absent := os.Lstat(files.DataDir(a.name, a.id))
		copyState := r.copyStateOf(a, absent == nil)
		if a.instance != nil {
			done.Instances++
			if absent != nil && (a.latest.IsEmpty() || !copyState.Parked) {
				done.noteWithoutData(a)
			} else if copyState.Parked && !a.latest.IsEmpty() {
				s.reconcile(c, a)
			}
		}
		entry := a.records.Entry(a.id)
		entry.CopyState = &copyState
		entries = append(entries, entry)
	}
	for app, appState := range s.rollouts {
		entries = append(entries, journal.Entry{AppRollout: &journal.AppRollout{App: app, AppRollout: appState}})
	}
	slices.Sort(done.WithoutData)
	return errors.Join(journal.Import(ctx, draft.Journal(), entries, s.settings), recordEpochs(ctx, c, adoptees))
}

func (done *Restored) noteWithoutData(a *adoptee) {
	if a.records.Contents != journal.NoFiles {
		done.WithoutData = append(done.WithoutData, a.name)
	}
}

func adopteesOf(c *catalog.Catalog, s *saved) (all []*adoptee) {
	add := func(a adoptee) {
		a.records = cmp.Or(s.instances[a.id], new(journal.InstanceExport))
		if a.instance == nil {
			a.replicates = a.records.Copied
		}
		all = append(all, &a)
	}
	for _, app := range c.Apps() {
		for _, i := range c.Instances(app) {
			r, ok := c.Resolve(i.Name)
			add(adoptee{id: i.ID, name: i.Name, instance: i, epoch: i.Epoch, replicates: ok && r.Release.Manifest.Data.Replicate})
		}
		for _, l := range c.Tombstones(app) {
			add(adoptee{id: l.ID, name: l.Instance, tombstone: l, epoch: l.Epoch})
		}
	}
	return all
}

// claim raises the epoch in an instance's head, which fences off the old node.
func (r Request) claim(ctx context.Context, a *adoptee) (err error) {
	for range maxRaces {
		var repo *snapshot.Repo
		repo, err = snapshot.Open(ctx, r.Bucket, a.id)
		// The instance's wake reports the damage, and the other instances must still be restored.
		if errors.Is(err, snapshot.ErrDamaged) {
			a.records.Parked = a.records.Parked || a.replicates
			return nil
		}
		if err != nil || !repo.Exists() {
			break
		}
		a.epoch = max(a.epoch, repo.Epoch()+1)
		a.latest = repo.PointAt(time.Time{})
		if err = repo.Claim(ctx, a.epoch); !errors.Is(err, snapshot.ErrSuperseded) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("take over the copy of %s: %w", a.name, err)
	}
	return nil
}

// copyStateOf returns an instance's copy state for the new journal. The
// journal does not store a state whose Instance is empty.
func (r Request) copyStateOf(a *adoptee, onDisk bool) journal.CopyState {
	copyState := journal.CopyState{ID: a.id, Epoch: a.epoch, IdleFrom: time.Now().UTC()}
	// A copy that should exist counts even if it is missing, so that the wake fails
	// instead of starting with no data.
	inBucket := a.records.Parked || a.replicates && (a.records.Copied || !a.latest.IsEmpty())
	if inBucket || a.records.Instance != "" || a.epoch != 0 {
		copyState.Instance = a.name
	}
	copyState.Parked = inBucket && !onDisk // The instance may have woken since the records said that it was parked.
	if copyState.Parked && !a.latest.IsEmpty() {
		copyState.Bucket = r.Bucket.String()
	}
	copyState.Dirty = onDisk && !copyState.Parked
	return copyState
}

// reconcile makes an instance's recorded data version safe for the bucket's data. The records and the
// data are uploaded separately, so either may reflect a migration that the other lacks.
func (s *saved) reconcile(c *catalog.Catalog, a *adoptee) {
	app, facts := a.name.App(), &a.records.Facts
	dataVersion := a.latest.DataVersion().Either(facts.DataVersion())
	if dataVersion == facts.DataVersion() {
		return
	}
	if c.Release(app, dataVersion.Good.Release) == nil {
		dataVersion.Good = rollout.Version{}
	}
	appState := s.rollouts[app]
	rollout.Decision{AppRollout: &appState, InstanceState: &facts.InstanceState}.Replace(dataVersion)
	s.rollouts[app] = appState
}

// recordEpochs puts the new epochs in the catalog, where a cluster looks for them if the node ever founds one.
func recordEpochs(ctx context.Context, c *catalog.Catalog, adoptees []*adoptee) error {
	following, stop := context.WithCancel(ctx)
	follower, updating := errgroup.WithContext(following)
	follower.Go(func() error { return c.Follow(following, func(catalog.Change) {}) })
	err := c.Update(updating, func(tx *catalog.Tx) error {
		for _, a := range adoptees {
			if a.instance != nil && a.instance.Epoch != a.epoch {
				raised := *a.instance
				raised.Epoch = a.epoch
				tx.PutInstance(&raised)
			} else if a.instance == nil && a.tombstone.Epoch != a.epoch {
				raised := a.tombstone
				raised.Epoch = a.epoch
				tx.PutTombstone(raised)
			}
		}
		return nil
	})
	stop()
	return errors.Join(err, follower.Wait())
}
