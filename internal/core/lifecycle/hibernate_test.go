package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

const hibernateTime = 2 * time.Minute

func hibernatingWorld(t *testing.T) *world {
	w := awakeWorld(t)
	w.configure(func(c *settings) { c.Hibernate = hibernateTime })
	w.hibernate()
	return w
}

func (w *world) hibernate() {
	w.t.Helper()
	w.log = nil
	w.pass(hibernateTime - 1)
	w.expect()
	w.pass(1)
	w.expect("close if idle", "page out 1", "event nap/idle")
	w.step(Paged{Launch: w.ID})
	w.expect("event hibernate/idle")
}

func (w *world) expectPhase(want Phase) {
	w.t.Helper()
	if got := w.state.Phase(); got != want {
		w.t.Fatalf("it is %s, and not %s: %q", got, want, w.log)
	}
}

func TestNapDeepensToHibernationAndEndsInSleep(t *testing.T) {
	w := nappingWorld(t)
	w.configure(func(c *settings) { c.Hibernate = hibernateTime })
	w.pass(hibernateTime - napTime)
	w.expect("page out 1")
	w.expectPhase(PhaseNapping)
	w.step(Paged{Launch: w.ID})
	w.expectPhase(PhaseHibernating)
	w.pass(idle - hibernateTime)
	w.expect("event hibernate/idle", "thaw 1", "open", "close if idle", "event resume/idle", "journal")
}

func TestVisitorEndsAPageOutWithoutWaitingForIt(t *testing.T) {
	w := awakeWorld(t)
	w.configure(func(c *settings) { c.Hibernate = hibernateTime })
	w.pass(hibernateTime)
	w.visit()
	w.step(Paged{Launch: w.ID})
	w.expect("close if idle", "page out 1", "event nap/idle", "thaw 1", "open", "event thaw/request")
}

func TestLaunchThatCannotPageOutNaps(t *testing.T) {
	w := hibernatingWorld(t)
	w.step(Paged{Launch: w.ID, Obstacle: "no swap"})
	w.expect("event nap/failure")
	w.expectPhase(PhaseNapping)
	check.Equal(t, "the budget may ask it to hibernate", w.state.CanHibernateNow(w.input()), false)
	w.step(Paged{Launch: w.ID})
	w.expectPhase(PhaseHibernating)
}

func TestCatchUpIsSilentUnlessItFindsWork(t *testing.T) {
	for work, want := range map[string][]string{"": {"page out 1"}, "it computes": {"thaw 1", "event resume/busy", "open", "measure 5s"}} {
		w := hibernatingWorld(t)
		w.configure(func(c *settings) { c.WatchesWork = true })
		w.step(FrozenTooLong{Launch: w.ID})
		w.pass(catchUpTime)
		w.expect("catch up 1", "measure 200ms")
		w.expectPhase(PhaseHibernating)
		w.step(Measured{Launch: w.ID, Work: work})
		w.expect(want...)
	}
}

func TestKeptStreamAllowsHibernationButNoSleepAndItsTrafficResumes(t *testing.T) {
	w := awakeWorld(t)
	w.traffic.Kept = 1
	w.configure(func(c *settings) { c.Hibernate = hibernateTime })
	w.hibernate()
	w.step(Evicted{})
	w.pass(2 * idle)
	w.expect()
	w.traffic.LastVisit = w.now
	w.step(Look{})
	w.expect("thaw 1", "open", "event resume/request")
	w.order(OrderSleep)
	w.pass(w.config.Drain)
	w.write(nil)
	check.Equal(t, "it was stopped under its stream", w.signalled, false)
}

func TestDependencyRestsAsItsDependentsDo(t *testing.T) {
	w := awakeWorld(t)
	w.traffic.Kept = 2 // These are the connections of a pool.
	tell := func(rest Rest) { w.configure(func(c *settings) { c.Dependents, c.DependentsRest = 1, rest }) }
	tell(Running)
	w.pass(idle)
	w.expect()
	tell(PagedOut)
	w.step(Paged{Launch: w.ID})
	w.expect("close if idle", "page out 1", "event nap/idle", "event hibernate/idle")
	tell(CatchingUp)
	w.pass(idle)
	w.expect("catch up 1")
	tell(PagedOut)
	w.pass(idle)
	tell(Running)
	w.expect("page out 1", "thaw 1", "open", "event resume/needed")

	w.configure(func(c *settings) { c.MustProve = true })
	tell(PagedOut)
	w.pass(idle)
	w.expect()
}

func TestHibernatorWaitsForItsTurnToSleepAndAVisitorDoesNot(t *testing.T) {
	w := hibernatingWorld(t)
	w.hasNoStopTurn = true
	w.pass(idle)
	w.expect()
	w.hasNoStopTurn = false
	w.pass(turnPause)
	w.expect("thaw 1", "open", "close if idle", "event resume/idle", "journal")
	check.Equal(t, "it has the turn as it stops", w.state.HasStopTurn(w.input()), true)
	w.visit()
	check.Equal(t, "it has the turn once visited", w.state.HasStopTurn(w.input()), false)
}

func TestShutdownStopsHibernatorsInTurnOnlyWhileThatLeavesThemTheirGrace(t *testing.T) {
	for _, end := range []func(*world){
		func(w *world) { w.pass(1) },
		func(w *world) { w.configure(func(c *settings) { c.Hurried = true }) },
	} {
		w := hibernatingWorld(t)
		w.hasNoStopTurn = true
		w.configure(func(c *settings) { c.StopFor = ByShutdown })
		w.pass(shutdownTurnWait - 1)
		w.expect("refuse stopped")
		end(w)
		w.write(nil)
		check.Equal(t, "it has been signalled", w.signalled, true)
	}
}

func TestCrowdedInstanceHibernatesThroughAWarmPeriodAndDoesNotSleep(t *testing.T) {
	w := awakeWorld(t)
	w.timers.WarmUntil = w.now.Add(4 * idle)
	w.configure(func(c *settings) { c.Hibernate = hibernateTime })
	w.pass(2 * idle)
	w.step(Crowded{})
	w.step(Paged{Launch: w.ID})
	w.pass(idle)
	w.expect("close if idle", "page out 1", "event nap/memory", "event hibernate/memory")
}

func TestWorkerThatKeepsItsMemoryIsNamed(t *testing.T) {
	w := workerWorld(t)
	w.configure(func(c *settings) { c.Hibernate = hibernateTime })
	w.pass(hibernateTime)
	mailer := w.state.AuxLaunches[slices.IndexFunc(w.state.AuxLaunches, func(aux AuxLaunch) bool { return aux.Name == "mailer" })].ID
	w.step(Paged{Launch: mailer, Obstacle: "swap is full"})
	w.step(Paged{Launch: w.ID})
	check.Equal(t, "the note", w.state.Hibernation().Note, "worker mailer keeps its memory, as swap is full")
	w.step(Paged{Launch: mailer})
	check.Equal(t, "the note once swap has room", w.state.Hibernation().Note, "")
}

func TestCrowdedInstanceHibernatesEarlyOnlyIfItMay(t *testing.T) {
	w := awakeWorld(t)
	w.step(Crowded{})
	w.expect()
	w.configure(func(c *settings) { c.Hibernate, c.NeverSleep = hibernateTime, true })
	w.step(Crowded{})
	w.expect("close if idle", "page out 1", "event nap/memory")
	w.visit()
	w.finishRequests()
	w.hibernate()
}

func TestAppThatResumesMoreSlowlyThanItStartsSleepsInstead(t *testing.T) {
	const start = time.Second
	w := hibernatingWorld(t)
	w.order(OrderRestart)
	w.write(nil)
	w.vanish()
	w.pass(start)
	w.getReady()
	w.write(nil)
	w.pass(time.Second)
	w.restartNode() // The next node process must know the time of the start too.
	w.hibernate()
	for _, took := range []time.Duration{start + 1, start + 1, start, start + 1, start + 1} {
		w.resumeTime = took
		w.visit()
		w.finishRequests()
		w.hibernate()
	}
	w.visit()
	w.finishRequests()
	w.pass(hibernateTime)
	w.write(nil)
	w.vanish()
	w.expectPhase(PhaseAsleep)
	check.Equal(t, "it is explained", w.state.SleepsInstead(w.input()) != nil, true)

	w.pass(slowResumeLife)
	w.visit()
	w.getReady()
	w.finishRequests()
	w.hibernate()
}

func TestRestartOfTheNodeLeavesAHibernatorAsItIs(t *testing.T) {
	w := hibernatingWorld(t)
	w.write(nil)
	w.restartNode()
	w.pass(idle - 1)
	w.expect("page out 1", "event adopt/restart", "event hibernate/restart")
	w.expectPhase(PhaseHibernating)
}

func TestAdoptedHibernatorThatMustStopIsThawedFirst(t *testing.T) {
	w := hibernatingWorld(t)
	w.write(nil)
	w.stored.Ending = ByIdleness
	w.restartNode()
	check.Equal(t, "signalled", w.signalled, true)
	check.Equal(t, "frozen", w.frozen, false)
}

func TestResumeDuringACatchUpIsNotTimed(t *testing.T) {
	w := hibernatingWorld(t)
	w.resumeTime = time.Hour
	w.state.Facts.StartTook = time.Second
	w.step(FrozenTooLong{Launch: w.ID})
	w.visit()
	check.Equal(t, "resumes that were slower than the start", w.state.Launch.idle.slowResumes, 0)
}
