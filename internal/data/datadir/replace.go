package datadir

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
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
func (s *Service) Receive(ctx context.Context, r catalog.Resolved, files io.Reader, limits bundle.Limits) (Staged, error) {
	return s.stageFiles(ctx, r, func(dir string) (bool, error) { return bundle.UnpackData(files, dir, limits, KeepsOwners(r)) })
}

// Blank stages an empty directory, with a zero data version.
func (s *Service) Blank(ctx context.Context, r catalog.Resolved) (Staged, error) {
	return s.stageFiles(ctx, r, func(string) (bool, error) { return false, nil })
}

// KeepsOwners reports whether an instance's files have individual owners that the node can set: the instance is
// a container and the node is root. Otherwise all of the files belong to the instance's user.
func KeepsOwners(r catalog.Resolved) bool {
	return os.Geteuid() == 0 && r.Release.Manifest.IsContainer()
}

func (s *Service) stageFiles(ctx context.Context, r catalog.Resolved, fill func(dir string) (owned bool, _ error)) (st Staged, err error) {
	st.app = r.Name.App()
	if st.seed, st.Dir, err = s.cfg.Workspace.NewSeed(ctx, st.app); err != nil {
		return Staged{}, err
	}
	owned, err := fill(st.Dir)
	if err == nil && !owned && r.Release.Manifest.IsContainer() {
		err = s.cfg.Workspace.ReadyForContainer(r.Instance, st.seed)
	}
	if err != nil {
		s.Discard(st)
		return Staged{}, err
	}
	return st, nil
}

// Discard deletes staged data or, after a replacement, the old data that took its place.
func (s *Service) Discard(st Staged) {
	if st.seed != 0 {
		_ = s.cfg.Workspace.RemoveSeed(st.app, st.seed) // What remains is swept up later.
	}
}

// Stage assembles an instance's data as it was at a moment.
func (s *Service) Stage(ctx context.Context, r catalog.Resolved, m Moment) (Staged, error) {
	if m.Snapshot != 0 {
		repo, c, err := s.locate(ctx, r, m.Snapshot)
		if err != nil {
			return Staged{}, err
		}
		if c.Kind.IsWhole() {
			return s.stage(ctx, r, repo, snapshot.Point{Copy: &c})
		}
		m.At = c.At
	}
	if !s.usesBucket(r) {
		return Staged{}, fault.Conflict.Errorf("%s does not have data.replicate, so it has no history in time: name one of its snapshots", r.Name)
	}
	s.awaitSync(ctx, r.ID, m.At)
	repo, err := snapshot.Open(ctx, s.cfg.Bucket, r.ID)
	if err != nil {
		return Staged{}, err
	}
	point := repo.PointAt(m.At)
	if point.IsEmpty() && m.At.IsZero() {
		return Staged{}, s.errNoCopy(r)
	}
	if point.IsEmpty() {
		return Staged{}, fault.NotFound.Errorf("%s has nothing of %s from as early as %s; `torpor data ls %[2]s` lists what it has",
			s.cfg.Bucket, r.Name, m.At.Format(time.RFC3339))
	}
	return s.stage(ctx, r, repo, point)
}
