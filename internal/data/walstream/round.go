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
	// A round tries to find a moment while the app runs: at least minTries times, and then for tryingTime, up to maxTries.
	minTries   = 3
	maxTries   = 8
	tryingTime = 100 * time.Millisecond

	// maxPause bounds a pause of the app. Some servers kill a worker that has been silent for 30 s.
	maxPause = 10 * time.Second
	// After a pause the app runs for restPerPause times as long, or after a long one for data.copy_every.
	restPerPause = 20
	longPause    = time.Second
	// maxPauseRest is how soon a round looks whether the app has gone quiet, while it may not be paused.
	maxPauseRest = 15 * time.Second

	// behindFor is how long something may be left out of the rounds before the status says why.
	behindFor = 10 * time.Second
)

// round gives the bucket the directory's next state, if it can find one. It returns an error only if the session cannot go on.
func (p *pump) round(ctx context.Context) error {
	defer time.AfterFunc(longRound, func() {
		p.session.note(func(s *Status) { s.Err = cmp.Or(s.Err, errLongRound) })
	}).Stop()
	t := p.tracker
	if t.draft == nil {
		t.draft = p.log.NewDraft(ctx, p.retry)
	}
	t.sample()
	tries := maxTries
	if p.neededPause {
		tries = 1
	}
	m := t.capture(ctx, tries)
	p.neededPause = m.needsPause()
	if p.neededPause && !time.Now().Before(p.pauseFrom) {
		m = p.capturePaused(ctx, m)
	}
	if err := cmp.Or(context.Cause(ctx), t.draft.Err()); err != nil {
		return err
	}
	if err := t.whyNoCommit(); err != nil {
		m.leftOut = err
	} else if m.moving == "" {
		if err := t.commit(ctx); err != nil {
			return err
		}
		wait.Notify(p.committed)
	}
	p.report(m)
	return nil
}

// capturePaused reads what is left while the app cannot write. If that cannot be paused, it returns what was found before.
func (p *pump) capturePaused(ctx context.Context, before moment) moment {
	t := p.tracker
	r := p.current()
	began := time.Now()
	thaw, err := p.agents.Pause(r.ID)
	if err != nil {
		before.unpaused = err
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
	if !t.complete {        // Only its age then shows that a file has stopped changing.
		time.Sleep(snapshot.Settled)
	}
	// This proves its result as any capture does, so it is right even if the app goes on early.
	m := t.capture(ctx, maxTries)
	resume()
	t.draft.Resume()

	rest := restPerPause * took
	if took > longPause {
		rest = r.Release.Manifest.Data.CopyEvery.Std()
	}
	p.pauseFrom = time.Now().Add(rest)
	return m
}

// report tells the status how far a round has come.
func (p *pump) report(m moment) {
	behind := m.leftOut
	if m.moving != "" {
		behind = fmt.Errorf("%s: %w", m.moving, errMoving)
	}
	if p.behind == nil {
		p.behindSince = time.Now()
	}
	p.behind = behind
	isPassing := errors.Is(behind, errMoving) || errors.Is(behind, errUnfinished)
	err := behind
	switch {
	case isPassing && time.Since(p.behindSince) < behindFor:
		err = nil
	case m.unpaused != nil:
		err = fmt.Errorf("%w, and the app cannot be paused: %w", behind, m.unpaused)
	case m.needsPause() && time.Now().Before(p.pauseFrom):
		err = fmt.Errorf("%w, and the app is next paused for a copy at %s", behind, p.pauseFrom.UTC().Format(time.RFC3339))
	}
	databases := p.tracker.listDatabases()
	p.session.note(func(s *Status) {
		s.Databases, s.Err = databases, err
		if behind == nil {
			s.SyncedAt = m.since
		}
	})
}

// moment is the outcome of a capture.
type moment struct {
	since time.Time // the tracker has every write from before then, but for what is left out
	// moving is a file that changed during every try. Unless it is empty, the tracker has no one moment.
	moving string
	// leftOut is why some file keeps the state that the bucket had of it.
	leftOut  error
	unpaused error // why the app could not be paused
}

// needsPause reports whether a pause of the app would help.
func (m moment) needsPause() bool { return m.moving != "" || errors.Is(m.leftOut, errMoving) }

// capture brings the tracker up to one moment of the directory.
//
// It reads the files that have changed, then the databases, and then looks at the files again.
// If that finds nothing but additions, each file that the databases can name is as it was when they were read.
func (t *tracker) capture(ctx context.Context, tries int) (m moment) {
	m.since = time.Now()
	t.collect(ctx)
	began := time.Now()
	for try := 1; ctx.Err() == nil; try++ {
		t.readDatabases(ctx)
		next := time.Now()
		m.moving = t.collect(ctx)
		m.leftOut = t.whyLeftOut()
		if !m.needsPause() || try == tries || try >= minTries && time.Since(began) > tryingTime {
			break
		}
		m.since = next
	}
	return m
}
