package timers

import (
	"context"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// lane delivers due timers to a bounded number of instances at once, first come, first served. One slot covers
// all of an instance's due timers, so an instance with many timers does not delay the others.
type lane struct {
	*Service
	target           Target
	all              *sync.WaitGroup
	yieldsToVisitors bool
	slots            chan struct{} // slots has a token for each instance that counts against the bound.
	added            chan struct{}
	queue            []*backlog // guarded by the service's lock
}

// backlog has one instance's due timers. The service's lock guards it.
type backlog struct {
	owner    *owner
	timers   []*timer
	senders  int // senders counts the goroutines that are delivering the timers. It is zero until the backlog gets a slot.
	freeSlot func()
}

func (l *lane) add(ctx context.Context, t *timer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := t.owner.backlog; b != nil {
		b.timers = append(b.timers, t)
		if b.senders > 0 {
			l.dispatch(ctx, b)
		}
		return
	}
	t.owner.backlog = &backlog{owner: t.owner, timers: []*timer{t}}
	l.queue = append(l.queue, t.owner.backlog)
	wait.Notify(l.added)
}

func (l *lane) run(ctx context.Context) {
	for {
		select {
		case <-l.added:
		case <-ctx.Done():
			return
		}
		l.mu.Lock()
		queue := l.queue
		l.queue = nil
		l.mu.Unlock()
		for _, b := range queue {
			select {
			case l.slots <- struct{}{}:
			case <-ctx.Done():
				return
			}
			if l.yieldsToVisitors && l.target.VisitorsWait() {
				time.Sleep(visitorPause)
			}
			free := sync.OnceFunc(func() { <-l.slots })
			limit := time.AfterFunc(slotTime, free)
			l.mu.Lock()
			b.freeSlot = func() { limit.Stop(); free() }
			l.dispatch(ctx, b)
			l.mu.Unlock()
		}
	}
}

// dispatch starts as many of b's deliveries as are allowed at once. The caller holds the lock.
func (l *lane) dispatch(ctx context.Context, b *backlog) {
	for len(b.timers) > 0 && b.senders < instanceTicks && ctx.Err() == nil {
		t := b.timers[0]
		b.timers = b.timers[1:]
		b.senders++
		l.all.Go(func() {
			l.deliver(ctx, t)
			l.mu.Lock()
			defer l.mu.Unlock()
			b.senders--
			l.dispatch(ctx, b)
		})
	}
	if b.senders == 0 {
		b.owner.backlog = nil
		b.freeSlot()
	}
}

func (l *lane) deliver(ctx context.Context, t *timer) {
	defer l.target.Rearmed(t.owner.id)
	b := l.begin()
	tick := t.tick()
	began := b.now
	current := !t.changed
	if !current {
		b.takeBack(t)
	}
	b.end()
	if !current {
		return
	}
	tick.Sending = func() bool { return l.sending(t, tick.occurrence()) }
	result := l.send(tick)
	b = l.begin()
	defer b.end()
	if b.passOn(t, result) || ctx.Err() != nil && !result.isFinal() {
		return // The timer stays due for the next node process, because the shutdown may have caused the failure.
	}
	if !result.Began.IsZero() {
		began = earlier(began, result.Began)
	}
	b.conclude(t, tick, result, earlier(began, b.now)) // The clock may have been set back meanwhile.
}

// sending implements [Tick.Sending].
func (s *Service) sending(t *timer, o Occurrence) bool {
	b := s.begin()
	defer b.end()
	if t.changed || s.successor != nil {
		return false
	}
	s.sent[t] = o
	if t.Kind == journal.Schedule && t.Sent == 0 {
		t.Sent = b.now.UnixMilli()
		b.store(t)
	}
	return true
}
