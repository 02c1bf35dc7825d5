package launcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/pager"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// maxPageOuts is how many launches are paged out at once, so that wakes still get their share of the disk.
	maxPageOuts = 2
	// swapPoll is how often a launch that is to hibernate looks whether swap has been turned on or off.
	swapPoll = 5 * time.Second
	// A wake is recorded after recordAfter, so that the recording has the visitor's first few requests.
	recordAfter = time.Second
	// A launch's working set is first learned rehearseAfter its first page-out, by when its dependencies have
	// been paged out too. It then gets rehearsals checks at once, so that each of a few workers answers one.
	rehearseAfter = 500 * time.Millisecond
	rehearsals    = 8
)

// adopt thaws a launch that an earlier node process may have left frozen. It leaves a hibernator for the lifecycle to decide on.
func (f *freezer) adopt() {
	if !isHibernating(f.launch.running) {
		f.setRest(lifecycle.Running)
		return
	}
	f.isPagedOut.Store(true)
	f.forNap = true
	f.launch.lease.SetRest(lifecycle.PagedOut)
}

func isHibernating(running runner.Launch) bool {
	h, ok := running.(runner.Hibernator)
	return ok && h.IsHibernating()
}

// hibernate pages out a launch that is frozen, and reports the outcome. Until ctx ends, it does so again whenever
// swap is turned on or off, or gets room. If the working set is unknown, it brings catchUp forward.
func (f *freezer) hibernate(ctx context.Context, catchUp *time.Timer) {
	p := f.launch
	for {
		began := time.Now()
		outcome, err := f.pageOut(ctx)
		p.remeasure()
		if ctx.Err() != nil {
			return
		}
		report := lifecycle.Paged{Launch: p.Label.ID, Note: outcome.Note, Took: time.Since(began)}
		if err != nil {
			report.Obstacle = err.Error()
		}
		f.tellDependencies(ctx, err == nil)
		p.Report(report)
		if p.cfg.Budget != nil {
			p.cfg.Budget.NotifyPagedOut()
		}
		if err == nil && outcome.Unlearned && f.rehearsal.CompareAndSwap(unrehearsed, rehearsalDue) {
			catchUp.Reset(rehearseAfter)
		}
		if f.awaitChangeOfSwap(ctx, err) != nil {
			return
		}
	}
}

func (f *freezer) pageOut(ctx context.Context) (pager.Outcome, error) {
	h, ok := f.launch.running.(runner.Hibernator)
	if !ok {
		return pager.Outcome{}, errors.New("it has no process")
	}
	select {
	case f.launch.launcher.pageOuts <- struct{}{}:
		defer func() { <-f.launch.launcher.pageOuts }()
	case <-ctx.Done():
		return pager.Outcome{}, context.Cause(ctx)
	}
	f.isPagedOut.Store(true) // Even a page-out that fails or is cancelled may have taken pages.
	return h.PageOut(ctx)
}

// awaitChangeOfSwap returns nil once a page-out that has just ended, with failure or none, is worth repeating.
func (f *freezer) awaitChangeOfSwap(ctx context.Context, failure error) error {
	h, ok := f.launch.running.(runner.Hibernator)
	size, wasInSwap := memory.Read().Swap, ok && h.IsInSwap()
	lacked := errors.Is(failure, pager.ErrNoSwap) || errors.Is(failure, pager.ErrSwapFull)
	for {
		if err := wait.For(ctx, swapPoll); err != nil {
			return err
		}
		isBack := wasInSwap && !h.IsInSwap() // Swap has been turned off, though perhaps on again too.
		if isBack || memory.Read().Swap != size || lacked && pager.Check() == nil {
			return nil
		}
	}
}

// tellDependencies says whether the launch hibernates, unless its spell has ended.
func (f *freezer) tellDependencies(spell context.Context, hibernates bool) {
	f.telling.Lock()
	defer f.telling.Unlock()
	switch {
	case spell.Err() != nil:
	case hibernates:
		f.launch.lease.SetRest(lifecycle.PagedOut)
	default:
		f.launch.lease.SetRest(lifecycle.Running)
	}
}

// wakeDependencies ends the hibernation of the launch's dependencies, or has them catch up. It does not wait for that.
func (f *freezer) wakeDependencies(rest lifecycle.Rest) {
	f.telling.Lock()
	defer f.telling.Unlock()
	f.launch.lease.SetRest(rest)
}

// pageIn prepares a frozen launch for a thaw. A catch-up needs little of the working set, and faults that in.
func (f *freezer) pageIn(rest lifecycle.Rest) {
	f.wakeDependencies(rest)
	h, ok := f.launch.running.(runner.Hibernator)
	if ok && (rest == lifecycle.Running && f.isPagedOut.Swap(false) || f.rehearsal.Load() == rehearsalDue) {
		h.Prefetch()
	}
}

// learnFromRequests records what a launch touches just after a wake. If ctx
// ends first, the next page-out makes the recording.
func (f *freezer) learnFromRequests(ctx context.Context) {
	f.rehearsal.CompareAndSwap(rehearsalDue, rehearsed)
	if h, ok := f.launch.running.(runner.Hibernator); ok && wait.For(ctx, recordAfter) == nil {
		h.Record()
		f.launch.remeasure()
	}
}

// learnFromChecks uses a launch's first catch-up to learn its working set before any visitor has to wait for it.
// It repeats the readiness check, which is the only request that is known to be harmless. It does not wait for the checks.
func (f *freezer) learnFromChecks() {
	if !f.rehearsal.CompareAndSwap(rehearsalDue, rehearsed) || f.rehearse == nil {
		return
	}
	checked := make(chan struct{})
	f.checked = checked
	f.launch.launcher.work.Go(func() {
		defer close(checked)
		var checks sync.WaitGroup
		for range rehearsals {
			checks.Go(func() { f.rehearse(f.launch.wanted) })
		}
		checks.Wait()
	})
}
