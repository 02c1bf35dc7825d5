package launcher

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

const (
	// thawTimeout is how long a dial waits for a thaw before it fails with [runner.ErrBusy].
	thawTimeout = 250 * time.Millisecond
	// pageOutAfter is how long a nap lasts before the launch's memory is swapped
	// out. Swapping out makes the thaw slower.
	pageOutAfter = 10 * time.Second
)

// nap is one nap of a launch, from the request to freeze until the thaw has finished.
type nap struct {
	end    context.CancelFunc
	thawed chan struct{}
}

// setNapping begins or ends a nap. Calls must not overlap.
func (f *freezer) setNapping(frozen bool) {
	before := f.latestNap.Load()
	if before != nil {
		before.end()
	}
	if frozen {
		f.beginNap(before, f.freezeUntil)
	}
}

// beginNap runs during on a goroutine, after the nap before has ended, and then thaws
// the launch. It does not thaw a launch that is to stop, which the runner thaws, or a
// launch that has been handed over, which the successor thaws.
func (f *freezer) beginNap(before *nap, during func(context.Context)) {
	ctx, end := context.WithCancel(f.launch.wanted)
	n := &nap{end: end, thawed: make(chan struct{})}
	f.latestNap.Store(n)
	f.launch.launcher.work.Go(func() {
		defer close(n.thawed)
		defer end()
		if before != nil {
			<-before.thawed
		}
		select {
		case <-f.launch.spawned:
		case <-ctx.Done():
		}
		if f.launch.hasSpawned() { // Go on even if ctx has ended, because an earlier node process may have left the launch frozen.
			during(ctx)
			f.thaw(&f.forNap)
		}
	})
}

// freezeUntil keeps the launch frozen until ctx ends.
func (f *freezer) freezeUntil(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	if f.beforeNap != nil {
		f.beforeNap()
	}
	if err := f.freeze(&f.forNap); err != nil {
		f.disturb("it could not be frozen for a nap: " + err.Error())
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(pageOutAfter):
		f.launch.launcher.work.Go(func() { f.pageOut(ctx) }) // A thaw must not wait for the page-out.
		<-ctx.Done()
	}
}

func (f *freezer) pageOut(ctx context.Context) {
	if memory.Read().FreeSwap > 0 {
		_ = f.launch.running.PageOut(ctx) // If this fails, the kernel still swaps the pages out when memory runs short.
	}
}

func (f *freezer) disturb(why string) {
	f.launch.output.fromNode(why)
	f.launch.Report(lifecycle.Disturbed{Launch: f.launch.Label.ID})
}

// thawAdopted ends any nap that an earlier node process had begun.
func (f *freezer) thawAdopted() { f.beginNap(nil, func(context.Context) {}) }

func (f *freezer) isNapping() bool {
	n := f.latestNap.Load()
	if n == nil {
		return false
	}
	select {
	case <-n.thawed:
		return false
	default:
		return true
	}
}

// awaitThawed returns once the launch's latest nap is over, or ctx has ended.
func (f *freezer) awaitThawed(ctx context.Context) error {
	if n := f.latestNap.Load(); n != nil {
		select {
		case <-n.thawed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// checkThawed is awaitThawed with a short timeout. It is for a dial, whose
// caller decides how long to keep trying.
func (f *freezer) checkThawed(ctx context.Context) error {
	if f.latestNap.Load() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, thawTimeout, runner.ErrBusy)
	defer cancel()
	return f.awaitThawed(ctx)
}
