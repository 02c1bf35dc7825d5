package datadir

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/data/walstreamv1"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// awaitSync waits briefly for an instance's stream to sync up to a time that has just passed.
func (s *Service) awaitSync(ctx context.Context, id name.ID, at time.Time) {
	const timeout, poll = 5 * time.Second, 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.AwaitCopy(ctx, id)
	for asked := false; ctx.Err() == nil; time.Sleep(poll) {
		session, expected := s.sessionOf(id)
		if !expected || !s.Status(id).SafeAt.Before(at) {
			return
		}
		if !asked && session != nil {
			session.SyncSoon()
			asked = true
		}
	}
}

// sessionOf returns an instance's streaming session, or nil. Just after a wake
// a session is expected but does not exist yet.
func (s *Service) sessionOf(id name.ID) (_ *walstream.Session, expected bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.handles[id]
	if h == nil {
		return nil, false
	}
	return h.session, h.session != nil || h.needsStream()
}

// stage restores a point of a repo into a new seed directory.
func (s *Service) stage(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo, point snapshot.Point) (st Staged, err error) {
	st = Staged{app: r.Name.App(), DataVersion: point.DataVersion()}
	if st.seed, st.Dir, err = s.cfg.Workspace.NewSeed(ctx, st.app); err != nil {
		return Staged{}, err
	}
	owners := os.Geteuid() == 0 && r.Release.Manifest.IsContainer()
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
func (s *Service) stageCopy(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo, point snapshot.Point, st *Staged, owners bool) (err error) {
	if point.Copy != nil {
		st.At, st.FilesAt = point.Copy.At, point.Copy.At
		err = repo.Restore(ctx, *point.Copy, st.Dir, owners)
	} else if r.Release.Manifest.IsContainer() {
		err = s.cfg.Workspace.ReadyForContainer(r.Instance, st.seed)
	}
	restored := make(map[string]bool)
	var shows time.Time // according to the newest stream that has any data
	for _, each := range point.Streams {
		if err == nil && !each.Deltas {
			var latest time.Time
			from := walstreamv1.Place{Bucket: s.cfg.Bucket, Prefix: repo.StreamPrefix(each), ChunkPrefix: repo.ChunkPrefix()}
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

func (s *Service) errBeforeFirstCopy(r catalog.Resolved) error {
	advice := fmt.Sprintf("the node still has its data, and `torpor status %s` shows how far the copy has come", r.Name)
	if contentsOf(s.dir(r.Instance)) == journal.NoFiles {
		advice = fmt.Sprintf("`torpor data push %s DIR` gives it other data, and `torpor data reset %[1]s` starts it afresh", r.Name)
	}
	return fault.NotFound.Errorf("the first copy of %s had not reached %s by then: %s", r.Name, s.cfg.Bucket, advice)
}
