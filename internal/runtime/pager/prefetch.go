package pager

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/sys/memory"
)

const (
	// prefetchTimeout is how long a thaw waits for the working set. After that the app faults in what it needs.
	prefetchTimeout = 2 * time.Second
	// maxFetchers bounds the threads that a prefetch keeps busy, and maxCopyReaders those that mostly wait.
	maxFetchers, maxCopyReaders = 4, 8
	copiesPerCall               = 32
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
	var copies sync.WaitGroup
	defer copies.Wait()
	if maps { // These pages can be read only by mapping them, which waits for each read. So many threads do it.
		copied := s.where(func(page memory.Page) bool { return page.Kind == memory.Copied })
		copies.Go(func() { copied.inBatches(ctx, maxCopyReaders, copiesPerCall, memory.Process.Map) })
	}
	cores := min(runtime.GOMAXPROCS(0), maxFetchers)
	rest := s.where(func(page memory.Page) bool { return page.Kind != memory.Copied })
	rest.inBatches(ctx, cores, pagesPerCall, func(process memory.Process, batch []memory.Page) {
		_ = process.Prefetch(batch) // The app faults in whatever this misses.
	})
	if maps {
		rest.unshared().inBatches(ctx, cores, pagesPerCall, memory.Process.Map)
	}
}

// unshared leaves out the pages of files that several processes use, which forked processes have at the same address.
// A prefetch charges a file's page to the node, so the launch's page-out can free it only if exactly one process maps it.
func (s workingSet) unshared() workingSet {
	if len(s) == 1 {
		return s
	}
	users := make(map[memory.Page]int)
	for _, pages := range s {
		for _, page := range pages {
			if page.Kind == memory.Shared {
				users[page]++
			}
		}
	}
	return s.where(func(page memory.Page) bool { return page.Kind != memory.Shared || users[page] == 1 })
}

func (s workingSet) where(isWanted func(memory.Page) bool) workingSet {
	part := make(workingSet)
	for process, pages := range s {
		part[process] = slices.DeleteFunc(slices.Clone(pages), func(page memory.Page) bool { return !isWanted(page) })
	}
	return part
}

func (s workingSet) inBatches(ctx context.Context, threads, size int, do func(memory.Process, []memory.Page)) {
	var fetchers errgroup.Group
	fetchers.SetLimit(threads)
	for process, pages := range s {
		for batch := range slices.Chunk(pages, size) {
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
