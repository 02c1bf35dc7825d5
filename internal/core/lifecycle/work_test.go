package lifecycle

import (
	"testing"
	"time"
)

func watchedWorld(t *testing.T) *world {
	w := awakeWorld(t)
	w.configure(func(c *settings) { c.WatchesWork = true })
	return w
}

// endMeasurement lets the measurement under way run its time, and find some work or none.
func (w *world) endMeasurement(found string) {
	w.t.Helper()
	w.pass(w.measuring)
	w.step(Measured{Launch: w.ID, Work: found})
}

func TestQuietLaunchSleepsOnTime(t *testing.T) {
	w := watchedWorld(t)
	w.pass(idle - maxWorkSpan - 1)
	w.expect()
	w.pass(1)
	w.expect("measure 5s")
	w.endMeasurement("")
	w.expect("close if idle", "journal")
}

func TestWorkingLaunchSleepsOnlyOnceItIsQuiet(t *testing.T) {
	w := watchedWorld(t)
	w.pass(idle - maxWorkSpan)
	w.endMeasurement("it computes")
	w.endMeasurement("it computes")
	w.expect("measure 5s", "measure 5s", "measure 5s")
	if holds := w.state.AwakeReasons(w.input()); holds[0].Code != AwakeWorking || w.state.Evictable(w.input()) {
		t.Errorf("it is held by %+v", holds)
	}
	w.endMeasurement("")
	w.expect("close if idle", "journal")
}

func TestWorkingLaunchDoesNotNap(t *testing.T) {
	w := watchedWorld(t)
	w.configure(func(c *settings) { c.Nap = 2 * time.Second })
	w.endMeasurement("it computes")
	w.expect("measure 2s", "measure 2s")
	w.endMeasurement("")
	w.expect("close if idle", "freeze 1", "event nap/idle")
	w.pass(idle)
	w.expect("thaw 1", "open", "close if idle", "event thaw/idle", "journal")
}

func TestMeasurementThatCoversAVisitSaysNothing(t *testing.T) {
	for _, found := range []string{"", "it computes"} {
		w := watchedWorld(t)
		w.configure(func(c *settings) { c.Idle = 4 * time.Second })
		w.pass(time.Second)
		w.visit()
		w.finishRequests()
		w.measuring -= time.Second
		w.endMeasurement(found)
		w.expect("measure 4s", "measure 1s")
		w.endMeasurement("")
		w.expect("close if idle", "journal")
	}
}

func TestEvictionYieldsToWork(t *testing.T) {
	w := watchedWorld(t)
	w.step(Evicted{})
	w.endMeasurement("it computes")
	w.endMeasurement("")
	w.expect("measure 200ms", "measure 5s")
}

func TestOrderToSleepOverridesWork(t *testing.T) {
	w := watchedWorld(t)
	w.pass(idle - maxWorkSpan)
	w.endMeasurement("it computes")
	w.order(OrderSleep)
	w.write(nil)
	if !w.signalled {
		t.Errorf("it is not stopped: %q", w.log)
	}
}

func TestStandbyThatMissedItsMeasurementSleepsAfterItIsBack(t *testing.T) {
	w := watchedWorld(t)
	w.pass(idle - maxWorkSpan)
	old := w.ID
	w.configure(func(c *settings) { overlap(c); deploy(c) })
	w.write(nil)
	w.getReady()
	w.step(Measured{Launch: old})
	w.exit()
	w.vanish()
	w.write(nil)
	w.log = nil
	w.pass(idle - maxWorkSpan)
	w.endMeasurement("")
	w.expect("measure 5s", "close if idle", "journal")
}
