package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/backup"
	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/rollout"
	"github.com/torpor-host/torpor/internal/stream"
)

// Moment names a state of an instance's data: by a snapshot, or else by a time.
type Moment struct {
	Snapshot name.ID   `json:"snapshot,omitzero"`
	At       time.Time `json:"at,omitzero"`
}

// ParseSnapshot validates a snapshot's id.
func ParseSnapshot(text string) (name.ID, error) {
	id, err := name.ParseID(text)
	if err != nil || id == 0 {
		return 0, fault.Invalid.Errorf("%q is not a snapshot's id; `torpor data ls` lists them", text)
	}
	return id, nil
}

// Staged is data that has been put together beside an instance's own. Whoever has it must call [Service.Discard].
type Staged struct {
	Dir     string
	At      time.Time // what its databases show
	FilesAt time.Time // what its other files do; zero if it has none
	Imprint rollout.Imprint

	app  name.App
	seed name.ID
}

// Seed returns the seed that holds it.
func (st Staged) Seed() name.ID { return st.seed }

// Receive stages a bundle.
func (s *Service) Receive(ctx context.Context, r catalog.Resolved, files io.Reader, limits bundle.Limits) (st Staged, err error) {
	st.app = r.Name.App()
	if st.seed, err = s.cfg.Workspace.AddSeed(ctx, st.app, files, limits); err == nil && r.Release.Manifest.IsContainer() {
		if err = s.cfg.Workspace.ReadyForContainer(r.Instance, st.seed); err != nil {
			s.Discard(st)
		}
	}
	return st, err
}

// Discard deletes staged data, or what it has replaced.
func (s *Service) Discard(st Staged) {
	if st.seed != 0 {
		_ = s.cfg.Workspace.RemoveSeed(st.app, st.seed) // What remains is swept up later.
	}
}

// Stage puts together an instance's data as it was at a moment.
func (s *Service) Stage(ctx context.Context, r catalog.Resolved, m Moment) (Staged, error) {
	if m.Snapshot != 0 {
		repo, c, err := s.locate(ctx, r, m.Snapshot)
		if err != nil {
			return Staged{}, err
		} else if c.Kind.IsWhole() {
			return s.stage(ctx, r, repo, backup.Point{Copy: &c})
		}
		m.At = c.At
	}
	if !s.usesBucket(r) {
		return Staged{}, fault.Conflict.Errorf("%s does not have data.replicate, so it has no history in time: name one of its snapshots", r.Name)
	}
	s.awaitSync(ctx, r.ID, m.At)
	repo, err := backup.Open(ctx, s.cfg.Bucket, r.ID)
	if err != nil {
		return Staged{}, err
	}
	point := repo.PointAt(m.At)
	if point.IsEmpty() && m.At.IsZero() {
		return Staged{}, s.errNoCopy(r)
	} else if point.IsEmpty() {
		return Staged{}, fault.NotFound.Errorf("%s has nothing of %s from as early as %s; `torpor data ls %[2]s` lists what it has",
			s.cfg.Bucket, r.Name, m.At.Format(time.RFC3339))
	}
	return s.stage(ctx, r, repo, point)
}

// awaitSync gives a stream a moment to reach a time that has just passed.
func (s *Service) awaitSync(ctx context.Context, id name.ID, at time.Time) {
	const patience, poll = 5 * time.Second, 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for s.AwaitCopy(ctx, id); ctx.Err() == nil; time.Sleep(poll) {
		if status := s.Status(id); !status.Streaming || !status.SafeAt.Before(at) {
			return
		}
	}
}

func (s *Service) stage(ctx context.Context, r catalog.Resolved, repo *backup.Repo, point backup.Point) (st Staged, err error) {
	st = Staged{app: r.Name.App(), Imprint: point.Imprint()}
	if st.seed, st.Dir, err = s.cfg.Workspace.NewSeed(ctx, st.app); err != nil {
		return Staged{}, err
	}
	if point.Copy != nil {
		st.At, st.FilesAt = point.Copy.At, point.Copy.At
		err = repo.Restore(ctx, *point.Copy, st.Dir, os.Geteuid() == 0 && r.Release.Manifest.IsContainer())
	} else if st.At = point.Streams[0].At; r.Release.Manifest.IsContainer() {
		err = s.cfg.Workspace.ReadyForContainer(r.Instance, st.seed)
	}
	restored := make(map[string]bool)
	var shows time.Time // by the newest stream that has anything
	for _, each := range point.Streams {
		if err == nil {
			var latest time.Time
			latest, err = stream.Restore(ctx, s.placeOf(repo, each), point.At, st.Dir, restored)
			shows = cmp.Or(shows, latest)
		}
	}
	if err != nil {
		s.Discard(st)
		return Staged{}, err
	}
	st.At = cmp.Or(shows, st.At)
	return st, nil
}

// Replace puts staged data in place of an instance's, of which it keeps and returns
// a snapshot, unless the node had none. Nothing of the instance may be running.
// around must call its argument, which makes the change in one step.
func (s *Service) Replace(ctx context.Context, r catalog.Resolved, st Staged, around func(swap func() error) error) (kept name.ID, _ error) {
	k, leave, err := s.enter(ctx, r)
	if err != nil {
		return 0, err
	}
	defer leave()
	if !s.Custody(r.ID).Parked && s.IsOnNode(r.Instance) {
		c, err := s.snapshot(ctx, k, r, backup.Replaced)
		if kept = c.ID; err != nil {
			return 0, fmt.Errorf("keep the data that would be replaced: %w; nothing was changed", err)
		}
	}
	if err := around(func() error { return s.swap(ctx, k, r, st) }); err != nil {
		return kept, err
	}
	if !st.At.IsZero() { // What is pushed is from no time in the data's past.
		s.markUndone(ctx, k, r, st.Imprint.Newest())
	}
	if replicates(r) {
		s.copyBriefly(ctx, k, r)
	}
	return kept, nil
}

func (s *Service) swap(ctx context.Context, k *keeper, r catalog.Resolved, st Staged) error {
	if err := s.cfg.Workspace.ReplaceData(ctx, r, st.seed); err != nil || !s.usesBucket(r) {
		return err
	}
	s.change(k, func() { k.owed = true })
	wasParked := s.Custody(r.ID).Parked
	err := s.commit(ctx, r.Instance, func(rec *record) {
		rec.Parked, rec.Dirty, rec.IdleFrom, rec.safeAt = false, true, time.Now().UTC(), time.Time{}
	})
	if !wasParked {
		return nil // The journal goes on trying, and the change has been made.
	} else if err != nil {
		s.note(r.Instance, func(rec *record) { rec.Parked = true })
	}
	return err
}

// Undo restores the snapshot from before an attempt, of which nothing may be running.
func (s *Service) Undo(ctx context.Context, r catalog.Resolved, attempt name.ID) error {
	h, err := s.History(ctx, r)
	at := slices.IndexFunc(h.Copies, func(c Copy) bool { return c.Attempt == attempt })
	if err != nil || at < 0 {
		return cmp.Or(err, h.Unread, errors.New("no snapshot was taken"))
	}
	st, err := s.Stage(ctx, r, Moment{Snapshot: h.Copies[at].ID})
	if err != nil {
		return err
	}
	defer s.Discard(st)
	k, leave, err := s.enter(ctx, r)
	if err != nil {
		return err
	}
	defer leave()
	if _, err := s.snapshot(ctx, k, r, backup.Replaced); err != nil { // It holds nothing but what the failed release did.
		s.cfg.Log.Warn("what a failed release left of the data is not kept", "instance", r.Name, "error", err)
	}
	if err := s.swap(ctx, k, r, st); err != nil {
		return err
	}
	s.markUndone(ctx, k, r, st.Imprint.Newest())
	return nil
}

// markUndone keeps rollbacks from the snapshots of the swaps that a restore has gone
// back over. It comes after the restore, so that one which is cut short can be repeated.
func (s *Service) markUndone(ctx context.Context, k *keeper, r catalog.Resolved, back name.Release) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefCopy)
	defer cancel()
	mark := func(repo *backup.Repo) error { return repo.MarkUndone(ctx, back) }
	err := s.withLocal(ctx, k, mark)
	if s.usesBucket(r) {
		err = errors.Join(err, s.withRemote(ctx, k, r, mark))
	}
	if err != nil {
		s.cfg.Log.Warn("a later rollback may take a snapshot from before this restore", "instance", r.Name, "error", err)
	}
}
