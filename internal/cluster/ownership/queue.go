package ownership

import (
	"context"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// workers is how many instances a queue works on at once.
	workers = 8
	// After each failure the pause doubles, from minRetry up to maxRetry.
	minRetry = 250 * time.Millisecond
	maxRetry = 5 * time.Second
)

// queue runs a piece of work for each instance that is added, and repeats it until it succeeds. It never works
// on one instance twice at once. If an instance is added while its work is running, the work runs once more.
type queue struct {
	work  func(context.Context, name.ID, name.Instance) error
	added chan struct{}

	mu    sync.Mutex // guards the fields below
	line  []name.ID
	items map[name.ID]*item
}

type item struct {
	name     name.Instance
	inLine   bool
	working  bool
	again    bool
	failures int
	err      error
}

func newQueue(work func(context.Context, name.ID, name.Instance) error) *queue {
	return &queue{work: work, added: make(chan struct{}, 1), items: make(map[name.ID]*item)}
}

func (q *queue) add(id name.ID, n name.Instance) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.items[id] == nil {
		q.items[id] = &item{name: n}
	}
	q.enqueue(id)
}

// enqueue puts an instance in line. The caller must hold q.mu.
func (q *queue) enqueue(id name.ID) {
	switch it := q.items[id]; {
	case it == nil || it.inLine:
	case it.working:
		it.again = true
	default:
		it.inLine, q.line = true, append(q.line, id)
		wait.Notify(q.added)
	}
}

// has reports whether an instance's work has yet to succeed.
func (q *queue) has(id name.ID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.items[id] != nil
}

// names returns the instances whose work has yet to succeed.
func (q *queue) names() (all []name.Instance) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, it := range q.items {
		all = append(all, it.name)
	}
	return all
}

// isBusy reports whether any work is waiting or running, not counting work that has already failed once.
func (q *queue) isBusy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, it := range q.items {
		if it.err == nil {
			return true
		}
	}
	return false
}

// trouble returns the error of the last attempt at an instance's work, or nil.
func (q *queue) trouble(id name.ID) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if it := q.items[id]; it != nil {
		return it.err
	}
	return nil
}

func (q *queue) run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	for slots := make(chan struct{}, workers); ; {
		select {
		case <-q.added:
		case <-ctx.Done():
			return
		}
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		id, it := q.take()
		all.Go(func() {
			defer func() { <-slots }()
			if it != nil {
				q.finish(id, it, q.work(ctx, id, it.name))
			}
		})
	}
}

func (q *queue) take() (id name.ID, it *item) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.line) > 0 {
		id, q.line = q.line[0], q.line[1:]
		it = q.items[id]
		it.inLine, it.working = false, true
	}
	if len(q.line) > 0 {
		wait.Notify(q.added)
	}
	return id, it
}

func (q *queue) finish(id name.ID, it *item, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	again := it.again
	it.working = false
	it.again = false
	it.err = err
	switch {
	case again:
		q.enqueue(id)
	case err == nil:
		delete(q.items, id)
	default:
		time.AfterFunc(backoff.Nth(it.failures, minRetry, maxRetry), func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.enqueue(id)
		})
		it.failures++
	}
}
