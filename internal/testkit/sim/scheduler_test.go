package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"
)

// scheduler makes a run depend only on its seed. It does one thing at a time, and then
// waits until every goroutine in the synctest bubble is blocked.
//
// Only the scheduler's goroutine draws random numbers, writes the trace or touches the world.
// Production code, on any goroutine, reaches the scheduler through tell.
type scheduler struct {
	random *rand.Rand
	began  time.Time
	events []*event // events is sorted by time, and then by order of creation.

	trace     []string
	violation string         // violation is the first broken invariant, which ends the run.
	reached   map[string]int // counts situations

	told  chan struct{} // has a token when the inbox may have a message
	mu    sync.Mutex    // guards inbox
	inbox []message
}

type event struct {
	at        time.Time
	do        func()
	cancelled atomic.Bool
}

type message struct {
	from string
	do   func()
}

func newScheduler(seed uint64) *scheduler {
	return &scheduler{random: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), reached: make(map[string]int), told: make(chan struct{}, 1)}
}

// after arranges a step.
func (s *scheduler) after(d time.Duration, do func()) { s.add(&event{at: time.Now().Add(d), do: do}) }

func (s *scheduler) add(e *event) {
	at, _ := slices.BinarySearchFunc(s.events, e.at, func(other *event, t time.Time) int { return cmp.Or(other.at.Compare(t), -1) })
	s.events = slices.Insert(s.events, at, e)
}

// tell runs do at the end of the current step. do must not call production code. Messages are ordered by sender
// and not by arrival, so goroutines that may run at the same time must use different sender names.
func (s *scheduler) tell(from string, do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inbox = append(s.inbox, message{from: from, do: do})
	select {
	case s.told <- struct{}{}:
	default:
	}
}

// endStep waits for everything that a step has started, and then handles the messages.
func (s *scheduler) endStep() {
	synctest.Wait()
	s.mu.Lock()
	inbox := s.inbox
	s.inbox = nil
	select {
	case <-s.told:
	default:
	}
	s.mu.Unlock()
	slices.SortStableFunc(inbox, func(a, b message) int { return cmp.Compare(a.from, b.from) })
	for _, m := range inbox {
		m.do()
	}
}

// runUntil takes steps until done holds, and reports false if the time runs
// out or an invariant is broken first.
func (s *scheduler) runUntil(limit time.Duration, done func() bool) bool {
	end := time.Now().Add(limit)
	for s.endStep(); s.violation == "" && !done(); s.endStep() {
		for len(s.events) > 0 && s.events[0].cancelled.Load() {
			s.events = s.events[1:]
		}
		switch {
		case len(s.events) > 0 && !s.events[0].at.After(time.Now()):
			next := s.events[0]
			s.events = s.events[1:]
			next.do()
		case !time.Now().Before(end):
			return false
		case len(s.events) > 0 && s.events[0].at.Before(end):
			s.sleepUntil(s.events[0].at)
		default:
			s.sleepUntil(end)
		}
	}
	return s.violation == ""
}

func (s *scheduler) runFor(d time.Duration) { s.runUntil(d, func() bool { return false }) }

// sleepUntil returns early if one of the gate's or the timer service's own timers has led to a message.
func (s *scheduler) sleepUntil(t time.Time) {
	timer := time.NewTimer(time.Until(t))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-s.told:
	}
}

func (s *scheduler) logf(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf("%11.6f ", time.Since(s.began).Seconds())+fmt.Sprintf(format, args...))
}

// require ends the run unless an invariant holds.
func (s *scheduler) require(holds bool, broken invariant, format string, args ...any) {
	if !holds && s.violation == "" {
		s.violation = fmt.Sprintf("[%s] %s", broken, fmt.Sprintf(format, args...))
		s.logf("BROKEN %s", s.violation)
	}
}

func (s *scheduler) oneIn(n int) bool { return s.random.IntN(n) == 0 }

// upTo returns a time below one of the limits.
func (s *scheduler) upTo(limits ...time.Duration) time.Duration {
	return time.Duration(1 + s.random.Int64N(int64(pick(s, limits...))))
}

// moment returns how long an event takes to travel: next to no time, but now and then it is late.
func (s *scheduler) moment() time.Duration {
	if s.oneIn(12) {
		return s.upTo(500 * time.Millisecond)
	}
	return s.upTo(2 * time.Millisecond)
}

// delay is a moment or, quite often, long enough for a lot to happen meanwhile.
func (s *scheduler) delay() time.Duration {
	if s.oneIn(4) {
		return s.upTo(2 * time.Second)
	}
	return s.moment()
}

func pick[T any](s *scheduler, among ...T) T { return among[s.random.IntN(len(among))] }
