package data

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/backup"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/rollout"
	"github.com/torpor-host/torpor/internal/stream"
)

const (
	// followPoll is how soon a stream that has ended is begun again, and a new imprint recorded.
	followPoll = time.Second
	// A stream gets so long to send what is left, or if somebody waits for it only the shorter time.
	finishPatience = 30 * time.Second
	finishHaste    = time.Second
)

// follower keeps the bucket's copy of a running instance current.
type follower struct {
	*Service
	k       *keeper
	stream  backup.Stream // the latest
	written bool          // whether a session has written to that
	session *stream.Session
	synced  bool               // whether that has been seen to have every database
	kill    context.CancelFunc // its agent
	imprint rollout.Imprint    // the last that the bucket was told
	latest  rollout.Imprint    // the node's
	since   time.Time          // when that was first seen
	copyAt  time.Time
}

// follow streams an instance's databases, and copies its other files at intervals, until ctx ends.
func (s *Service) follow(ctx, hurried context.Context, k *keeper) {
	f, r := &follower{Service: s, k: k}, s.resolvedOf(k)
	defer f.finish(hurried)
	if copied := s.Custody(r.ID).CopiedAt; !copied.IsZero() {
		f.copyAt = time.Now().Add(r.Release.Manifest.Data.CopyEvery.Std())
	}
	for ctx.Err() == nil {
		wait := followPoll
		if err := f.step(ctx, s.resolvedOf(k)); err != nil && ctx.Err() == nil {
			wait = min(s.fail(r.Instance, err), 5*followPoll)
		} else {
			wait = min(wait, time.Until(f.copyAt))
			s.alarm(r.Instance) // A stream tries again by itself.
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
}

func (f *follower) step(ctx context.Context, r catalog.Resolved) error {
	if err := f.reap(); err != nil {
		return err
	}
	if now := f.cfg.Standing(r.ID).Prospect(); now != f.latest || f.since.IsZero() {
		f.latest, f.since = now, time.Now()
	}
	if f.session == nil {
		if err := f.beginStream(ctx, r); err != nil {
			return err
		}
	}
	if err := f.noteFirstSync(ctx, r); err != nil {
		return err
	}
	imprint := f.latest
	if f.session.Status().SyncedAt.Before(f.since) { // The bucket may not have what a migration wrote.
		imprint = f.imprint.Either(f.latest)
	}
	if time.Now().Before(f.copyAt) && imprint == f.imprint {
		return nil
	}
	began := time.Now()
	err := f.withRemote(ctx, f.k, r, func(repo *backup.Repo) error {
		_, err := repo.Take(ctx, backup.Order{Dir: f.dir(r.Instance), Kind: backup.Interval, Imprint: imprint})
		if err == nil {
			f.sweep(ctx, r, repo)
		}
		return err
	})
	if err == nil {
		f.imprint, f.copyAt = imprint, time.Now().Add(r.Release.Manifest.Data.CopyEvery.Std())
		f.note(r.Instance, func(rec *record) { rec.CopiedAt = began.UTC(); rec.mend() })
	}
	return err
}

// beginStream uses the last stream again if that is empty, so that an agent which cannot start adds none.
func (f *follower) beginStream(ctx context.Context, r catalog.Resolved) error {
	var place stream.Place
	var shared map[string]bool
	imprint := f.latest
	err := f.withRemote(ctx, f.k, r, func(repo *backup.Repo) (err error) {
		if before := repo.PointAt(time.Time{}); !before.IsEmpty() {
			imprint = before.Imprint().Either(imprint)
		}
		listed := slices.ContainsFunc(repo.Streams(), func(s backup.Stream) bool { return s.ID == f.stream.ID })
		if !listed || f.written || f.stream.Imprint != imprint {
			if f.stream, err = repo.AddStream(ctx, imprint); err != nil {
				return err
			}
			f.written = false
		}
		place = f.placeOf(repo, f.stream)
		shared, err = repo.BaseChunks(ctx, f.stream)
		return err
	})
	if err != nil {
		return err
	}
	life, kill := context.WithCancel(context.WithoutCancel(ctx)) // It has work to finish after the instance has stopped.
	f.session, f.kill, f.imprint, f.synced = f.cfg.Agents.Start(life, r, place, shared), kill, imprint, false
	f.mu.Lock()
	defer f.mu.Unlock()
	f.k.session = f.session
	return nil
}

// noteFirstSync ends the trouble of earlier sessions, and the need for their streams.
func (f *follower) noteFirstSync(ctx context.Context, r catalog.Resolved) error {
	if f.synced || f.session.Status().SyncedAt.IsZero() {
		return nil
	}
	err := f.withRemote(ctx, f.k, r, func(repo *backup.Repo) error { return repo.Supersede(ctx, f.stream) })
	if f.synced = err == nil; f.synced {
		f.note(r.Instance, (*record).mend)
	}
	return err
}

// reap returns why the stream has ended by itself, if it has.
func (f *follower) reap() error {
	if f.session == nil {
		return nil
	}
	select {
	case <-f.session.Done():
		return f.drop().Err
	default:
		return nil
	}
}

func (f *follower) finish(hurried context.Context) {
	if f.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), finishPatience)
	defer cancel()
	if len(f.session.Status().Databases) == 0 { // It would begin by sending all of each, as the next copy does.
		f.kill()
	}
	defer context.AfterFunc(hurried, func() { time.AfterFunc(finishHaste, cancel) })()
	_ = f.session.Finish(ctx) // The next copy or stream has what this one lacks.
	f.drop()
}

// drop forgets a session that has ended, but for how far it came.
func (f *follower) drop() stream.Status {
	status := f.session.Status()
	f.kill()
	f.mu.Lock()
	defer f.mu.Unlock()
	if rec := f.records[f.k.id]; rec != nil && status.SyncedAt.After(rec.safeAt) {
		rec.safeAt = status.SyncedAt
	}
	f.session, f.k.session, f.written = nil, nil, status.Wrote
	return status
}
