package datadir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	// followPoll is how soon an ended stream is restarted, and a new data version recorded.
	followPoll = time.Second
	// headCheck is how often a stream task makes sure that the head still lists its stream.
	headCheck = time.Minute
	// sweepPause is the least time between two sweeps while a stream runs, because
	// each sweep lists all of the instance's objects.
	sweepPause = time.Hour
	// A stream has finishTimeout to send its last changes, or only
	// hurriedFinishTimeout once a caller is waiting for the directory.
	finishTimeout        = 30 * time.Second
	hurriedFinishTimeout = time.Second
)

// streamer replicates running instances. For each, it adds a stream to the bucket's head and
// keeps a [walstream.Session] writing to that stream.
type streamer struct {
	records         *Records
	repos           *repos
	agents          *walstream.Agents
	instanceRollout func(name.ID) rollout.InstanceState
	lockData        func(context.Context, catalog.Resolved) (Lock, error)
	log             *slog.Logger
}

// streamTask is the state of one instance's streaming task. It begins a new
// stream whenever the previous stream ends.
type streamTask struct {
	*streamer
	h *handle

	// These fields describe the latest stream. session is nil once that stream has ended.
	writer  *snapshot.Log
	session *walstream.Session
	kill    context.CancelFunc
	synced  bool // the stream has sent all of the data at least once
	afresh  bool // the stream trusts nothing that the bucket had

	dataVersion rollout.DataVersion // the last version recorded in the bucket
	latest      rollout.DataVersion // the version on the node
	since       time.Time           // when latest was first seen

	checkedAt, sweptAt time.Time
}

// follow streams an instance's data until ctx ends. It then sends the last
// changes, but only briefly once hurried ends.
func (s *streamer) follow(ctx, hurried context.Context, h *handle) {
	f, r := &streamTask{streamer: s, h: h}, s.records.resolvedOf(h)
	defer f.finish(hurried)
	for ctx.Err() == nil {
		wait := followPoll
		if err := f.step(ctx, s.records.resolvedOf(h)); err != nil && ctx.Err() == nil {
			wait = min(s.records.fail(r.Instance, err), 5*followPoll)
		} else {
			s.records.reportError(r.Instance) // A session retries by itself, so its errors only need reporting.
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
}

// step runs once a poll. It begins a stream if none is running, and keeps the head and the record current.
func (f *streamTask) step(ctx context.Context, r catalog.Resolved) error {
	if err := f.reap(); err != nil {
		return err
	}
	if now := f.instanceRollout(r.ID).PendingDataVersion(); now != f.latest || f.since.IsZero() {
		f.latest, f.since = now, time.Now()
	}
	if f.session != nil && f.records.CopyState(r.ID).Damaged && (f.synced || !f.afresh) {
		f.abandon(r)
	}
	if f.session == nil {
		if err := f.beginStream(ctx, r); err != nil {
			return err
		}
	}
	for _, do := range []func(context.Context, catalog.Resolved) error{f.noteFirstSync, f.markDataVersion, f.checkHead} {
		if err := do(ctx, r); err != nil {
			return err
		}
	}
	if f.synced {
		f.records.note(r.Instance, (*record).clearFailures) // An error of the session itself may remain, and has been reported.
	}
	return nil
}

// beginStream adds a stream to the bucket's head, and starts the session that writes it.
func (f *streamTask) beginStream(ctx context.Context, r catalog.Resolved) error {
	var start snapshot.Start
	dataVersion := f.latest
	f.afresh = f.records.CopyState(r.ID).Damaged
	err := f.repos.withRemote(ctx, f.h, r, func(repo *snapshot.Repo) (err error) {
		if before := repo.PointAt(time.Time{}); !before.IsEmpty() {
			dataVersion = before.DataVersion().Either(dataVersion)
		}
		f.writer, start, err = repo.BeginStream(ctx, dataVersion, f.afresh)
		return err
	})
	if err != nil {
		return err
	}
	// The session outlives ctx, to send the last changes after the instance stops.
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	f.session = f.agents.Start(life, func() catalog.Resolved { return f.records.resolvedOf(f.h) }, f.writer, start)
	f.kill = kill
	f.dataVersion = dataVersion
	f.synced = false
	f.checkedAt = time.Now()
	f.records.mu.Lock()
	defer f.records.mu.Unlock()
	f.h.session, f.h.asCopied = f.session, 0
	f.h.isNewLaunch = true
	f.records.changed.Notify()
	return nil
}

// noteFirstSync records that the bucket has a whole copy, once the stream has
// sent one, and lets earlier streams expire.
func (f *streamTask) noteFirstSync(ctx context.Context, r catalog.Resolved) error {
	syncedAt := f.session.Status().SyncedAt
	if f.synced || syncedAt.IsZero() {
		return nil
	}
	f.records.note(r.Instance, func(rec *record) { rec.CopiedAt, rec.Damaged = syncedAt.UTC(), rec.Damaged && !f.afresh })
	err := f.repos.withClaimed(ctx, f.h, r, func(repo *snapshot.Repo) error { return repo.Supersede(ctx, f.writer.Stream()) })
	f.synced = err == nil
	return err
}

// markDataVersion records the data version in the bucket, if the version has changed.
func (f *streamTask) markDataVersion(ctx context.Context, r catalog.Resolved) error {
	dataVersion := f.latest
	if f.session.Status().SyncedAt.Before(f.since) { // The bucket may not have what a migration wrote.
		dataVersion = f.dataVersion.Either(f.latest)
	}
	if dataVersion == f.dataVersion {
		return nil
	}
	err := f.withStream(ctx, r, func(repo *snapshot.Repo) error { return repo.Mark(ctx, f.writer.Stream().ID, dataVersion) })
	if err == nil {
		f.dataVersion = dataVersion
	}
	return err
}

// checkHead verifies that the head still lists the stream, since the stream's writes
// succeed either way. It also sweeps the bucket when a sweep is due.
func (f *streamTask) checkHead(ctx context.Context, r catalog.Resolved) error {
	if time.Since(f.checkedAt) < headCheck {
		return nil
	}
	needsSweep := f.writer.HasGarbage()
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
	waiting, cancel := context.WithTimeout(ctx, 5*followPoll) // A stream that is behind should catch up first.
	defer cancel()
	if !f.session.PrepareSweep(waiting) {
		return nil
	}
	f.sweptAt = time.Now()
	err = f.repos.withClaimed(ctx, f.h, r, func(repo *snapshot.Repo) error { return repo.SweepBeside(ctx, f.writer) })
	if err != nil && ctx.Err() == nil {
		f.log.Warn("old copies were not deleted", "instance", r.Name, "error", err)
	}
	return nil
}

// withStream is withClaimed for a repo that must list the task's stream. If the stream is
// no longer listed, or the node is fenced off, withStream ends the session.
func (f *streamTask) withStream(ctx context.Context, r catalog.Resolved, use func(*snapshot.Repo) error) error {
	isListed := true
	err := f.repos.withClaimed(ctx, f.h, r, func(repo *snapshot.Repo) error {
		isListed = slices.ContainsFunc(repo.Streams(), func(s snapshot.Stream) bool { return s.ID == f.writer.Stream().ID })
		if !isListed {
			return fmt.Errorf("%s no longer lists the instance's stream, so a new stream is started", f.repos.remote)
		}
		return use(repo)
	})
	if !isListed || errors.Is(err, snapshot.ErrSuperseded) {
		f.abandon(r)
	}
	return err
}

// abandon kills a session whose stream can no longer be relied on.
func (f *streamTask) abandon(r catalog.Resolved) {
	f.kill()
	<-f.session.Done()
	f.drop()
	f.records.note(r.Instance, func(rec *record) { rec.safeAt = time.Time{} })
}

// reap returns the session's error if the session has ended by itself.
func (f *streamTask) reap() error {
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

// finish gives the session a limited time to send its last changes, and ends it.
func (f *streamTask) finish(hurried context.Context) {
	if f.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), finishTimeout)
	defer cancel()
	if f.session.Status().SyncedAt.IsZero() { // Finishing would read the whole directory, which the next copy or stream reads anyway.
		f.kill()
	}
	defer context.AfterFunc(hurried, func() { time.AfterFunc(hurriedFinishTimeout, cancel) })()
	_ = f.session.Finish(ctx) // The next copy or stream sends whatever this stream missed.
	f.drop()
}

// drop forgets a session that has ended, and records how far it had synced.
func (f *streamTask) drop() walstream.Status {
	status := f.session.Status()
	f.kill()
	f.records.mu.Lock()
	defer f.records.mu.Unlock()
	if rec := f.records.byID[f.h.id]; rec != nil && status.SyncedAt.After(rec.safeAt) {
		rec.safeAt = status.SyncedAt
	}
	f.session, f.h.session = nil, nil
	f.records.changed.Notify()
	return status
}

// streamAndWatch is the background task of a running, replicated instance.
func (s *streamer) streamAndWatch(ctx, hurried context.Context, h *handle) {
	var watching sync.WaitGroup
	defer watching.Wait()
	following, stop := context.WithCancel(context.Background())
	defer stop()
	watching.Go(func() { s.watch(following, hurried, h) })
	s.follow(ctx, hurried, h)
}

// watch periodically records in the journal that an instance is still streaming, until
// ctx ends. If the instance woke while the bucket was down, and its data turns out to
// be older than the bucket's, watch restarts the instance.
func (s *streamer) watch(ctx, hurried context.Context, h *handle) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		switch r := s.records.resolvedOf(h); s.records.knownAge(r) {
		case unchecked:
		case older:
			if locked, err := s.lockData(hurried, r); err == nil { // Otherwise the next tick tries again.
				locked.Unlock() // The wake that follows restores the bucket's data.
				return
			}
		case same, newer:
			if time.Since(s.records.CopyState(r.ID).StreamingAt).Abs() >= streamingNote {
				s.records.note(r.Instance, func(rec *record) { rec.StreamingAt = time.Now().UTC() })
			}
		}
	}
}
