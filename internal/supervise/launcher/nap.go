package launcher

import (
	"context"
	"sync/atomic"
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

// naps has a launch's latest. Each begins only once the one before has thawed.
type naps struct{ latest atomic.Pointer[nap] }

// SetFrozen begins or ends a nap. Calls must not overlap.
func (p *launch) SetFrozen(frozen bool) {
	before := p.naps.latest.Load()
	if before != nil {
		before.end()
	}
	if frozen {
		p.beginNap(before, p.freezeUntil)
	}
}

// beginNap runs during on a goroutine, after the nap before has ended, and then thaws
// the launch. It does not thaw a launch that is to stop, which the runner thaws, or a
// launch that has been handed over, which the successor thaws.
func (p *launch) beginNap(before *nap, during func(context.Context)) {
	ctx, end := context.WithCancel(p.wanted)
	n := &nap{end: end, thawed: make(chan struct{})}
	p.naps.latest.Store(n)
	p.launcher.work.Go(func() {
		defer close(n.thawed)
		defer end()
		if before != nil {
			<-before.thawed
		}
		select {
		case <-p.spawned:
		case <-ctx.Done():
		}
		if p.hasSpawned() { // Go on even if ctx has ended, because an earlier node process may have left the launch frozen.
			during(ctx)
			p.thaw(&p.frozenFor.nap)
		}
	})
}

// freezeUntil keeps the launch frozen until ctx ends.
func (p *launch) freezeUntil(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	if p.isServer() {
		p.upstream.Rest()
	}
	if err := p.freeze(&p.frozenFor.nap); err != nil {
		p.disturb("it could not be frozen for a nap: " + err.Error())
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(pageOutAfter):
		p.launcher.work.Go(func() { p.pageOut(ctx) }) // A thaw must not wait for the page-out.
		<-ctx.Done()
	}
}

func (p *launch) pageOut(ctx context.Context) {
	if memory.Read().FreeSwap > 0 {
		_ = p.running.PageOut(ctx) // If this fails, the kernel still swaps the pages out when memory runs short.
	}
}

func (p *launch) disturb(why string) {
	p.output.fromNode(why)
	p.Report(lifecycle.Disturbed{Launch: p.Label.ID})
}

// thaw clears one reason for being frozen. It retries until that succeeds or the launch is no longer wanted.
func (p *launch) thaw(reason *bool) {
	for p.wanted.Err() == nil {
		err := p.unfreeze(reason)
		if err == nil {
			return
		}
		p.cfg.Log.Error("a launch will not thaw; its requests wait", "instance", p.Label.Instance, "error", err)
		select {
		case <-p.wanted.Done():
		case <-time.After(stopRetry):
		}
	}
}

// thawAdopted ends any nap that an earlier node process had begun.
func (p *launch) thawAdopted() { p.beginNap(nil, func(context.Context) {}) }

// Napping implements [meter.Launch].
func (p *launch) Napping() bool {
	n := p.naps.latest.Load()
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
func (p *launch) awaitThawed(ctx context.Context) error {
	if n := p.naps.latest.Load(); n != nil {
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
func (p *launch) checkThawed(ctx context.Context) error {
	if p.naps.latest.Load() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, thawTimeout, runner.ErrBusy)
	defer cancel()
	return p.awaitThawed(ctx)
}

func (s *replicaSet) SetFrozen(frozen bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.replicas {
		r.SetFrozen(frozen && r.state == routed)
	}
}
