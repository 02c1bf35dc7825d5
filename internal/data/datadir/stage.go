package datadir

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/data/walstreamv1"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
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

// Stager assembles data beside an instance's directory: from a snapshot, from the bucket's
// history, or from an uploaded archive. It never changes the directory itself.
type Stager struct {
	records   *Records
	repos     *repos
	workspace *workspace.Workspace
}

// Staged is data that has been assembled beside an instance's directory, ready
// to replace it. The receiver must call [Stager.Discard].
type Staged struct {
	Dir         string
	At          time.Time // the moment that the databases show
	FilesAt     time.Time // the moment that the other files show; zero if there are none
	DataVersion rollout.DataVersion

	app  name.App
	seed name.ID
}

// Seed returns the id of the workspace seed that contains the data.
func (st Staged) Seed() name.ID { return st.seed }

// Receive stages an archive, with its modes and times. A container's files also get the owners that a pull recorded.
func (s *Stager) Receive(ctx context.Context, r catalog.Resolved, files io.Reader, limits bundle.Limits) (Staged, error) {
	return s.stageFiles(ctx, r, func(dir string) (bool, error) { return bundle.UnpackData(files, dir, limits, KeepsOwners(r)) })
}

// Blank stages an empty directory, with a zero data version.
func (s *Stager) Blank(ctx context.Context, r catalog.Resolved) (Staged, error) {
	return s.stageFiles(ctx, r, func(string) (bool, error) { return false, nil })
}

// KeepsOwners reports whether an instance's files have individual owners that the node can set: the instance is
// a container and the node is root. Otherwise all of the files belong to the instance's user.
func KeepsOwners(r catalog.Resolved) bool {
	return os.Geteuid() == 0 && r.Release.Manifest.HasContainerData()
}

func (s *Stager) stageFiles(ctx context.Context, r catalog.Resolved, fill func(dir string) (owned bool, _ error)) (st Staged, err error) {
	st.app = r.Name.App()
	if st.seed, st.Dir, err = s.workspace.NewSeed(ctx, st.app); err != nil {
		return Staged{}, err
	}
	owned, err := fill(st.Dir)
	if err == nil && !owned && r.Release.Manifest.HasContainerData() {
		err = s.workspace.ReadyForContainer(r.Instance, st.seed)
	}
	if err != nil {
		s.Discard(st)
		return Staged{}, err
	}
	return st, nil
}

// Discard deletes staged data or, after a replacement, the old data that took its place.
func (s *Stager) Discard(st Staged) {
	if st.seed != 0 {
		_ = s.workspace.RemoveSeed(st.app, st.seed) // What remains is swept up later.
	}
}

// Stage assembles an instance's data as it was at a moment.
func (s *Stager) Stage(ctx context.Context, r catalog.Resolved, m Moment) (Staged, error) {
	if m.Snapshot != 0 {
		var staged Staged
		err := s.repos.read(ctx, r, m.Snapshot, func(repo *snapshot.Repo, c snapshot.Copy) (err error) {
			m.At = c.At
			if c.Kind.IsWhole() { // Any other copy only names a time in the bucket's history.
				staged, err = s.stage(ctx, r, repo, snapshot.Point{Copy: &c})
			}
			return err
		})
		if err != nil || staged.seed != 0 {
			return staged, err
		}
	}
	if !s.records.usesBucket(r) {
		return Staged{}, fault.Conflict.Errorf("%s does not have data.replicate, so it has no history in time: name one of its snapshots", r.Name)
	}
	s.records.awaitSync(ctx, r.ID, m.At)
	repo, err := snapshot.Open(ctx, s.repos.remote, r.ID)
	if err != nil {
		return Staged{}, err
	}
	point := repo.PointAt(m.At)
	if point.IsEmpty() && m.At.IsZero() {
		return Staged{}, s.records.errNoCopy(r)
	}
	if point.IsEmpty() {
		return Staged{}, fault.NotFound.Errorf("%s has nothing of %s from as early as %s; `torpor data ls %[2]s` lists what it has",
			s.repos.remote, r.Name, m.At.Format(time.RFC3339))
	}
	return s.stage(ctx, r, repo, point)
}

// stage restores a point of a repo into a new seed directory.
func (s *Stager) stage(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo, point snapshot.Point) (st Staged, err error) {
	st = Staged{app: r.Name.App(), DataVersion: point.DataVersion()}
	if st.seed, st.Dir, err = s.workspace.NewSeed(ctx, st.app); err != nil {
		return Staged{}, err
	}
	owners := os.Geteuid() == 0 && r.Release.Manifest.HasContainerData()
	st.At, err = repo.RestoreStreamed(ctx, point, st.Dir, owners)
	st.FilesAt = st.At
	if err == nil && st.At.IsZero() {
		err = s.stageCopy(ctx, r, repo, point, &st, owners)
	}
	if err != nil {
		s.Discard(st)
		return Staged{}, err
	}
	return st, nil
}

// stageCopy restores a point's copy, and over that the databases of any streams of format 1.
func (s *Stager) stageCopy(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo, point snapshot.Point, st *Staged, owners bool) (err error) {
	if point.Copy != nil {
		st.At, st.FilesAt = point.Copy.At, point.Copy.At
		err = repo.Restore(ctx, *point.Copy, st.Dir, owners)
	} else if r.Release.Manifest.HasContainerData() {
		err = s.workspace.ReadyForContainer(r.Instance, st.seed)
	}
	restored := make(map[string]bool)
	var shows time.Time // according to the newest stream that has any data
	for _, each := range point.Streams {
		if err == nil && !each.Deltas {
			var latest time.Time
			from := walstreamv1.Place{Bucket: s.repos.remote, Prefix: repo.StreamPrefix(each), ChunkPrefix: repo.ChunkPrefix()}
			latest, err = walstreamv1.Restore(ctx, from, point.At, st.Dir, restored)
			shows = cmp.Or(shows, latest)
		}
	}
	st.At = cmp.Or(shows, st.At)
	if err == nil && st.At.IsZero() { // A stream is listed in the head before it has sent its first delta.
		return s.errBeforeFirstCopy(r)
	}
	return err
}

func (s *Stager) errBeforeFirstCopy(r catalog.Resolved) error {
	advice := fmt.Sprintf("the node still has its data, and `torpor status %s` shows how far the copy has come", r.Name)
	if contentsOf(s.records.dir(r.Instance)) == journal.NoFiles {
		advice = fmt.Sprintf("`torpor data push %s DIR` gives it other data, and `torpor data reset %[1]s` starts it afresh", r.Name)
	}
	return fault.NotFound.Errorf("the first copy of %s had not reached %s by then: %s", r.Name, s.repos.remote, advice)
}

// StageAll stages every part. Unless it fails, the caller must call [Stager.DiscardAll].
func (s *Stager) StageAll(ctx context.Context, parts []Part) (err error) {
	for n := range parts {
		part := &parts[n]
		if part.blank {
			part.Staged, err = s.Blank(ctx, part.Resolved)
		} else {
			part.Staged, err = s.Stage(ctx, part.Resolved, part.Moment)
		}
		if err != nil {
			s.DiscardAll(parts)
			return err
		}
	}
	return nil
}

// DiscardAll deletes what the parts have staged, or have replaced.
func (s *Stager) DiscardAll(parts []Part) {
	for _, part := range parts {
		s.Discard(part.Staged)
	}
}
