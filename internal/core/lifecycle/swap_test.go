package lifecycle

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
)

func overlap(c *settings) { c.Holds = false }

// switchedWorld returns an instance that has just switched to v2 by overlap, with a request to v1 in flight.
func switchedWorld(t *testing.T) *world {
	w := awakeWorld(t)
	w.configure(overlap)
	w.visit()
	w.configure(deploy)
	w.expect("journal")
	w.write(nil)
	w.expect("start v2")
	w.getReady()
	w.expect("event swap/deploy", "open")
	w.write(nil)
	return w
}

func TestOverlapStopsTheOldOnceTheNewHasSettledAndTheOldHasDrained(t *testing.T) {
	for wait, finish := range map[time.Duration]bool{baseSettings.Settle: true, baseSettings.Drain: false} {
		w := switchedWorld(t)
		if finish {
			w.lingering = 0
		}
		w.pass(wait - 1)
		w.write(nil)
		if w.older[0].signalled {
			t.Fatalf("it was signalled early: %q", w.log)
		}
		w.pass(1)
		w.write(nil)
		w.expect("journal", "end streams", "signal v1")
	}
}

func TestFailureBeforeSettlingSwitchesStraightBack(t *testing.T) {
	w := switchedWorld(t)
	w.exit()
	w.expect("close", "end streams", "signal v2", "event crash/failure", "event halt/failure", "event swap/fallback", "open")
	w.vanish()
	w.pass(time.Minute)
	w.expect()
	if w.state.Serving() != 1 || !w.state.Facts.Failure.Beside {
		t.Errorf("%s serves, after %+v", w.state.Serving(), w.state.Facts.Failure)
	}
}

func TestCrashAfterSettlingIsNoVerdict(t *testing.T) {
	w := switchedWorld(t)
	w.pass(w.config.Drain)
	w.write(nil)
	w.vanishOldest()
	w.exit()
	w.vanish()
	w.log = nil
	w.visit()
	w.expect("start v2")
}

func TestRollbackBeforeSettlingStartsNothing(t *testing.T) {
	w := switchedWorld(t)
	w.configure(func(c *settings) { c.Version.Release, c.Offer.Pointer.Serial = 1, 9 })
	w.expect("event swap/deploy", "journal", "open")
}

func TestSuccessorKeepsTheStandbyAndWatchesTheWholeSettleTime(t *testing.T) {
	w := switchedWorld(t)
	w.pass(w.config.Settle - 1)
	w.restartNode()
	w.pass(w.config.Settle - 1)
	w.expect("event adopt/restart", "open")
	w.exit()
	if w.state.Serving() != 1 {
		t.Errorf("%s serves after %q", w.state.Serving(), w.log)
	}
}

func TestFirstWakeFallsBackOnlyOnceTheFailedLaunchIsGone(t *testing.T) {
	w := newWorld(t)
	w.configure(func(c *settings) { overlap(c); deploy(c) })
	w.expect()
	w.visit()
	w.write(nil)
	w.exit()
	w.pass(time.Second)
	w.expect("journal", "start v2", "extend", "signal", "event fail/request", "event halt/failure")
	w.vanish()
	w.getReady()
	w.expect("start v1", "event wake/request", "open")
	if w.admitted != 1 {
		t.Errorf("%d requests were admitted", w.admitted)
	}
}

func TestReleaseDoesNotRunUntilItsFirstRunRecordIsDurable(t *testing.T) {
	w := newWorld(t)
	w.configure(deploy)
	w.visit()
	w.write(errDiskFull)
	w.getReady()
	w.expect("journal", "start v1", "event wake/request", "open")
	w.finishRequests()
	w.pass(writeRetry)
	w.write(nil)
	w.vanish()
	w.expect("journal", "close", "end streams", "signal", "start v2")
}

// migratingWorld returns an instance whose migration to v2 has just begun, with a request waiting.
func migratingWorld(t *testing.T) *world {
	w := awakeWorld(t)
	w.configure(func(c *settings) { deploy(c); c.Migrates = true })
	w.write(nil)
	w.visit()
	w.vanish()
	w.expect("journal", "close", "end streams", "signal", "start migrate")
	return w
}

func TestMigrationRunsAloneAndOnceAcrossARestartOfTheNode(t *testing.T) {
	w := migratingWorld(t)
	w.restartNode()
	w.endAux("migrate", "")
	w.getReady()
	w.expect("start v2", "event migrate/deploy", "event swap/deploy", "open")
	w.order(OrderRestart)
	w.write(nil)
	w.vanish()
	w.expect("journal", "close", "end streams", "signal", "start v2")
}

func TestFirstRunBeginsAgainOnlyIfTheRestoredDataLacksItsMigration(t *testing.T) {
	w := migratingWorld(t)
	before := w.state.Facts.DataVersion()
	w.endAux("migrate", "")
	w.step(Rewound{DataVersion: w.state.Facts.DataVersion()})
	w.expect("start v2", "event migrate/deploy")

	w.step(Rewound{DataVersion: before})
	w.vanish()
	w.write(nil)
	w.expect("signal", "journal", "start migrate")
}

func TestMigrationIsForgottenEvenIfTheCopyThatLacksItIsFromALaterRelease(t *testing.T) {
	w := migratingWorld(t)
	later := w.state.Facts.DataVersion()
	later.Marker = 3
	w.endAux("migrate", "")
	w.step(Rewound{DataVersion: later})
	if w.state.Facts.Migrated.Has(2) {
		t.Errorf("got %+v", w.state.Facts.DataVersion())
	}
}

func TestFailedHoldLeavesItDown(t *testing.T) {
	for what, fail := range map[string]func(*world){
		"migration fails": func(w *world) { w.endAux("migrate", "exit 1") },
		"migration hangs": func(w *world) { w.pass(w.config.HoldTimeout); w.clearStoppedAux() },
		"server fails":    func(w *world) { w.endAux("migrate", ""); w.exit(); w.vanish() },
	} {
		w := migratingWorld(t)
		fail(w)
		w.task(RoleExec, "sh")
		w.order(OrderWake)
		if w.state.Phase() != PhaseDown || w.refused != 1 || w.ID != 0 || len(w.auxLaunches)+len(w.pending) > 0 {
			t.Errorf("%s: %s after %q", what, w.state.Phase(), w.log)
		}
	}
}

func TestStopCancelsAFirstRunAndKeepsItsMarker(t *testing.T) {
	w := migratingWorld(t)
	w.configure(stop)
	w.pass(w.config.Drain)
	w.clearStoppedAux()
	w.write(nil)
	if w.stored.FirstRun != nil || w.stored.Marker == nil || len(w.storedRollout.Halts) > 0 {
		t.Errorf("left %+v and %+v", w.stored, w.storedRollout)
	}
}

func TestFixedPortDeclinesToOverlap(t *testing.T) {
	w := awakeWorld(t)
	w.configure(func(c *settings) { overlap(c); deploy(c); c.Port = 3000 })
	w.write(nil)
	w.expect("journal", "close", "end streams", "signal")
	if got := w.stored.Swap; got != (rollout.Swap{Mode: rollout.Hold, Declined: rollout.FixedPort}) {
		t.Errorf("the journal has %+v", got)
	}
}

func TestFirstRunHoldsIfAReleaseThatWasSkippedDid(t *testing.T) {
	w := awakeWorld(t)
	w.configure(func(c *settings) { overlap(c); deploy(c); deploy(c); c.LastHold = 2 })
	w.write(nil)
	w.vanish()
	w.expect("journal", "close", "end streams", "signal", "start v3")
}

func TestSleeperThatWakesBeforeTheFirstHasSettledRunsItsGoodRelease(t *testing.T) {
	w := newWorld(t)
	w.queue.Update(99, rollout.Claim{Trying: rollout.Round{Release: 2}})
	w.configure(deploy)
	w.visit()
	w.getReady()
	w.expect("start v1", "event wake/request", "open")
	w.queue.Update(99, rollout.Claim{})
	w.step(Look{})
	w.expect("journal")
}

func TestFirstRunContinuesIfTheOldServerCrashesBeforeItStarts(t *testing.T) {
	w := awakeWorld(t)
	w.configure(deploy)
	w.exit()
	w.write(nil)
	w.log = nil
	w.vanish()
	w.expect("start v2")
}

func TestWakeIsAnsweredThoughADeployJoinsItAndFails(t *testing.T) {
	w := newWorld(t)
	w.configure(func(c *settings) { overlap(c); deploy(c) })
	w.order(OrderWake)
	w.step(Ordered{Order: OrderWake, Cause: ByDeploy})
	w.write(nil)
	w.exit()
	w.vanish()
	w.getReady()
	if len(w.pending) > 0 || w.state.Serving() != 1 {
		t.Errorf("the orders are %v after %q", w.pending, w.log)
	}
}

func TestFixedPortOverlapsAReleaseThatHadAnother(t *testing.T) {
	w := awakeWorld(t)
	old := w.config.Plan
	overlap(&w.config)
	deploy(&w.config)
	w.config.Port = 3000
	w.followPointer()
	config := w.config.config()
	config.Plans[1] = &old
	w.step(Configured{Config: config})
	w.write(nil)
	w.step(Look{})
	w.expect("journal", "start v2")
}
