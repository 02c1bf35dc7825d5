package lifecycle

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
)

var errDiskFull = errors.New("disk full")

func deploy(c *settings) {
	c.Version.Release++
	c.Offer.Pointer = rollout.Pointer{Serial: c.Offer.Pointer.Serial + 1}
}
func stop(c *settings) { c.StopFor = ByStop }

func (w *world) awakeCodes() (codes []AwakeCode) {
	for _, h := range w.state.AwakeReasons(w.input()) {
		codes = append(codes, h.Code)
	}
	return codes
}

func TestRequestsShareOneStartAndWaitForReadiness(t *testing.T) {
	w := newWorld(t)
	w.visit()
	w.visit()
	w.expect("start v1")
	w.getReady()
	w.expect("event wake/request", "open")
}

func TestSleepComesAWholeWindowAfterTheLastRequestAndInOrder(t *testing.T) {
	w := awakeWorld(t)
	w.pass(idle - time.Second)
	w.visit()
	w.pass(3 * idle) // In flight all the while.
	w.finishRequests()
	w.pass(idle - 1)
	w.expect()
	w.pass(1)
	w.expect("close if idle", "journal")
	w.write(nil)
	w.expect("signal")
	if pending := w.state.Pending(w.input()); pending != "stopping v1" {
		t.Errorf("a watch is told %q", pending)
	}
	w.vanish()
	w.expect("event sleep/idle")
	if !w.state.AtRest() {
		t.Errorf("a sleeper is not at rest: %+v", w.state)
	}
}

func TestVisitorBeforeTheSignalCancelsTheSleep(t *testing.T) {
	w := awakeWorld(t)
	w.pass(idle)
	w.expect("close if idle", "journal")
	w.visit()
	w.expect("open")
	w.write(nil)
	w.expect()
	if w.stored.Ending != "" {
		t.Errorf("the journal still says that the launch is ending: %+v", w.stored)
	}
}

func TestFailedWriteCancelsTheSleepUntilLater(t *testing.T) {
	w := awakeWorld(t)
	w.pass(idle)
	w.write(errDiskFull)
	w.expect("close if idle", "journal", "open")
	if !slices.Contains(w.awakeCodes(), AwakeJournal) {
		t.Errorf("holds are %v", w.awakeCodes())
	}
	w.pass(writeRetry)
	w.write(nil)
	w.expect("close if idle", "journal", "signal")
}

func TestRequestAfterTheSignalWaitsForTheNextLaunch(t *testing.T) {
	w := awakeWorld(t)
	w.pass(idle)
	w.write(nil)
	w.visit()
	w.expect("close if idle", "journal", "signal")
	w.vanish()
	w.expect("start v1", "event sleep/idle")
}

func TestWakeGoesOnWhenItsWaiterHangsUp(t *testing.T) {
	w := newWorld(t)
	w.visit()
	w.hangUp()
	w.getReady()
	w.pass(idle)
	w.expect("start v1", "event wake/request", "open", "close if idle", "journal")
}

func TestUnobservedTimeIsNotIdle(t *testing.T) {
	for what, gap := range map[string]func(*world){
		"node restart": (*world).restartNode,
		"manual wake":  func(w *world) { w.order(OrderWake) },
		"suspension":   func(w *world) { w.now = w.now.Add(time.Hour); w.step(Look{}) },
	} {
		t.Run(what, func(t *testing.T) {
			w := awakeWorld(t)
			w.pass(idle - time.Second)
			gap(w)
			w.log = nil
			w.pass(idle - 1)
			w.expect()
			w.pass(1)
			w.expect("close if idle", "journal")
		})
	}
}

func TestFailedStartFailsItsWaitersAndBacksOff(t *testing.T) {
	w := newWorld(t)
	for _, delay := range []time.Duration{0, minBackoff, 2 * minBackoff, 4 * minBackoff} {
		w.visit()
		if delay > 0 {
			w.pass(delay - 1)
			w.expect()
			w.pass(1)
		}
		w.expect("start v1")
		w.exit()
		if w.traffic.Waiting != 0 || w.refused != w.came {
			t.Fatalf("%d of %d were refused", w.refused, w.came)
		}
		w.vanish()
		w.log = nil
	}
	w.visit() // Two seconds is too long to wait.
	if w.refused != w.came || w.state.Facts.Failure.Detail != "exit 1" {
		t.Errorf("%d of %d were refused, with %+v", w.refused, w.came, w.state.Facts.Failure)
	}
	for range 10 {
		w.pass(maxBackoff)
		w.visit()
		w.expect("close", "start v1")
		w.exit()
		w.vanish()
		w.log = nil
	}
}

func TestCrashDelaysNoRequest(t *testing.T) {
	w := awakeWorld(t)
	w.exit()
	w.vanish()
	w.expect("signal", "close", "event crash/failure")
	w.visit()
	w.expect("start v1")
}

func TestLaunchThatRefusesConnectionsGetsNoTrafficUntilItIsReadyAgain(t *testing.T) {
	w := awakeWorld(t)
	w.step(Unreachable{Launch: w.ID})
	w.visit()
	w.expect("probe", "close")
	w.getReady()
	w.expect("open")
}

func TestLateEventIsIgnored(t *testing.T) {
	w := awakeWorld(t)
	old := w.ID + 1000
	for _, ev := range []Event{Ready{Launch: old}, Failed{Launch: old}, Gone{Launch: old}, Unreachable{Launch: old}, Recorded{Write: 7}} {
		w.step(ev)
	}
	w.expect()
}

func TestNothingSleepsBeforeItsReleaseHasSettled(t *testing.T) {
	w := newWorld(t)
	w.configure(func(c *settings) { deploy(c); c.Idle = time.Second })
	w.order(OrderWake)
	w.write(nil)
	w.getReady()
	w.order(OrderSleep)
	w.log = nil
	w.pass(w.config.Settle - 1)
	w.expect()
	if !slices.Contains(w.awakeCodes(), AwakeSettling) || w.state.Facts.Good.Release != 1 || w.state.Pending(w.input()) == "" {
		t.Errorf("holds %v with facts %+v", w.awakeCodes(), w.state.Facts)
	}
	w.pass(1)
	w.expect("close", "journal")
	if w.state.Facts.Good.Release != 2 {
		t.Errorf("good is %s, want v2", w.state.Facts.Good.Release)
	}
}

func TestDeployHoldsRequestsStopsTheOldAndStartsTheNew(t *testing.T) {
	w := awakeWorld(t)
	w.visit()
	w.configure(deploy)
	w.write(nil)
	w.visit()
	w.expect("journal", "close", "end streams")
	if !slices.Contains(w.awakeCodes(), AwakeSwap) {
		t.Errorf("holds are %v", w.awakeCodes())
	}
	w.finishRequests()
	w.write(nil)
	w.vanish()
	w.getReady()
	w.expect("signal", "start v2", "event swap/deploy", "open")
}

func TestDrainIsBounded(t *testing.T) {
	w := awakeWorld(t)
	w.visit()
	w.order(OrderRestart)
	w.pass(w.config.Drain)
	w.expect("close", "end streams", "journal")
}

func TestOldLaunchServesOnIfARestartCannotBeRecorded(t *testing.T) {
	w := awakeWorld(t)
	w.order(OrderRestart)
	w.write(errDiskFull)
	w.pass(writeRetry)
	w.expect("close", "end streams", "journal", "open", "answer it keeps serving, because the journal could not record the stop: disk full")
}

func TestStopDuringAWakeLeavesItStoppedWithNoEvent(t *testing.T) {
	w := newWorld(t)
	w.visit()
	w.configure(stop)
	w.order(OrderStop)
	w.step(Ready{Launch: w.ID})
	w.expect("start v1", "signal", "refuse stopped")
	w.vanish()
	w.visit()
	w.expect("answer <nil>")
	if w.state.Phase() != PhaseStopped || w.refused != 2 {
		t.Errorf("phase %s, %d refused", w.state.Phase(), w.refused)
	}
}

func TestSupersededSleepHasNoSleepEvent(t *testing.T) {
	for what, tc := range map[string]struct {
		change func(*settings)
		want   []Kind
	}{"stop": {stop, []Kind{Woke, Stopped}}, "deploy": {deploy, []Kind{Woke, Swapped}}} {
		t.Run(what, func(t *testing.T) {
			w := awakeWorld(t)
			w.pass(idle)
			w.write(nil)
			w.configure(tc.change)
			w.vanish()
			w.write(nil)
			if w.ID != 0 {
				w.getReady()
			}
			w.write(nil)
			if !slices.Equal(w.userEvents, tc.want) {
				t.Errorf("got %v, want %v", w.userEvents, tc.want)
			}
		})
	}
}

func TestOrderedSleepDrainsFirstAndYieldsToAVisitorWhoHasWaited(t *testing.T) {
	w := awakeWorld(t)
	w.visit()
	w.order(OrderSleep)
	w.visit()
	w.pass(sleepOrderGrace - 1)
	w.expect("close")
	w.pass(1)
	w.expect("open", "answer "+errVisited.Error())

	w.order(OrderSleep)
	w.pass(w.config.Drain)
	w.expect("close", "open", "answer "+errStillBusy(2, w.config.Drain).Error())

	w.order(OrderSleep)
	w.finishRequests()
	w.write(nil)
	w.vanish()
	w.expect("close", "journal", "signal", "event sleep/manual", "answer <nil>")
}

func TestAutosleepOffLeavesOrdersWorking(t *testing.T) {
	w := awakeWorld(t)
	w.configure(func(c *settings) { c.AutosleepOff, c.AutowakeOff = true, true })
	w.pass(10 * idle)
	w.expect()
	w.order(OrderSleep)
	w.write(nil)
	w.vanish()
	w.visit()
	w.expect("close", "journal", "signal", "refuse wake-off", "event sleep/manual", "answer <nil>")
	w.order(OrderWake)
	w.expect("start v1", "close")
}

func TestAlwaysOnStartsByItselfAndRestartsWithBackoff(t *testing.T) {
	w := newWorld(t)
	w.configure(func(c *settings) { c.NeverSleep = true })
	w.expect("start v1")
	for _, delay := range []time.Duration{minBackoff, 2 * minBackoff, 4 * minBackoff} {
		w.getReady()
		w.exit()
		w.vanish()
		w.log = nil
		w.pass(delay - 1)
		w.expect()
		w.pass(1)
		w.expect("start v1")
	}
	w.getReady()
	w.log = nil
	w.pass(100 * idle)
	w.expect()
}

func TestRecoveryResumesWhatWasHalfDone(t *testing.T) {
	adopted := "event adopt/restart"
	t.Run("a start that landed is probed", func(t *testing.T) {
		w := newWorld(t)
		w.visit()
		w.restartNode()
		w.getReady()
		w.expect("probe", adopted, "event wake/request", "open")
	})
	t.Run("a server serves on", func(t *testing.T) {
		w := awakeWorld(t)
		w.restartNode()
		w.expect(adopted, "open")
	})
	t.Run("a decision to sleep is not reused", func(t *testing.T) {
		w := awakeWorld(t)
		w.pass(idle)
		w.restartNode()
		w.expect(adopted, "open")
	})
	t.Run("a stop is repeated", func(t *testing.T) {
		w := awakeWorld(t)
		w.pass(idle)
		w.write(nil)
		w.restartNode()
		w.vanish()
		w.expect("signal", adopted, "event sleep/idle")
	})
	t.Run("a sleep that completed unseen is recorded", func(t *testing.T) {
		w := awakeWorld(t)
		w.pass(idle)
		w.write(nil)
		w.vanish()
		w.restartNode()
		w.expect("event sleep/idle")
	})
	t.Run("a hold whose old server remains goes on", func(t *testing.T) {
		w := awakeWorld(t)
		w.configure(deploy)
		w.write(nil)
		w.restartNode()
		w.vanish()
		w.write(nil)
		w.expect("end streams", "signal", adopted, "journal", "start v2")
	})
	t.Run("a first run that cannot be found has failed, and may have migrated", func(t *testing.T) {
		w := awakeWorld(t)
		w.configure(deploy)
		w.write(nil)
		w.vanish()
		w.process = process{}
		w.restartNode()
		w.expect("refuse down", "event fail/restart", "event halt/failure")
	})
}

// An instance that has moved away cannot return until its old state on this node is at rest.
func TestRemovedInstanceComesToRestAtOnceThoughItHasJustCrashed(t *testing.T) {
	w := awakeWorld(t)
	w.configure(func(c *settings) { c.Workers = []Worker{{Name: "bot", Always: true}} })
	w.endAux("bot", "exit 1")
	w.exit()
	w.vanish()
	w.configure(func(c *settings) { c.StopFor = ByRemoval })
	if !w.state.AtRest() {
		t.Errorf("it is looked at again in %s, and has the pauses %+v", w.state.LookAt.Sub(w.now), w.state.pauses)
	}
}
