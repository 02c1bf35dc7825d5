package budget_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/supervise/budget"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

const (
	size      = 100 // of every instance
	startTime = 100 * time.Millisecond
)

// node is a meter and a supervisor, whose instances are all of one app.
type node struct {
	t      *testing.T
	budget *budget.Budget
	visits sync.WaitGroup
	hurry  chan struct{} // closed when "timer-visited" gets its visitor

	mu        sync.Mutex // guards the rest
	awake     map[name.Instance]*supervisor.Resident
	short     bool
	swap      int64
	peak      int
	story     []string
	crowdings int
}

// withNode runs a test on fake time, with room for so many instances.
func withNode(t *testing.T, room int64, starts int, test func(*node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{t: t, hurry: make(chan struct{}), swap: 100, awake: make(map[name.Instance]*supervisor.Resident)}
		n.budget = budget.New(budget.Config{Memory: room * size, Starts: starts, Meter: n, Machine: n.machine})
		go n.budget.Run(t.Context(), n)
		test(n)
		n.visits.Wait()
	})
}

func (n *node) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

// machine has room in swap for a little more than n.swap hibernators.
func (n *node) machine() (m memory.Machine) {
	n.locked(func() {
		m = memory.Machine{Total: 100, Available: 100, Swap: n.swap*size + size/100}
		if n.short {
			m.Available = 0
		}
		m.FreeSwap = m.Swap
		for _, r := range n.awake {
			if r.Hibernating {
				m.FreeSwap -= size
			}
		}
	})
	return m
}

func (*node) Footprints() map[name.App]int64 { return map[name.App]int64{"app": size} }

func (n *node) Readings() map[name.Instance]meter.Reading {
	all := make(map[name.Instance]meter.Reading)
	for _, r := range n.Residents() {
		all[r.Instance] = meter.Reading{Bytes: size}
		if r.Hibernating {
			all[r.Instance] = meter.Reading{Bytes: size / 50, Swapped: size}
		}
	}
	return all
}

func (n *node) Residents() (all []supervisor.Resident) {
	n.locked(func() {
		for _, r := range n.awake {
			all = append(all, *r)
		}
	})
	return all
}

func (n *node) Evict(i name.Instance) {
	time.Sleep(time.Nanosecond) // So that it comes after a start of the same instant, in every run.
	n.locked(func() {
		delete(n.awake, i)
		if len(n.story) < 100 {
			n.story = append(n.story, "-"+i.Local())
		}
	})
}

func (n *node) Hibernate(i name.Instance) {
	time.Sleep(time.Nanosecond)
	n.locked(func() {
		n.awake[i].CanHibernate, n.awake[i].Hibernating = false, true
		n.story = append(n.story, "~"+i.Local())
	})
	n.budget.NotifyPagedOut()
}

// visit returns once an instance has served a request. Those whose names begin with "busy" stay so,
// "timer" are not urgent, and "bear" can hibernate.
func (n *node) visit(local string) {
	i := name.Instance("app/" + local)
	r := &supervisor.Resident{Instance: i, Pinned: local == "pinned", CanHibernate: strings.HasPrefix(local, "bear")}
	r.Evictable = !r.Pinned && !strings.HasPrefix(local, "busy")
	var isAwake bool
	n.locked(func() {
		isAwake = n.awake[i] != nil
		if isAwake {
			n.awake[i].IdleSince = time.Now()
		}
	})
	if isAwake {
		return
	}
	start := budget.Start{Instance: i, Urgent: n.hurry, Delayed: func(string) { n.locked(func() { n.crowdings++ }) }}
	if !strings.HasPrefix(local, "timer") {
		start.Urgent = always()
	} else if local != "timer-visited" {
		start.Urgent = nil
	}
	turn, err := n.budget.Await(n.t.Context(), start)
	if err != nil {
		n.t.Error(err)
		return
	}
	defer turn.End()
	n.locked(func() { n.story = append(n.story, local) })
	time.Sleep(startTime)
	r.ReadyAt, r.IdleSince = time.Now(), time.Now()
	n.locked(func() { n.awake[i] = r; n.peak = max(n.peak, len(n.awake)) })
}

func always() chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}

// send begins visits, one just after another.
func (n *node) send(locals ...string) {
	for _, local := range locals {
		n.visits.Go(func() { n.visit(local) })
		time.Sleep(time.Millisecond)
	}
}

func (n *node) expect(want string) {
	n.t.Helper()
	n.visits.Wait()
	n.locked(func() {
		if got := strings.Join(n.story, " "); got != want {
			n.t.Errorf("got %q, want %q", got, want)
		}
		n.story = nil
	})
}

func TestStartsAreBoundedAndVisitorsGoFirst(t *testing.T) {
	withNode(t, 0, 1, func(n *node) {
		began := time.Now()
		n.send("a", "timer1", "b", "timer2", "c")
		n.expect("a b c timer1 timer2")
		if time.Since(began) != 5*startTime {
			t.Errorf("five starts in a row took %s", time.Since(began))
		}
	})
}

func TestSlowOrCancelledStartHoldsUpNoOtherForLong(t *testing.T) {
	withNode(t, 0, 1, func(n *node) {
		slow, _ := n.budget.Await(n.t.Context(), budget.Start{Instance: "app/slow"})
		ctx, cancel := context.WithTimeout(n.t.Context(), time.Second)
		defer cancel()
		if _, err := n.budget.Await(ctx, budget.Start{Instance: "app/gone", Urgent: always()}); err == nil {
			t.Error("two started at once")
		}
		n.send("a")
		n.expect("a")
		slow.End()
		slow.End()
		began := time.Now()
		n.send("b", "c")
		n.expect("b c")
		if time.Since(began) != 2*startTime {
			t.Errorf("two starts took %s", time.Since(began))
		}
	})
}

func TestTimersWakeIsNotStarvedByVisitors(t *testing.T) {
	withNode(t, 0, 1, func(n *node) {
		n.send("a", "b", "timer")
		for visitor := range 400 {
			n.send(fmt.Sprint(visitor))
			time.Sleep(startTime / 2)
		}
		n.visits.Wait()
		if at := slices.Index(n.story, "timer"); at < 10 || at > 250 {
			t.Errorf("it was start %d", at)
		}
	})
}

func TestLeastRecentlyUsedGoesAndBusyOnesNever(t *testing.T) {
	withNode(t, 4, 4, func(n *node) {
		n.send("busy", "a", "b")
		n.expect("busy a b")
		time.Sleep(time.Minute)
		n.visit("a")
		time.Sleep(time.Minute)
		n.expect("")
		n.visit("c")
		time.Sleep(time.Minute)
		n.expect("c -b")
	})
}

func TestManyWaitersAreServedInOrderWithinTheBudget(t *testing.T) {
	withNode(t, 5, 8, func(n *node) {
		var want []string
		for visitor := range 30 {
			want = append(want, fmt.Sprint(visitor))
		}
		n.send(want...)
		n.visits.Wait()
		n.locked(func() {
			started := slices.DeleteFunc(slices.Clone(n.story), func(s string) bool { return s[0] == '-' })
			for at, local := range started {
				if due := slices.Index(want, local); due < at-4 || due > at+4 { // Five begin at the same moment.
					t.Fatalf("they started in the order %v", started)
				}
			}
			if len(started) != len(want) || n.peak > 5 || n.crowdings > 0 {
				t.Errorf("%d started, %d were awake at once, and %d had no room", len(started), n.peak, n.crowdings)
			}
		})
	})
}

func TestWakeStartsBeyondTheBudgetOnlyWhenAllStayBusy(t *testing.T) {
	withNode(t, 1, 4, func(n *node) {
		n.visit("busy1")
		began := time.Now()
		n.send("busy2", "busy3")
		n.expect("busy1 busy2 busy3")
		if n.crowdings != 2 || time.Since(began).Round(time.Second) != 10*time.Second {
			t.Errorf("%d were told, after %s", n.crowdings, time.Since(began))
		}
	})
}

func TestWakeThatCanNeverFitDoesNotWait(t *testing.T) {
	withNode(t, 1, 4, func(n *node) {
		n.visit("pinned")
		began := time.Now()
		n.visit("a")
		if n.crowdings != 1 || time.Since(began) > time.Second {
			t.Errorf("%d were told, after %s", n.crowdings, time.Since(began))
		}
	})
}

func TestRoomIsMadeForLaunchesThatTookNoTurn(t *testing.T) {
	withNode(t, 2, 4, func(n *node) {
		time.Sleep(time.Minute)
		for _, i := range []name.Instance{"app/a", "app/b", "app/c"} {
			n.locked(func() {
				n.awake[i] = &supervisor.Resident{Instance: i, Evictable: true, ReadyAt: time.Now(), IdleSince: time.Now()}
			})
			n.budget.Notify()
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute)
		n.expect("-a -b")
	})
}

func TestVisitorGoesAheadOfALongBacklog(t *testing.T) {
	withNode(t, 0, 1, func(n *node) {
		for timer := range 300 {
			n.send(fmt.Sprint("timer", timer))
		}
		n.send("timer-visited")
		time.Sleep(20 * time.Second)
		n.send("a")
		close(n.hurry)
		n.visits.Wait()
		if first, second := slices.Index(n.story, "a"), slices.Index(n.story, "timer-visited"); max(first, second) > 210 {
			t.Errorf("they came at start 200 or so, and were starts %d and %d", first, second)
		}
	})
}

func TestTwoThatDoNotFitTogetherDoNotThrash(t *testing.T) {
	withNode(t, 1, 4, func(n *node) {
		for _, local := range []string{"a", "b"} {
			n.visits.Go(func() {
				for began := time.Now(); time.Since(began) < 4*time.Minute; time.Sleep(1500 * time.Millisecond) {
					n.visit(local)
				}
			})
		}
		n.visits.Wait()
		n.locked(func() {
			if starts := len(n.story) / 2; starts < 20 || starts > 35 || n.peak > 1 {
				t.Errorf("there were %d starts in four minutes, and %d awake at once", starts, n.peak)
			}
		})
	})
}

func TestMachinesPressureEvictsOneAtATime(t *testing.T) {
	withNode(t, 100, 4, func(n *node) {
		n.send("a", "b", "c")
		n.expect("a b c")
		time.Sleep(time.Minute + time.Second/2)
		n.locked(func() { n.short = true })
		time.Sleep(4 * time.Second)
		n.locked(func() { n.short = false })
		time.Sleep(time.Minute)
		n.expect("-a -b")
	})
}

func TestAppsThatCanHibernateDoSoBeforeAnyIsStopped(t *testing.T) {
	withNode(t, 4, 1, func(n *node) {
		n.send("old", "bear1", "bear2")
		n.expect("old bear1 bear2")
		for _, next := range []struct{ visit, story string }{{"a", "a ~bear1"}, {"b", "~bear2 b"}, {"c", "-old c"}} {
			time.Sleep(time.Minute)
			n.send(next.visit)
			time.Sleep(time.Minute)
			n.expect(next.story)
		}
	})
}

func TestNoAppIsStoppedWhileAnotherIsAboutToBeAbleToHibernate(t *testing.T) {
	withNode(t, 3, 1, func(n *node) {
		n.send("old")
		time.Sleep(time.Minute)
		n.send("bear", "new")
		time.Sleep(time.Minute)
		n.expect("old bear new ~bear")
	})
}

func TestOldestHibernatorsSleepWhenSwapRunsShortEvenWithNoBudget(t *testing.T) {
	withNode(t, 0, 1, func(n *node) {
		n.send("awake", "bear1", "bear2", "bear3", "bear4", "bear5", "bear6")
		n.expect("awake bear1 bear2 bear3 bear4 bear5 bear6")
		for _, local := range []string{"bear6", "bear5", "bear4", "bear3", "bear2", "bear1"} {
			n.Hibernate(name.Instance("app/" + local))
		}
		time.Sleep(time.Minute)
		n.expect("~bear6 ~bear5 ~bear4 ~bear3 ~bear2 ~bear1")
		n.locked(func() { n.swap = 3 })
		n.budget.NotifyPagedOut()
		time.Sleep(time.Millisecond)
		n.expect("-bear1 -bear2")
		time.Sleep(time.Minute)
		n.expect("-bear3 -bear4")
	})
}

func TestAppInSteadyUseDoesNotKeepIdleAppsFromBeingStopped(t *testing.T) {
	withNode(t, 2, 1, func(n *node) {
		n.send("old", "bear")
		n.visits.Wait()
		for range 12 {
			time.Sleep(500 * time.Millisecond)
			n.visit("bear")
		}
		n.expect("old bear -old")
	})
}
