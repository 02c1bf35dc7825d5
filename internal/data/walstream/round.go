package walstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// A round first tries to capture a moment while the app runs. It tries minTries
	// times, and then goes on for up to tryingTime or maxTries.
	minTries   = 3
	maxTries   = 8
	tryingTime = 100 * time.Millisecond

	// maxPause bounds a pause of the app. Some servers kill a worker that has been silent for 30 s.
	maxPause = 10 * time.Second
	// After a pause, the app runs undisturbed for restPerPause times as long. After a
	// pause of more than longPause, it runs for data.copy_every.
	restPerPause = 20
	longPause    = time.Second
	// maxPauseRest is the longest wait between rounds while the app may not be
	// paused, in case the app has gone quiet.
	maxPauseRest = 15 * time.Second

	// behindFor is how long something may be left out of the rounds before the status says why.
	behindFor = 10 * time.Second
)

// round captures the directory's next consistent state, if it can, and writes it to the
// bucket as a delta. It returns an error only if the session cannot go on.
func (l *loop) round(ctx context.Context) error {
	defer time.AfterFunc(longRound, func() {
		l.session.note(func(s *Status) { s.Err = cmp.Or(s.Err, errLongRound) })
	}).Stop()
	t := l.tracker
	if t.draft == nil {
		t.draft = l.log.NewDraft(ctx, l.retry)
	}
	c := &l.session.cover
	c.sending.Store(l.session.watch.Version())
	t.isAwaited, t.onlyNamed = c.isAwaited(), 0
	isSampled := !c.isAwaited() || time.Since(l.sampledAt) >= l.interval() // Rounds that are waited for can follow each other closely.
	if isSampled {
		l.sampledAt = time.Now()
		t.sample()
	}
	tries := maxTries
	if l.neededPause {
		tries = 1
	}
	m := t.capture(ctx, tries)
	l.neededPause = m.needsPause()
	if l.neededPause && (c.isAwaited() || !time.Now().Before(l.pauseFrom)) {
		m = l.capturePaused(ctx, m)
	}
	missedMapped := l.findMapped(isSampled)
	if err := cmp.Or(context.Cause(ctx), t.draft.Err()); err != nil {
		return err
	}
	if err := t.whyNoCommit(c.isAwaited()); err != nil {
		m.leftOut = err
	} else if m.unstable == "" {
		if err := t.commit(ctx); err != nil {
			return err
		}
		wait.Notify(l.committed)
	}
	l.report(m)
	c.end(l.behind == nil && !missedMapped)
	return nil
}

// capturePaused captures while the app is frozen. If the app cannot be paused,
// capturePaused returns the earlier result with the reason.
func (l *loop) capturePaused(ctx context.Context, before moment) moment {
	t := l.tracker
	r := l.current()
	began := time.Now()
	thaw, err := l.agents.Pause(r.ID)
	if err != nil {
		before.pauseErr = err
		return before
	}
	var took time.Duration
	resume := sync.OnceFunc(func() {
		thaw()
		took = time.Since(began)
	})
	defer resume()
	defer time.AfterFunc(maxPause, resume).Stop()
	t.draft.Suspend(resume) // The app must not wait for the bucket.
	if !t.complete {        // Without notices, only a file's age shows that it has stopped changing.
		time.Sleep(snapshot.StampAge)
	}
	// Every capture checks its own consistency, so the result is right even if the app resumes early.
	m := t.capture(ctx, maxTries)
	resume()
	t.draft.Resume()

	rest := restPerPause * took
	if took > longPause {
		rest = r.Release.Manifest.Data.CopyEvery.Std()
	}
	l.pauseFrom = time.Now().Add(rest)
	return m
}

// report updates the session's status with the outcome of a round.
func (l *loop) report(m moment) {
	behind := m.leftOut
	if m.unstable != "" {
		behind = fmt.Errorf("%s: %w", m.unstable, errUnstable)
	}
	if l.behind == nil {
		l.behindSince = time.Now()
	}
	l.behind = behind
	isTransient := errors.Is(behind, errUnstable) || errors.Is(behind, errUnfinished)
	err := behind
	switch {
	case isTransient && time.Since(l.behindSince) < behindFor:
		err = nil
	case m.pauseErr != nil:
		err = fmt.Errorf("%w, and the app cannot be paused: %w", behind, m.pauseErr)
	case m.needsPause() && time.Now().Before(l.pauseFrom):
		err = fmt.Errorf("%w, and the app is next paused for a copy at %s", behind, l.pauseFrom.UTC().Format(time.RFC3339))
	}
	databases := l.tracker.listDatabases()
	l.session.note(func(s *Status) {
		s.Databases, s.Err = databases, err
		if behind == nil {
			s.SyncedAt = m.since
		}
	})
}

// moment is the outcome of a capture.
type moment struct {
	since time.Time // the tracker has every write from before this time, except in files that are left out
	// unstable is a file that changed during every try. Unless it is empty, the
	// tracker's state is not consistent.
	unstable string
	// leftOut is why some file stays at the state that the bucket already has.
	leftOut  error
	pauseErr error // why the app could not be paused
}

// needsPause reports whether a pause of the app would help.
func (m moment) needsPause() bool { return m.unstable != "" || errors.Is(m.leftOut, errUnstable) }

// capture brings the tracker up to a single moment of the directory.
//
// It reads the plain files that have changed, then the databases, and then checks the plain files again. If the
// second check finds only additions, every file that the databases can refer to is as it was when they were
// read.
func (t *tracker) capture(ctx context.Context, tries int) (m moment) {
	m.since = time.Now()
	t.collect(ctx)
	began := time.Now()
	for try := 1; ctx.Err() == nil; try++ {
		t.readDatabases(ctx)
		next := time.Now()
		m.unstable = t.collect(ctx)
		m.leftOut = t.whyLeftOut()
		if !m.needsPause() || try == tries || try >= minTries && time.Since(began) > tryingTime {
			break
		}
		m.since = next
	}
	return m
}
