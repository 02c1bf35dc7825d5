package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
)

// tickedWorld returns an instance that a tick has woken, with the tick in flight.
func tickedWorld(t *testing.T) *world {
	w := newWorld(t)
	w.traffic = gate.Traffic{Waiting: 1, WaitingFor: gate.Want{Cause: string(ByTimer)}}
	w.step(Look{})
	w.getReady()
	w.expect("start v1", "event wake/timer", "open")
	return w
}

func (w *world) finishTick() {
	w.traffic.InFlight = 0
	w.step(Look{})
}

func TestTickEarnsNoIdleCredit(t *testing.T) {
	w := tickedWorld(t)
	w.pass(time.Minute)
	w.expect()
	w.finishTick()
	w.expect("close if idle", "journal")
}

func TestStayOrAVisitKeepsWhatATickWoke(t *testing.T) {
	for wait, keep := range map[time.Duration]func(*world){
		time.Minute: func(w *world) { w.step(Stay{Until: w.now.Add(time.Minute)}); w.finishTick() },
		idle:        (*world).finishRequests,
	} {
		w := tickedWorld(t)
		keep(w)
		w.pass(wait - 1)
		w.expect()
		w.pass(1)
		w.expect("close if idle", "journal")
	}
}

func TestTimerDueWithinTheIdleWindowKeepsItAwake(t *testing.T) {
	for due, stays := range map[time.Duration]bool{-time.Hour: true, 5 * time.Minute: true, idle: true, idle + 1: false, time.Hour: false} {
		w := tickedWorld(t)
		w.arm(w.now.Add(due))
		w.finishTick()
		if got := slices.Contains(w.awakeCodes(), AwakeTimerDue) && w.open; got != stays || w.open != stays {
			t.Errorf("due in %v: holds %v, gate open %v", due, w.awakeCodes(), w.open)
		}
	}
}

func TestTimerSetBeforeTheSignalCancelsTheSleep(t *testing.T) {
	w := awakeWorld(t)
	w.pass(idle)
	w.arm(w.now.Add(time.Minute))
	w.write(nil)
	w.expect("close if idle", "journal", "open")
}

func TestInstanceKeptAwakeByTimersStillTakesARelease(t *testing.T) {
	w := awakeWorld(t)
	w.arm(w.now)
	w.configure(deploy)
	w.write(nil)
	w.vanish()
	w.expect("journal", "close", "end streams", "signal", "start v2")
}

func TestFirmAwakeReasonsOutlastTheWindowAndRefuseAnOrder(t *testing.T) {
	for code, hold := range map[AwakeCode]func(*world){
		AwakeJob:  func(w *world) { w.task(RoleJob, "sweep") },
		AwakeExec: func(w *world) { w.task(RoleExec, "sh") },
		AwakeBusy: func(w *world) {
			w.step(Vetoed{Name: "import", Until: w.now.Add(3 * idle)})
			w.write(nil)
			w.restartNode()
		},
		AwakeWarm: func(w *world) { w.timers.WarmUntil = w.now.Add(3 * idle) },
	} {
		w := awakeWorld(t)
		hold(w)
		w.pass(2 * idle)
		w.order(OrderSleep)
		if !w.open || len(w.pending) > 0 || !slices.Contains(w.awakeCodes(), code) {
			t.Errorf("%s: gate open %v, holds %v, after %q", code, w.open, w.awakeCodes(), w.log)
		}
	}
}

func TestVetoEndsWithItsLaunch(t *testing.T) {
	w := awakeWorld(t)
	w.step(Vetoed{Name: "import", Until: w.now.Add(time.Hour)})
	w.exit()
	w.vanish()
	if w.state.Facts.Vetoes != nil {
		t.Errorf("left %v", w.state.Facts.Vetoes)
	}
}

// provingWorld returns an instance with a handshake that has just been asked.
func provingWorld(t *testing.T) *world {
	w := newWorld(t)
	w.configure(func(c *settings) { c.MustProve, c.KeepsTime = true, true })
	w.order(OrderWake)
	w.getReady()
	w.log = nil
	w.pass(idle)
	w.step(Armed{Attempt: w.asked, Alarm: Alarm{Deadline: w.now.Add(time.Hour)}})
	w.write(nil)
	w.expect("close if idle", "prove")
	return w
}

func TestAlarmIsReplacedOnlyOnceTheSleepHasCompleted(t *testing.T) {
	w := provingWorld(t)
	w.answer("")
	w.write(nil)
	w.expect("journal", "signal")
	w.process = process{} // It ends while no node runs.
	w.restartNode()
	w.expect("alarm", "event sleep/idle")
	if !w.alarm.Deadline.Equal(w.now.Add(time.Hour)) || !w.state.AtRest() {
		t.Errorf("the alarm is %+v, and the state %+v", w.alarm, w.state)
	}
}

func TestGateOpensOnlyOnceTheAppIsReleased(t *testing.T) {
	for what, interrupt := range map[string]func(*world){
		"visitor":      (*world).visit,
		"refusal":      func(w *world) { w.answer(AwakeHandshake) },
		"failed write": func(w *world) { w.answer(""); w.log = nil; w.write(errDiskFull) },
		"node crash":   func(w *world) { w.restartNode(); w.log = w.log[:1] },
	} {
		t.Run(what, func(t *testing.T) {
			w := provingWorld(t)
			interrupt(w)
			w.expect("release")
			w.proofCancelled()
			w.expect("open")
			if w.state.Facts.Alarm != nil || w.state.Facts.Proving {
				t.Errorf("left %+v", w.state.Facts)
			}
		})
	}
}

func TestAppThatRefusedIsAskedAgainLater(t *testing.T) {
	w := provingWorld(t)
	w.answer(AwakeHandshake)
	w.proofCancelled()
	w.pass(maxAskAgain - 1)
	w.expect("release", "open")
	if !slices.Contains(w.awakeCodes(), AwakeHandshake) {
		t.Errorf("holds are %v", w.awakeCodes())
	}
	w.pass(1)
	w.expect("close if idle", "prove")
}

func TestAppThatEndedWithoutItsProofIsWokenAgain(t *testing.T) {
	for what, end := range map[string]func(*world){
		"crash":  func(w *world) { w.exit(); w.vanish(); w.pass(minBackoff) },
		"reboot": func(w *world) { w.process = process{}; w.restartNode() },
		"stop that a successor had to finish": func(w *world) {
			w.answer("")
			w.write(nil)
			w.restartNode()
			w.vanish()
		},
	} {
		w := provingWorld(t)
		end(w)
		if w.Why.Cause != ByNoProof {
			t.Errorf("%s: %q", what, w.log)
		}
	}
}

func workerWorld(t *testing.T) *world {
	w := newWorld(t)
	w.configure(func(c *settings) { c.Workers = []Worker{{Name: "mailer"}, {Name: "bot", Always: true}} })
	w.visit()
	w.getReady()
	w.finishRequests()
	w.expect("start bot", "start v1", "start mailer", "event wake/request", "open")
	return w
}

func TestSleepStopsTheWorkersThatFollowTheServerAndWaitsForThem(t *testing.T) {
	w := workerWorld(t)
	w.pass(idle)
	w.write(nil)
	w.vanish()
	w.visit()
	w.expect("close if idle", "journal", "signal", "signal mailer")
	w.endAux("mailer", "killed")
	w.expect("start v1", "event sleep/idle")
}

func TestSwapClearsEveryLaunchAndGivesAJobItsDrainTime(t *testing.T) {
	w := workerWorld(t)
	w.task(RoleJob, "sweep")
	w.task(RoleJob, "sweep") // It never overlaps itself.
	w.configure(deploy)
	w.write(nil)
	w.task(RoleExec, "sh")
	w.pass(w.config.Drain - 1)
	w.expect("start sweep", "journal")
	w.pass(1)
	w.endAux("sweep", "killed")
	w.write(nil)
	w.vanish()
	w.endAux("mailer", "killed")
	w.expect("signal sweep", "close", "end streams", "signal", "signal bot", "signal mailer")
	w.endAux("bot", "killed")
	w.getReady()
	w.expect("start v2", "start mailer", "start bot", "event swap/deploy", "open")
}

func TestCrashedWorkerRestartsWithBackoffAndAFinishedOneDoesNot(t *testing.T) {
	w := workerWorld(t)
	for _, delay := range []time.Duration{minBackoff, 2 * minBackoff} {
		w.endAux("mailer", "exit 1")
		w.pass(delay - 1)
		w.expect("event crash/worker")
		w.pass(1)
		w.expect("start mailer")
	}
	w.endAux("mailer", "")
	w.pass(idle / 2)
	w.expect()
}

func TestOneShotThatFinishesSettlesAndIsNotRunAgain(t *testing.T) {
	w := newWorld(t)
	w.configure(func(c *settings) { deploy(c); c.NeverSleep = true })
	w.write(nil)
	w.getReady()
	w.stored.Ending = ByFinishing // Nothing is left to record beforehand.
	w.step(Finished{Launch: w.ID})
	w.vanish()
	w.pass(idle)
	w.expect("journal", "start v2", "event wake/never_sleeps", "open", "signal", "close", "event sleep/finished")
	if w.state.Facts.Good.Release != 2 {
		t.Errorf("good is %s", w.state.Facts.Good.Release)
	}
}
