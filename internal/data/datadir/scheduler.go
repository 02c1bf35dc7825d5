package datadir

import (
	"context"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Scheduler decides who works on each instance's directory. It runs the streamer while a
// replicated instance has launches, runs the parker afterwards and whenever the agenda says
// so, and interrupts either for a caller that needs the directory.
type Scheduler struct {
	records  *Records
	streamer *streamer
	parker   *parker
	catalog  catalog.Part

	tasks    sync.WaitGroup
	notified chan struct{} // has a token when the agenda or review may have changed

	// Records.mu guards the remaining fields.
	agenda agenda
	review map[name.App]bool // apps whose sleeping instances may have new work
	closed bool              // no more tasks begin
	// successor, unless nil, carries out the waits of barriers once the scheduler is closed.
	successor func(context.Context, Wait) error
}

// handleOf returns an instance's handle, creating it if need be. The handle lasts
// until reconcile finds it unused. The caller holds Records.mu.
func (s *Scheduler) handleOf(r catalog.Resolved) *handle {
	h := s.records.handles[r.ID]
	if h == nil {
		h = &handle{id: r.ID, dirLock: make(lock, 1), local: make(lock, 1), remote: make(lock, 1), aside: make(lock, 1)}
		s.records.handles[r.ID] = h
	}
	if !h.isInUse() && r.Release != nil {
		h.r = r
	}
	return h
}

// pin returns an instance's handle, and keeps it in the table until unpin, so
// that the caller can use the repo locks.
func (s *Scheduler) pin(r catalog.Resolved) (_ *handle, unpin func()) {
	s.records.mu.Lock()
	defer s.records.mu.Unlock()
	h := s.handleOf(r)
	h.pins++
	return h, func() { s.change(h, func() { h.pins-- }) }
}

// lockDir interrupts an instance's background task, and returns the handle once no task or
// other caller is working on the directory. It does not stop launches.
func (s *Scheduler) lockDir(ctx context.Context, r catalog.Resolved) (_ *handle, unlock func(), _ error) {
	h, unpin := s.pin(r)
	s.records.mu.Lock()
	h.callers++
	ending := h.task
	s.records.mu.Unlock()
	withdraw := func() { s.change(h, func() { h.callers-- }); unpin() }

	ending.interrupt()
	if ending != nil {
		<-ending.done // An interrupted task ends promptly.
	}
	if err := h.dirLock.lock(ctx); err != nil {
		withdraw()
		return nil, nil, err
	}
	return h, func() { h.dirLock.unlock(); withdraw() }, nil
}

// change calls do under Records.mu, and then reconciles the handle.
func (s *Scheduler) change(h *handle, do func()) {
	s.records.mu.Lock()
	defer s.records.mu.Unlock()
	do()
	s.reconcile(h)
}

// reconcile starts or stops the background task that a handle's state calls for, and
// drops a handle that nothing uses. The caller holds Records.mu.
func (s *Scheduler) reconcile(h *handle) {
	streams := h.needsStream()
	isObsolete := h.task != nil && (h.task.streams && !streams || !h.task.streams && h.isInUse())
	switch {
	case isObsolete:
		h.task.stop()
	case h.task != nil, h.callers > 0: // The task or the caller reconciles again when it ends.
	case s.closed:
	case streams:
		s.begin(h, true, s.streamer.streamAndWatch)
	case h.isInUse(): // The instance runs without replication.
	case h.needsSync:
		h.needsSync = false
		s.begin(h, false, s.parker.run)
	case h.pins == 0:
		delete(s.records.handles, h.id)
		s.plan(h.id)
	}
}

// begin starts a background task. ctx ends when the task is to stop, and hurried when it must also
// cut its cleanup short. A copy that was stopped stays due. The caller holds Records.mu.
func (s *Scheduler) begin(h *handle, streams bool, do func(ctx, hurried context.Context, h *handle)) {
	hurried, hurry := context.WithCancel(context.Background())
	ctx, stop := context.WithCancel(hurried)
	c := &task{streams: streams, stop: stop, hurry: hurry, done: make(chan struct{})}
	h.task = c
	s.tasks.Go(func() {
		defer close(c.done)
		do(ctx, hurried, h)
		s.change(h, func() { h.task, h.needsSync = nil, h.needsSync || !streams && ctx.Err() != nil })
		hurry()
	})
}

// Close waits until the data of stopped instances has been copied, or ctx ends,
// and then ends all background tasks.
func (s *Scheduler) Close(ctx context.Context) {
	s.records.mu.Lock()
	s.parker.ending = true
	ids := make([]name.ID, 0, len(s.records.handles))
	for id := range s.records.handles {
		ids = append(ids, id)
	}
	s.records.mu.Unlock()
	for _, id := range ids {
		s.records.AwaitCopy(ctx, id)
	}
	s.Detach()
}

// Detach ends every stream and copy, and leaves unfinished work to the next node process.
func (s *Scheduler) Detach() {
	s.records.mu.Lock()
	s.closed = true
	s.records.changed.Notify()
	for _, h := range s.records.handles {
		h.task.interrupt()
	}
	s.records.mu.Unlock()
	s.tasks.Wait()
}
