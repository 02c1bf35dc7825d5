package datadir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	// followPoll is how soon a stream that has ended is begun again, and a new imprint recorded.
	followPoll = time.Second
	// headCheck is how often a follower makes sure that the head still lists its stream.
	headCheck = time.Minute
	// sweepPause is the least time between two sweeps while a stream runs, as it waits for each.
	sweepPause = time.Hour
	// A stream gets so long to send what is left, or if somebody waits for it only the shorter time.
	finishPatience = 30 * time.Second
	finishHaste    = time.Second
)

// follower keeps the bucket's copy of a running instance current.
type follower struct {
	*Service
	k *keeper

	// These are of the latest stream. Its session is nil once it has ended.
	log     *snapshot.Log
	session *walstream.Session
	kill    context.CancelFunc
	synced  bool // whether it has been seen to have all of the data
	afresh  bool // whether it believes nothing that the bucket had

	dataVersion rollout.DataVersion // the last that the bucket was told
	latest      rollout.DataVersion // the node's
	since       time.Time           // when that was first seen

	checkedAt, sweptAt time.Time
}

// follow streams an instance's data until ctx ends.
func (s *Service) follow(ctx, hurried context.Context, k *keeper) {
	f, r := &follower{Service: s, k: k}, s.resolvedOf(k)
	defer f.finish(hurried)
	for ctx.Err() == nil {
		wait := followPoll
		if err := f.step(ctx, s.resolvedOf(k)); err != nil && ctx.Err() == nil {
			wait = min(s.fail(r.Instance, err), 5*followPoll)
		} else {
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
	if now := f.cfg.InstanceRollout(r.ID).PendingDataVersion(); now != f.latest || f.since.IsZero() {
		f.latest, f.since = now, time.Now()
	}
	if f.session != nil && f.ReplicaState(r.ID).Damaged && (f.synced || !f.afresh) {
		f.abandon(r)
	}
	if f.session == nil {
		if err := f.beginStream(ctx, r); err != nil {
			return err
		}
	}
	for _, do := range []func(context.Context, catalog.Resolved) error{f.noteFirstSync, f.markImprint, f.checkHead} {
		if err := do(ctx, r); err != nil {
			return err
		}
	}
	if f.synced {
		f.note(r.Instance, (*record).clearFailures) // The stream may still have trouble of its own, which has been reported.
	}
	return nil
}

func (f *follower) beginStream(ctx context.Context, r catalog.Resolved) error {
	var start snapshot.Start
	dataVersion := f.latest
	f.afresh = f.ReplicaState(r.ID).Damaged
	err := f.withRemote(ctx, f.k, r, func(repo *snapshot.Repo) (err error) {
		if before := repo.PointAt(time.Time{}); !before.IsEmpty() {
			dataVersion = before.DataVersion().Either(dataVersion)
		}
		f.log, start, err = repo.BeginStream(ctx, dataVersion, f.afresh)
		return err
	})
	if err != nil {
		return err
	}
	life, kill := context.WithCancel(context.WithoutCancel(ctx)) // It has work to finish after the instance has stopped.
	f.session = f.cfg.Agents.Start(life, func() catalog.Resolved { return f.resolvedOf(f.k) }, f.log, start)
	f.kill = kill
	f.dataVersion = dataVersion
	f.synced = false
	f.checkedAt = time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.k.session = f.session
	return nil
}

// noteFirstSync records that the bucket has a copy, and ends the need for earlier streams.
func (f *follower) noteFirstSync(ctx context.Context, r catalog.Resolved) error {
	syncedAt := f.session.Status().SyncedAt
	if f.synced || syncedAt.IsZero() {
		return nil
	}
	f.note(r.Instance, func(rec *record) { rec.CopiedAt, rec.Damaged = syncedAt.UTC(), rec.Damaged && !f.afresh })
	err := f.withClaimed(ctx, f.k, r, func(repo *snapshot.Repo) error { return repo.Supersede(ctx, f.log.Stream()) })
	f.synced = err == nil
	return err
}

// markImprint tells the bucket what has run on the data, if that has changed.
func (f *follower) markImprint(ctx context.Context, r catalog.Resolved) error {
	dataVersion := f.latest
	if f.session.Status().SyncedAt.Before(f.since) { // The bucket may not have what a migration wrote.
		dataVersion = f.dataVersion.Either(f.latest)
	}
	if dataVersion == f.dataVersion {
		return nil
	}
	err := f.withStream(ctx, r, func(repo *snapshot.Repo) error { return repo.Mark(ctx, f.log.Stream().ID, dataVersion) })
	if err == nil {
		f.dataVersion = dataVersion
	}
	return err
}

// checkHead finds out whether the stream still counts, which its own writes do not show, and frees room in the bucket.
func (f *follower) checkHead(ctx context.Context, r catalog.Resolved) error {
	if time.Since(f.checkedAt) < headCheck {
		return nil
	}
	needsSweep := f.log.HasGarbage()
	err := f.withStream(ctx, r, func(repo *snapshot.Repo) error {
		needsSweep = needsSweep || repo.NeedsSweep()
		return nil
	})
	if err != nil {
		return err
	}
	f.checkedAt = time.Now()
	if !needsSweep || time.Since(f.sweptAt) < sweepPause {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, 5*followPoll) // A stream that is behind has better things to do.
	defer cancel()
	f.session.Sweep(waiting, func() {
		f.sweptAt = time.Now()
		err := f.withClaimed(ctx, f.k, r, func(repo *snapshot.Repo) error { return repo.SweepNow(ctx) })
		if err != nil && ctx.Err() == nil {
			f.cfg.Log.Warn("old copies were not deleted", "instance", r.Name, "error", err)
		}
	})
	return nil
}

// withStream is withClaimed for a repo that lists the follower's stream. If that no longer counts, it ends the session.
func (f *follower) withStream(ctx context.Context, r catalog.Resolved, use func(*snapshot.Repo) error) error {
	isListed := true
	err := f.withClaimed(ctx, f.k, r, func(repo *snapshot.Repo) error {
		isListed = slices.ContainsFunc(repo.Streams(), func(s snapshot.Stream) bool { return s.ID == f.log.Stream().ID })
		if !isListed {
			return fmt.Errorf("%s has lost the instance's stream, so another is begun", f.cfg.Bucket)
		}
		return use(repo)
	})
	if !isListed || errors.Is(err, snapshot.ErrFenced) {
		f.abandon(r)
	}
	return err
}

// abandon ends a session whose stream is of no use.
func (f *follower) abandon(r catalog.Resolved) {
	f.kill()
	<-f.session.Done()
	f.drop()
	f.note(r.Instance, func(rec *record) { rec.safeAt = time.Time{} })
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
	if f.session.Status().SyncedAt.IsZero() { // It would begin by reading all that the next copy or stream reads.
		f.kill()
	}
	defer context.AfterFunc(hurried, func() { time.AfterFunc(finishHaste, cancel) })()
	_ = f.session.Finish(ctx) // The next copy or stream has what this one lacks.
	f.drop()
}

// drop forgets a session that has ended, but for how far it came.
func (f *follower) drop() walstream.Status {
	status := f.session.Status()
	f.kill()
	f.mu.Lock()
	defer f.mu.Unlock()
	if rec := f.records[f.k.id]; rec != nil && status.SyncedAt.After(rec.safeAt) {
		rec.safeAt = status.SyncedAt
	}
	f.session, f.k.session = nil, nil
	return status
}
