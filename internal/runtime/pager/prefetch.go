package pager

import (
	"context"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/sys/memory"
)

const (
	// prefetchTimeout is how long a thaw waits for the working set. After that the app faults in what it needs.
	prefetchTimeout = 2 * time.Second
	// maxFetchers bounds the threads that one prefetch uses.
	maxFetchers = 4
	// A page that the pager has mapped looks just like a page that the app has touched. So one wake in
	// unmappedEvery only reads the working set, and its recording shows which pages are no longer needed.
	unmappedEvery = 8

	// A disk is slow if a working set takes over slowRead, at less than slowRate bytes a second.
	slowRead, slowRate = 200 * time.Millisecond, 100 << 20
)

func isSlow(took time.Duration, pages int) bool {
	return took > slowRead && float64(int64(pages)*memory.PageSize)/took.Seconds() < slowRate
}

// Prefetch brings back the working set. Call it before the launch is thawed, and call
// [Pager.Record] once the launch has answered a few requests.
func (p *Pager) Prefetch() {
	maps := p.wakes.Add(1)%unmappedEvery != 0
	if p.isEmpty.Swap(false) {
		p.isMapped.Store(maps || p.isKept.Load())
		p.isDue.Store(true)
		if p.isKept.Load() {
			return
		}
	}
	processes, _ := p.processes() // A launch whose processes cannot be listed has ended.
	set := p.sets.workingSet(processes)
	ctx, cancel := context.WithTimeout(context.Background(), prefetchTimeout)
	defer cancel()
	began := time.Now()
	// A read from a disk that hangs cannot be interrupted. Its goroutine ends when the read does.
	go func() {
		set.fetch(ctx, maps)
		cancel()
	}()
	<-ctx.Done()
	if p.isSlow(time.Since(began), set.size()) {
		p.isTimed.Store(false)
	}
}

// fetch starts the reads of all the set's pages, and then, if maps is set, maps them as they arrive.
func (s workingSet) fetch(ctx context.Context, maps bool) {
	s.inBatches(ctx, func(process memory.Process, batch []memory.Page) {
		_ = process.Prefetch(batch) // The app faults in whatever this misses.
	})
	if maps {
		s.inBatches(ctx, func(process memory.Process, batch []memory.Page) {
			// The kernel maps a file's pages many at a time, so the app's own faults cost little.
			process.Map(slices.DeleteFunc(slices.Clone(batch), func(page memory.Page) bool { return !page.Private }))
		})
	}
}

func (s workingSet) inBatches(ctx context.Context, do func(memory.Process, []memory.Page)) {
	var fetchers errgroup.Group
	fetchers.SetLimit(min(runtime.GOMAXPROCS(0), maxFetchers))
	for process, pages := range s {
		for batch := range slices.Chunk(pages, pagesPerCall) {
			fetchers.Go(func() error {
				if ctx.Err() == nil {
					do(process, batch)
				}
				return nil
			})
		}
	}
	_ = fetchers.Wait() // No batch returns an error.
}
