package launcher

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// thawTimeout is how long a dial waits for a thaw before it fails with [runner.ErrBusy].
const thawTimeout = 250 * time.Millisecond

// spell is the time from one [lifecycle.SetRest] to the next.
type spell struct {
	rest    lifecycle.Rest
	end     context.CancelFunc
	entered chan struct{} // closed once the launch has been frozen or thawed, or the spell has ended before that
}

// setRest ends the current spell, and begins another on a goroutine. Calls must not overlap.
//
// Only a spell's freeze or thaw waits for that of the spell before. All else that a spell does,
// such as a page-out, is cancelled when it ends, and holds up no thaw.
func (f *freezer) setRest(rest lifecycle.Rest) {
	p, asked := f.launch, time.Now()
	ctx, end := context.WithCancel(p.wanted)
	next := &spell{rest: rest, end: end, entered: make(chan struct{})}
	before := f.latest.Swap(next)
	if before != nil {
		before.end()
	}
	p.launcher.work.Go(func() {
		if before != nil {
			<-before.entered
		}
		isEntered := f.enter(ctx, rest)
		if isEntered && rest == lifecycle.CatchingUp {
			f.learnFromChecks()
		}
		close(next.entered)
		switch {
		case !isEntered, rest == lifecycle.CatchingUp:
		case rest == lifecycle.Running:
			p.Report(lifecycle.Resumed{Launch: p.Label.ID, Took: time.Since(asked)})
			f.learnFromRequests(ctx)
		default:
			f.stayFrozen(ctx, rest)
		}
	})
}

// enter freezes or thaws the launch, and reports whether it did. If ctx has ended, the next spell sets the
// launch's state instead. So does the runner for a launch that is to stop, and the successor after a handover.
func (f *freezer) enter(ctx context.Context, rest lifecycle.Rest) bool {
	select {
	case <-f.launch.spawned:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return false
	}
	if rest == lifecycle.Running || rest == lifecycle.CatchingUp {
		f.pageIn(rest)
		f.thaw(&f.forNap)
		return true
	}
	if f.checked != nil { // A server may take a request that is frozen in flight for one that hangs.
		select {
		case <-f.checked:
		case <-ctx.Done():
			return false
		}
	}
	if f.beforeNap != nil {
		f.beforeNap()
	}
	err := f.freeze(&f.forNap)
	if err != nil {
		f.launch.output.fromNode("it could not be frozen for a nap: " + err.Error())
		f.launch.launcher.work.Go(func() { f.launch.Report(lifecycle.Disturbed{Launch: f.launch.Label.ID}) })
	}
	return err == nil
}

// stayFrozen hibernates the launch if rest says so, and asks for a catch-up when one is due. It returns once ctx ends.
func (f *freezer) stayFrozen(ctx context.Context, rest lifecycle.Rest) {
	p := f.launch
	left := p.manifest().Sleep.MaxFrozen.Std()
	if h, ok := p.running.(runner.Hibernator); ok {
		frozen, limit := h.FrozenFor()
		if limit > 0 {
			left = min(left, limit)
		}
		left -= frozen
	}
	catchUp := time.AfterFunc(left, func() { p.Report(lifecycle.FrozenTooLong{Launch: p.Label.ID}) })
	defer catchUp.Stop()
	if rest == lifecycle.PagedOut {
		f.hibernate(ctx, catchUp)
	}
	<-ctx.Done()
}

// isNapping reports whether the launch is at rest, or is still being thawed.
func (f *freezer) isNapping() bool {
	s := f.latest.Load()
	if s == nil {
		return false
	}
	select {
	case <-s.entered:
		return s.rest != lifecycle.Running
	default:
		return true
	}
}

// awaitThawed returns once the launch has been thawed, or ctx has ended. It is for
// a caller that acts after the lifecycle has asked for the thaw.
func (f *freezer) awaitThawed(ctx context.Context) error {
	if s := f.latest.Load(); s != nil {
		select {
		case <-s.entered:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// checkThawed is awaitThawed with a short timeout. It is for a dial, whose
// caller decides how long to keep trying.
func (f *freezer) checkThawed(ctx context.Context) error {
	if !f.isNapping() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, thawTimeout, runner.ErrBusy)
	defer cancel()
	return f.awaitThawed(ctx)
}
