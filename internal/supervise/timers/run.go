package timers

import (
	"container/heap"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// clockCheck is the longest that a jump of the wall clock goes unnoticed.
	clockCheck = 10 * time.Second
	// maxDrift is how far the wall clock may fall behind before that counts as a jump.
	maxDrift = 2 * time.Second
	// instanceTicks is how many ticks one instance gets at once.
	instanceTicks = 32
	// awakeTicks is how many awake instances get ticks at once.
	awakeTicks = 256
	// slotTime is how long one instance counts against a lane's bound. Without it,
	// a few slow apps could delay every timer.
	slotTime = 5 * time.Second
	// visitorPause is how long each wake for a timer is delayed while visitors are waiting.
	visitorPause = 20 * time.Millisecond
)

// MaxRun is how long a tick or a job may run.
const MaxRun = 30 * time.Minute

// ErrOverran is the error of a tick or a job that was ended at MaxRun.
var ErrOverran = fmt.Errorf("it ran for more than %s", human.Duration(MaxRun))

// Tick is one attempt at a timer's occurrence.
type Tick struct {
	Instance name.Instance
	ID       name.ID
	Kind     journal.TimerKind
	Name     string
	Path     string // Path is set only for a once timer.
	At       time.Time
	Attempt  int // starts at 1

	// Sending must be called once the instance is awake, before the tick is sent. If it returns false, the
	// timer has been changed or deleted meanwhile: send nothing, and return the zero Result.
	Sending func() bool
}

// What names the tick's timer, as in "schedule sweep".
func (t Tick) What() string { return describe(t.Kind, t.Name) }

// Result is the outcome of a delivery.
type Result struct {
	Outcome journal.Outcome `json:"outcome"`
	Status  *int            `json:"status"`
	Detail  string          `json:"detail"`
	Release name.Release    `json:"release"`
	// Began, unless zero, is when the work began. An adopted job began under an earlier node process.
	Began time.Time `json:"began,omitzero"`
}

// Target is where ticks go.
type Target interface {
	// Deliver wakes the instance and delivers the tick. For an alarm or a warm period it only
	// wakes the instance. It must return once the instance has been stopped.
	Deliver(Tick) Result
	// Rearmed says that an instance's earliest timer may have changed.
	Rearmed(name.ID)
	Awake(name.ID) bool
	VisitorsWait() bool
}

// Run delivers timers as they come due. When ctx ends, it waits for the deliveries in progress and returns.
func (s *Service) Run(ctx context.Context, target Target) {
	if s.cfg.Paused {
		return
	}
	var all sync.WaitGroup
	defer all.Wait()
	newLane := func(width int, yieldsToVisitors bool) *lane {
		l := &lane{Service: s, target: target, all: &all, yieldsToVisitors: yieldsToVisitors, slots: make(chan struct{}, width), added: make(chan struct{}, 1)}
		all.Go(func() { l.run(ctx) })
		return l
	}
	awake, asleep := newLane(awakeTicks, false), newLane(s.cfg.Wakes, true)

	s.rewind()
	wall, steady := s.cfg.Now().Round(0), time.Now()
	for {
		now := s.cfg.Now().Round(0)
		if time.Since(steady)-now.Sub(wall) > maxDrift {
			s.rewind()
		}
		wall, steady = now, time.Now()

		due, wait := s.takeDue(now)
		for _, t := range due {
			if target.Awake(t.owner.id) {
				awake.add(ctx, t)
			} else {
				asleep.add(ctx, t)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		case <-wait:
		}
	}
}

// takeDue removes the due timers from the heap. again fires when it is time for the next call.
func (s *Service) takeDue(now time.Time) (due []*timer, again <-chan time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.due) > 0 && s.due[0].Next <= now.UnixMilli() {
		t := heap.Pop(&s.due).(*timer)
		t.delivering, due = true, append(due, t)
	}
	if len(s.due) > 0 {
		again = time.After(min(time.UnixMilli(s.due[0].Next).Sub(now), clockCheck))
	}
	return due, again
}

func (t *timer) tick() Tick {
	return Tick{
		Instance: t.owner.name, ID: t.owner.id, Kind: t.Kind, Name: t.Name, Path: t.Path,
		At: time.UnixMilli(t.At), Attempt: t.Attempts + 1,
	}
}

// RunNow delivers one extra tick of a schedule, with no retry, and returns the run.
func (s *Service) RunNow(r catalog.Resolved, schedule string, target Target) (journal.Run, error) {
	s.mu.Lock()
	t := s.find(r.ID, journal.Schedule, schedule)
	switch {
	case t == nil || t.deleted:
		s.mu.Unlock()
		return journal.Run{}, fault.NotFound.Errorf("%s has no schedule %q; `torpor schedule ls %[1]s` lists them", r.Name, schedule)
	case t.delivering:
		s.mu.Unlock()
		return journal.Run{}, fault.Conflict.Errorf("schedule %s is running now, and never overlaps itself", schedule)
	}
	s.due.remove(t)
	t.delivering = true
	tick, began := t.tick(), s.cfg.Now()
	s.mu.Unlock()

	tick.At = began.Truncate(time.Second)
	tick.Attempt = 1
	tick.Sending = func() bool { return true }
	result := target.Deliver(tick)
	defer target.Rearmed(r.ID)
	b := s.begin()
	defer b.end()
	b.takeBack(t)
	b.record(tick, result, began)
	return *b.entry.Run, nil
}
