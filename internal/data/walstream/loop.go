package walstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// firstRound is the longest that the first round waits. The wait keeps the
	// round from competing with the wake.
	firstRound = time.Second
	// compareRate is how many bytes a second a session may read just to find what has changed.
	compareRate = 1 << 30
	// longRound is how long a round may take before the status reports it.
	longRound = 30 * time.Second
	// While somebody waits, a round that fell short is repeated after a pause that doubles up to maxRepeat.
	minRepeat = time.Millisecond
	maxRepeat = 250 * time.Millisecond
	// compactRetry is the pause after a failure to merge deltas.
	compactRetry = time.Minute
)

var errLongRound = errors.New("a large change is still on its way to the bucket")

// loop runs a session's rounds, on the session's goroutine.
type loop struct {
	agents  *Agents
	current func() catalog.Resolved
	session *Session
	log     *snapshot.Log

	tracker     *tracker
	committed   chan struct{} // has a token when there may be deltas to merge
	pauseFrom   time.Time     // the app is not paused again before this time
	neededPause bool          // the last round needed a pause
	sampledAt   time.Time
	repeatAfter time.Duration // zero unless the last round fell short while somebody waited

	watchesMappings bool // somebody waits for rounds, so the app's mappings are looked for

	// behind is why the last round left something out, or nil. behindSince is when
	// rounds began to leave things out.
	behind      error
	behindSince time.Time
}

func (l *loop) interval() time.Duration { return l.current().Release.Manifest.Data.SyncInterval() }

// run runs rounds until the session finishes. It returns nil only if the final round sent everything.
func (l *loop) run(ctx context.Context, start snapshot.Start) (err error) {
	// A session's input is whatever an app does with its files. A panic caused by
	// that input must not take down the node for every other app.
	defer func() {
		if bug := recover(); bug != nil {
			l.agents.Log.Error("a replication stream panicked, and will be restarted", "panic", bug, "stack", string(debug.Stack()))
			err = fmt.Errorf("the stream failed because of a bug in torpor: %v", bug)
		}
	}()
	if l.tracker, err = l.newTracker(ctx, start); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.tracker.close()) }()

	l.committed = make(chan struct{}, 1)
	var compacting sync.WaitGroup
	defer compacting.Wait()
	defer l.session.finish()
	compacting.Go(func() { l.compact(l.session.finishing) })

	for next := time.Now().Add(min(firstRound, l.interval())); ; {
		last := l.await(next)
		began := time.Now()
		if last { // The final round must be allowed to pause the app, since no later round can catch up.
			l.pauseFrom = time.Time{}
		}
		if err := cmp.Or(context.Cause(ctx), l.round(ctx)); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if last {
			return l.behind
		}
		next = l.nextRound(began)
	}
}

// await waits until a round is due, and reports whether the round is the final
// one. It serves requests to sweep meanwhile.
func (l *loop) await(due time.Time) (last bool) {
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	for {
		sweeps := l.session.sweeps
		if len(l.tracker.staged) > l.tracker.onlyNamed {
			sweeps = nil
		}
		select {
		case <-timer.C:
			return false
		case <-l.session.wanted:
			return false
		case <-l.session.finishing.Done():
			return true
		case ready := <-sweeps:
			l.log.BeginSweep(l.tracker.chunks())
			close(ready)
		}
	}
}

// nextRound returns when the next round begins: after the sync interval, or
// later if this round was costly for the machine or the app, or soon if it has left somebody waiting.
func (l *loop) nextRound(began time.Time) time.Time {
	rest := max(l.interval(), time.Duration(float64(l.tracker.compared)/compareRate*float64(time.Second)))
	if l.neededPause { // The next round will probably need a pause too.
		rest = max(rest, min(l.pauseFrom.Sub(began), maxPauseRest))
	}
	l.tracker.compared = 0
	if c := &l.session.cover; c.fellShort() && c.isAwaited() {
		l.repeatAfter = backoff.Next(l.repeatAfter, minRepeat, maxRepeat)
		return time.Now().Add(l.repeatAfter)
	}
	l.repeatAfter = 0
	return began.Add(rest)
}

// retry waits after a failed write to the bucket, and reports whether to try
// again. It reports false once the session is finishing.
func (l *loop) retry(err error) bool {
	l.session.fail(err)
	return wait.For(l.session.finishing, min(l.interval(), time.Second)) == nil
}

// compact merges deltas beside the rounds, until ctx ends. No restore depends on its success.
func (l *loop) compact(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.committed:
		}
		if l.log.Compact(ctx) != nil {
			_ = wait.For(ctx, compactRetry) // The select sees the end of ctx.
		}
	}
}
