// Package pager moves the memory of a frozen launch to swap, and brings back the part that a request needs.
//
// Left to itself, a thawed app takes one fault and one read for each page that it touches, one after another.
// So the pager records which pages the app touches after each wake (workingset.go), and before the next
// wake it reads all of those at once (prefetch.go).
package pager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

const (
	// pagesPerCall keeps each call to the kernel to a few milliseconds, since a call cannot be cancelled.
	pagesPerCall = 512
	// Swap counts as full with less than minFreeSwap free, since the kernel leaves a little unused.
	minFreeSwap = 4 << 20
	// A page-out has failed if more than minKept of the launch's private memory stays, and either swap is full or that is most of it.
	minKept = 4 << 20
	// A launch's disk is timed again after this long, since it may only have been busy.
	retimeAfter   = 10 * time.Minute
	timingTimeout = 30 * time.Second
)

// The reasons why a launch cannot be paged out that concern the whole machine.
var (
	ErrNoSwap   = errors.New("the machine has no swap")
	ErrSwapFull = errors.New("the machine's swap is full")
)

// ErrKept means that a page-out has left most of a launch's memory in place, though swap has room.
var ErrKept = errors.New("the kernel keeps most of its memory out of swap: the memory may be locked, or a cgroup may forbid swapping")

// Check returns why no launch can be paged out now, or nil.
func Check() error {
	switch machine, err := memory.Read(), memory.CheckPaging(); {
	case err != nil:
		return err
	case machine.Swap == 0:
		return ErrNoSwap
	case machine.FreeSwap < minFreeSwap:
		return ErrSwapFull
	}
	return nil
}

// Launch is what the pager needs to know of a launch.
type Launch interface {
	// Members returns the IDs of the launch's processes.
	Members() ([]int, error)
	// Account returns the launch's own memory account, or the zero Account. Without one,
	// the pages that several of its processes share stay in memory.
	Account() cgroup.Account
}

// Pager pages one launch out and in. It is safe for concurrent use.
type Pager struct {
	launch Launch
	sets   store
	isSlow func(took time.Duration, pages int) bool

	// These are set by Prefetch, which must never wait for the lock.
	wakes    atomic.Int64
	isEmpty  atomic.Bool // the last page-out finished, and there has been no wake since
	isDue    atomic.Bool // a wake from such a page-out has yet to be recorded
	isMapped atomic.Bool // the working set was in the page tables at that wake, whether the app needed it or not
	isKept   atomic.Bool // the working set stays in memory, because the disk is slow
	isTimed  atomic.Bool // the last prefetch gave no reason to time the disk again

	mu     sync.Mutex // held during a page-out or a recording; guards timing
	timing timing     // zero until the disk has been timed
}

// timing is the outcome of reading a working set from the disk. It is stored beside the
// set, so that a restart of the node does not read every hibernator back.
type timing struct {
	At     time.Time     `json:"at"`
	Took   time.Duration `json:"took"`
	IsSlow bool          `json:"slow"`
}

// New returns a pager that keeps the launch's working set in dir, where a later node process finds it.
func New(launch Launch, dir string) *Pager {
	return &Pager{launch: launch, sets: store(dir), isSlow: isSlow}
}

// Outcome describes a page-out that has succeeded.
type Outcome struct {
	// Unlearned means that the working set is not known yet.
	Unlearned bool
	// Note, unless empty, says why the working set has stayed in memory.
	Note string
}

// PageOut gives the memory of the frozen launch back to the machine. It stops within milliseconds when ctx ends.
func (p *Pager) PageOut(ctx context.Context) (Outcome, error) {
	p.Record()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isEmpty.Store(false)
	if err := Check(); err != nil {
		return Outcome{}, err
	}
	processes, err := p.processes()
	if err != nil {
		return Outcome{}, err
	}
	forbidSwap := p.launch.Account().AllowSwap()
	defer forbidSwap()

	if p.timing.At.IsZero() {
		stored := p.sets.readTiming()
		if !stored.At.IsZero() {
			stored.At = time.Now() // However old it is, this page-out is one of many, and a bad time for another.
		}
		p.setTiming(stored)
	}
	set := p.sets.workingSet(processes)
	if len(set) > 0 && (!p.isTimed.Load() || p.isKept.Load() && time.Since(p.timing.At) > retimeAfter) {
		if err := p.timeDisk(ctx, processes, set); err != nil {
			return Outcome{}, err
		}
	}
	if p.isKept.Load() {
		err := pageOutExcept(ctx, processes, set)
		p.isEmpty.Store(err == nil)
		return Outcome{Note: fmt.Sprintf("the %s that its requests use stay in memory, as reading them from this disk takes %s",
			human.Bytes(int64(set.size())*memory.PageSize), human.Duration(p.timing.Took))}, err
	}
	err = p.empty(ctx, processes)
	p.isEmpty.Store(err == nil)
	return Outcome{Unlearned: len(set) == 0}, err
}

// IsInSwap reports whether any of the launch's memory is in swap.
func (p *Pager) IsInSwap() bool {
	processes, _ := p.processes() // A launch whose processes cannot be listed has ended.
	return slices.ContainsFunc(processes, func(process memory.Process) bool {
		_, swapped := process.Private()
		return swapped > 0
	})
}

func (p *Pager) processes() ([]memory.Process, error) {
	pids, err := p.launch.Members()
	processes := make([]memory.Process, len(pids))
	for n, pid := range pids {
		processes[n] = memory.Process(pid)
	}
	return processes, err
}

// timeDisk finds out whether the disk is too slow for the working set, by reading the set from it.
func (p *Pager) timeDisk(ctx context.Context, processes []memory.Process, set workingSet) error {
	if err := p.empty(ctx, processes); err != nil {
		return err
	}
	began := time.Now()
	reading, cancel := context.WithTimeout(ctx, timingTimeout)
	defer cancel()
	set.fetch(reading, true)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	took := time.Since(began)
	p.setTiming(timing{At: time.Now(), Took: took, IsSlow: p.isSlow(took, set.size())})
	p.sets.writeTiming(p.timing)
	return nil
}

func (p *Pager) setTiming(t timing) {
	p.timing = t
	p.isKept.Store(t.IsSlow)
	p.isTimed.Store(!t.At.IsZero())
}

// empty pages out everything, and checks the result.
func (p *Pager) empty(ctx context.Context, processes []memory.Process) error {
	// Each step gets pages that the other does not. The first gets those of files that another account was
	// first to read, and writes to swap in the order of addresses. The second gets shared and unmapped pages.
	if err := pageOutExcept(ctx, processes, nil); err != nil {
		return err
	}
	// Before Linux 5.19, version 2 of cgroups has no way to ask for a reclaim.
	if err := p.launch.Account().Reclaim(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var resident, swapped int64
	for _, process := range processes {
		r, s := process.Private()
		resident += r
		swapped += s
	}
	if resident <= minKept {
		return nil
	}
	if err := Check(); err != nil || resident <= swapped {
		return err
	}
	return ErrKept
}

func pageOutExcept(ctx context.Context, processes []memory.Process, kept workingSet) error {
	for _, process := range processes {
		pages, err := process.Resident(ctx)
		pages = slices.DeleteFunc(pages, func(page memory.Page) bool { return kept.has(process, page) })
		for batch := range slices.Chunk(pages, pagesPerCall) {
			if err = context.Cause(ctx); err == nil {
				err = process.PageOut(batch)
			}
			if err != nil {
				break
			}
		}
		if err != nil && !hasEnded(err) {
			return err
		}
	}
	return context.Cause(ctx)
}

func hasEnded(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) }
