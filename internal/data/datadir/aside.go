package datadir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// maxAsides is how many copies of set-aside data the bucket keeps for an instance. Further ones stay on their nodes.
	maxAsides = 100
	// offerFor is how long after it was set aside that data is offered to an owner that does not answer.
	offerFor = 10 * time.Minute
)

// origin is what was known of a directory when it was set aside. It is stored as the directory's note.
type origin struct {
	State journal.CopyState `json:"state"`
	// TakenOver says that another node owns the instance now. Otherwise the bucket's data was the newer.
	TakenOver bool `json:"taken_over,omitzero"`
}

// setAside moves an instance's directory out of the way. It may have writes that exist nowhere else.
func (rs *Records) setAside(i *catalog.Instance, from origin) error {
	note, err := json.Marshal(from)
	if err == nil {
		err = rs.workspace.SetAside(i, from.State.Epoch, note)
	}
	wait.Notify(rs.setAsideMore)
	return err
}

// Offer is set-aside data that an instance's previous owner offers to its present owner.
type Offer struct {
	Instance name.Instance `json:"instance"`
	ID       name.ID       `json:"id"`
	Epoch    uint64        `json:"epoch"` // in which the data was written
	Snapshot name.ID       `json:"snapshot"`
}

// salvager deals with the directories that have been set aside. It deletes one that the bucket has
// already. Any other it uploads as a snapshot, and offers to the node that has taken the instance over.
type salvager struct {
	records   *Records
	repos     *repos
	scheduler *Scheduler
	workspace *workspace.Workspace
	offer     func(context.Context, Offer) (accepted bool, _ error)
	log       *slog.Logger
}

// run salvages every directory, now and whenever another is set aside, until ctx ends.
func (s *salvager) run(ctx context.Context) {
	for pause := time.Duration(0); ; {
		var again <-chan time.Time
		if err := s.salvageAll(ctx); err != nil && ctx.Err() == nil {
			if pause == 0 {
				s.log.Warn("data that was set aside is not in the bucket yet, and is being retried", "error", err)
			}
			pause = backoff.Next(pause, minRetry, maxRetry)
			again = time.After(pause)
		} else {
			pause = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-s.records.setAsideMore:
		case <-again:
		}
	}
}

func (s *salvager) salvageAll(ctx context.Context) error {
	all, err := s.workspace.Asides()
	var salvaging errgroup.Group // One directory's error must not stop the others.
	salvaging.SetLimit(maxSleeperTasks)
	for _, a := range all {
		salvaging.Go(func() error {
			if err := s.salvage(ctx, a); err != nil {
				return fmt.Errorf("%s: %w", a.Dir, err)
			}
			return nil
		})
	}
	return errors.Join(err, salvaging.Wait())
}

// salvage is safe to repeat after an error or a crash.
func (s *salvager) salvage(ctx context.Context, a workspace.Aside) error {
	r, exists := s.records.catalog.Catalog.Resolve(a.Instance)
	if !exists || r.ID != a.ID || ctx.Err() != nil {
		return context.Cause(ctx) // The directory stays until the removed instance's data is deleted.
	}
	var from origin
	_ = json.Unmarshal(a.Note, &from) // With no note, nothing is assumed about the directory.
	repo, err := snapshot.Open(ctx, s.repos.remote, a.ID)
	if err != nil {
		return err
	}
	if contentsOf(a.Dir) == journal.NoFiles || isInBucket(ctx, a.Dir, from, repo) {
		return s.workspace.DeleteAside(ctx, a)
	}
	c, err := s.upload(ctx, a, versionOf(repo.AsOf(from.State.Epoch)).Either(versionOf(repo)))
	if err != nil {
		return err
	}
	accepted, err := s.offerToOwner(ctx, r, from, repo, c.ID)
	isRefused := fault.KindOf(err) == fault.Forbidden // No node takes data from a worker.
	if err != nil && !isRefused && time.Since(a.At) < offerFor {
		return err
	}
	if !accepted {
		if err := s.announce(ctx, r, from, c.ID); err != nil {
			return err
		}
	}
	return s.workspace.DeleteAside(ctx, a)
}

func versionOf(repo *snapshot.Repo) rollout.DataVersion {
	if point := repo.PointAt(time.Time{}); !point.IsEmpty() {
		return point.DataVersion()
	}
	return rollout.DataVersion{}
}

// isInBucket reports whether a directory had not been used since its last copy, and the
// bucket either has that copy intact, or has so many from later owners that it has let that one expire.
func isInBucket(ctx context.Context, dir string, from origin, repo *snapshot.Repo) bool {
	c := from.State
	if !from.TakenOver || c.Dirty || c.Damaged || c.Entry == 0 {
		return false
	}
	if mayHaveChanged(dir, c.IdleFrom) { // A wake does not wait for the journal, so a crash may have kept it from setting Dirty.
		return false
	}
	if last, has := find(repo, isCopy(c.Entry)); has {
		return repo.Verify(ctx, last) == nil
	}
	return repo.MayHaveExpired(c.Epoch)
}

// mayHaveChanged reports whether anything in a directory has been modified since a time, or cannot be
// examined. The directory's own time does not count, because setting it aside can change that.
func mayHaveChanged(dir string, since time.Time) (changed bool) {
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		changed = changed || err == nil && path != dir && info.ModTime().After(since)
		return err
	})
	return changed || err != nil
}

// upload copies a directory to the bucket, unless an earlier try has, and reads the copy back.
func (s *salvager) upload(ctx context.Context, a workspace.Aside, dataVersion rollout.DataVersion) (snapshot.Copy, error) {
	h, unpin := s.scheduler.pin(catalog.Resolved{Instance: &catalog.Instance{Name: a.Instance, ID: a.ID}})
	defer unpin()
	if err := h.aside.lock(ctx); err != nil {
		return snapshot.Copy{}, err
	}
	defer h.aside.unlock()
	repo, err := snapshot.OpenAside(ctx, s.repos.remote, a.ID)
	if err != nil {
		return snapshot.Copy{}, err
	}
	c, has := find(repo, func(c snapshot.Copy) bool { return c.At.Equal(a.At) })
	if !has && len(repo.Copies()) >= maxAsides {
		return c, fmt.Errorf("the bucket has %d copies of data that was set aside, which is the limit: `torpor data rm %s` deletes one", maxAsides, a.Instance)
	}
	if !has {
		c, err = repo.Take(ctx, snapshot.CopyRequest{Dir: a.Dir, Kind: snapshot.Aside, At: a.At, DataVersion: dataVersion})
	}
	if err == nil {
		err = repo.Verify(ctx, c)
	}
	if errors.Is(err, snapshot.ErrDamaged) { // The next try begins again.
		err = errors.Join(err, repo.Drop(ctx, c.ID))
	}
	return c, err
}

// offerToOwner offers data to the node that has taken its instance over, if it can only be newer than what
// that node got. A durable instance's acknowledged writes are all in the bucket, but may be missing from the disk.
func (s *salvager) offerToOwner(ctx context.Context, r catalog.Resolved, from origin, repo *snapshot.Repo, id name.ID) (accepted bool, _ error) {
	then := repo.AsOf(from.State.Epoch)
	if !from.TakenOver || isDurable(r) || ageOf(from.State, then) == older {
		return false, nil
	}
	if outlived, err := hasOutlivedDisk(ctx, from.State, then); err != nil || outlived {
		return false, err
	}
	return s.offer(ctx, Offer{Instance: r.Name, ID: r.ID, Epoch: from.State.Epoch, Snapshot: id})
}

// announce records durably that a snapshot has data which the instance lacks.
func (s *salvager) announce(ctx context.Context, r catalog.Resolved, from origin, id name.ID) error {
	why := "the bucket had newer data than this node's disk"
	if from.TakenOver {
		why = "another node had taken it over"
	}
	lacks := "writes that the instance lacks"
	if isDurable(r) {
		lacks += ", but none that a durable response acknowledged"
	}
	detail := fmt.Sprintf("%s, so what it had here is kept as the snapshot %s, which may have %s; `torpor data pull` and `torpor data restore` take that snapshot", why, id, lacks)
	if err := s.records.journal.Append(journal.Entry{Events: []journal.Event{event(r.Instance, lifecycle.SetAside, detail)}}); err != nil {
		return err
	}
	return s.records.journal.Flush(ctx)
}
