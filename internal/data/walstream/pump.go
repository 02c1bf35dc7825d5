package walstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// firstRound is the longest that the first round waits. It waits at all so as not to compete with a wake.
	firstRound = time.Second
	// compareRate is how many bytes a second a session may read just to find what has changed.
	compareRate = 1 << 30
	// longRound is how long a round may take before the status says so.
	longRound = 30 * time.Second
	// compactRetry is the pause after a failure to merge deltas.
	compactRetry = time.Minute
)

var errLongRound = errors.New("a large change is still on its way to the bucket")

// pump runs a session's rounds.
type pump struct {
	agents  *Agents
	current func() catalog.Resolved
	session *Session
	log     *snapshot.Log

	tracker     *tracker
	committed   chan struct{} // has a token when there may be deltas to merge
	pauseFrom   time.Time     // the app is not paused again before then
	neededPause bool          // the last round did
	// behind is why the last round left something out, if it did, and behindSince when rounds began to.
	behind      error
	behindSince time.Time
}

func (p *pump) interval() time.Duration { return p.current().Release.Manifest.Data.SyncInterval() }

// run returns nil only if a last round has sent everything.
func (p *pump) run(ctx context.Context, start snapshot.Start) (err error) {
	// A session's input is whatever an app does with its files. A bug that this meets must not end every other app's node.
	defer func() {
		if bug := recover(); bug != nil {
			p.agents.Log.Error("a stream has met a bug, and begins again", "panic", bug, "stack", string(debug.Stack()))
			err = fmt.Errorf("the stream has met a bug: %v", bug)
		}
	}()
	if p.tracker, err = p.newTracker(ctx, start); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.tracker.close()) }()

	p.committed = make(chan struct{}, 1)
	var compacting sync.WaitGroup
	defer compacting.Wait()
	defer p.session.finish()
	compacting.Go(func() { p.compact(p.session.finishing) })

	for next := time.Now().Add(min(firstRound, p.interval())); ; {
		last := p.await(next)
		began := time.Now()
		if last { // No later round could make up for a pause that is put off.
			p.pauseFrom = time.Time{}
		}
		if err := cmp.Or(context.Cause(ctx), p.round(ctx)); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if last {
			return p.behind
		}
		next = p.nextRound(began)
	}
}

// await returns when a round is due, and reports whether that is the last.
func (p *pump) await(due time.Time) (last bool) {
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	for {
		sweeps := p.session.sweeps
		if len(p.tracker.staged) > 0 {
			sweeps = nil
		}
		select {
		case <-timer.C:
			return false
		case <-p.session.wanted:
			return false
		case <-p.session.finishing.Done():
			return true
		case req := <-sweeps:
			req.sweep()
			p.log.Swept(p.tracker.chunks())
			close(req.done)
		}
	}
}

// nextRound keeps the interval, unless a round has cost so much that the machine or the app needs more rest.
func (p *pump) nextRound(began time.Time) time.Time {
	rest := max(p.interval(), time.Duration(float64(p.tracker.compared)/compareRate*float64(time.Second)))
	if p.neededPause { // The next will probably need a pause too.
		rest = max(rest, min(p.pauseFrom.Sub(began), maxPauseRest))
	}
	p.tracker.compared = 0
	return began.Add(rest)
}

// retry waits out a failure of the bucket, and reports false once the session is to end.
func (p *pump) retry(err error) bool {
	p.session.fail(err)
	return wait.For(p.session.finishing, min(p.interval(), time.Second)) == nil
}

// compact merges deltas beside the rounds, until ctx ends. No restore depends on its success.
func (p *pump) compact(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.committed:
		}
		if p.log.Compact(ctx) != nil {
			_ = wait.For(ctx, compactRetry) // The select sees the end of ctx.
		}
	}
}
