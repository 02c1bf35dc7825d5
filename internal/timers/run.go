package timers

import (
	"container/heap"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/name"
)

const (
	// clockCheck is how soon a jump of the wall clock is noticed.
	clockCheck = 10 * time.Second
	// maxDrift is how far the wall clock may fall behind before that counts as a jump.
	maxDrift = 2 * time.Second
	// awakeTicks is how many ticks go at once to instances that are awake.
	awakeTicks = 256
	// maxTurn is how long one delivery counts against such a bound. Longer, and
	// a few slow apps could hold up everyone's timers.
	maxTurn = 5 * time.Second
	// courtesy is how long each wake for a timer holds back while visitors wait.
	courtesy = 20 * time.Millisecond
)

// Tick is one attempt at a timer's occurrence.
type Tick struct {
	Instance name.Instance
	ID       name.ID
	Kind     journal.TimerKind
	Name     string
	Path     string // of a once timer
	At       time.Time
	Attempt  int // from 1
}

// What names the tick's timer, as in "schedule sweep".
func (t Tick) What() string { return describe(t.Kind, t.Name) }

// Result is how a delivery ended.
type Result struct {
	Outcome journal.Outcome
	Status  *int
	Detail  string
	Release name.Release
	Began   time.Time // if not zero, when the work began: a job may date from an earlier node
}

// Target is where ticks go.
type Target interface {
	// Deliver wakes the instance and delivers the tick. An alarm and a warm
	// period only wake. It must return once the instance has been halted.
	Deliver(Tick) Result
	// Rearmed says that an instance's earliest timer may have changed.
	Rearmed(name.ID)
	Awake(name.ID) bool
	VisitorsWait() bool
}

// Run delivers timers as they come due until ctx ends, and then waits for the
// deliveries under way.
func (s *Service) Run(ctx context.Context, target Target) {
	var all sync.WaitGroup
	defer all.Wait()
	newLane := func(width int, polite bool) *lane {
		l := &lane{Service: s, target: target, all: &all, polite: polite, turns: make(chan struct{}, width), added: make(chan struct{}, 1)}
		all.Go(func() { l.run(ctx) })
		return l
	}
	awake, asleep := newLane(awakeTicks, false), newLane(s.cfg.Wakes, true)

	wall, steady := s.cfg.Now().Round(0), time.Now()
	for {
		now := s.cfg.Now().Round(0)
		if time.Since(steady)-now.Sub(wall) > maxDrift {
			b := s.begin()
			b.rewind()
			b.end()
		}
		wall, steady = now, time.Now()

		due, wait := s.takeDue(now)
		for _, t := range due {
			if target.Awake(t.owner.id) {
				awake.add(t)
			} else {
				asleep.add(t)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-s.moved:
		case <-wait:
		}
	}
}

// takeDue takes out the timers that are due, and returns when to look again.
func (s *Service) takeDue(now time.Time) (due []*timer, again <-chan time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.due) > 0 && s.due[0].Next <= now.UnixMilli() {
		t := heap.Pop(&s.due).(*timer)
		t.out, due = true, append(due, t)
	}
	if len(s.due) > 0 {
		again = time.After(min(time.UnixMilli(s.due[0].Next).Sub(now), clockCheck))
	}
	return due, again
}

// lane delivers timers in order, a bounded number at once.
type lane struct {
	*Service
	target Target
	all    *sync.WaitGroup
	polite bool
	turns  chan struct{} // holds a token for each delivery that counts
	added  chan struct{}
	queue  []*timer // guarded by the service's lock; bounded by the number of timers
}

func (l *lane) add(t *timer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, t)
	select {
	case l.added <- struct{}{}:
	default:
	}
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
		for _, t := range queue {
			select {
			case l.turns <- struct{}{}:
			case <-ctx.Done():
				return
			}
			if l.polite && l.target.VisitorsWait() {
				time.Sleep(courtesy)
			}
			l.all.Go(func() {
				endTurn := sync.OnceFunc(func() { <-l.turns })
				defer endTurn()
				defer time.AfterFunc(maxTurn, endTurn).Stop()
				l.deliver(ctx, t)
			})
		}
	}
}

func (l *lane) deliver(ctx context.Context, t *timer) {
	defer l.target.Rearmed(t.owner.id)
	b := l.begin()
	tick, began, current := t.tick(), b.now, !t.changed
	if !current {
		b.takeBack(t)
	}
	b.end()
	if !current {
		return
	}
	result := l.target.Deliver(tick)
	if ctx.Err() != nil && result.Outcome != journal.Done && result.Outcome != journal.Refused {
		return // The shutdown may have caused it. It stays due for the next node.
	}
	b = l.begin()
	defer b.end()
	if !result.Began.IsZero() && result.Began.Before(began) {
		began = result.Began
	}
	// The clock may have been set back meanwhile.
	b.conclude(t, tick, result, slices.MinFunc([]time.Time{began.Round(0), b.now.Round(0)}, time.Time.Compare))
}

func (t *timer) tick() Tick {
	return Tick{
		Instance: t.owner.name, ID: t.owner.id, Kind: t.Kind, Name: t.Name, Path: t.Path,
		At: time.UnixMilli(t.At), Attempt: t.Attempts + 1,
	}
}

// RunNow delivers one extra tick of a schedule, once, and returns its run.
func (s *Service) RunNow(r catalog.Resolved, schedule string, target Target) (journal.Run, error) {
	s.mu.Lock()
	t := s.find(r.ID, journal.Schedule, schedule)
	switch {
	case t == nil || t.deleted:
		s.mu.Unlock()
		return journal.Run{}, fault.NotFound.Errorf("%s has no schedule %q; `torpor schedule ls %[1]s` lists them", r.Name, schedule)
	case t.out:
		s.mu.Unlock()
		return journal.Run{}, fault.Conflict.Errorf("schedule %s is running now, and never overlaps itself", schedule)
	}
	s.due.remove(t)
	t.out = true
	tick, began := t.tick(), s.cfg.Now()
	s.mu.Unlock()

	tick.At, tick.Attempt = began.Truncate(time.Second), 1
	result := target.Deliver(tick)
	defer target.Rearmed(r.ID)
	b := s.begin()
	defer b.end()
	b.takeBack(t)
	b.record(tick, result, began)
	return *b.entry.Run, nil
}
