package lifecycle

import (
	"testing"
	"time"
)

const napTime = time.Minute

func nappingWorld(t *testing.T) *world {
	w := awakeWorld(t)
	w.configure(func(c *settings) { c.Nap = napTime })
	w.pass(napTime - 1)
	w.expect()
	w.pass(1)
	w.expect("close if idle", "freeze 1", "event nap/idle")
	return w
}

func TestRequestThawsANapperAndBeginsItsWindowsAgain(t *testing.T) {
	w := nappingWorld(t)
	w.pass(idle - 2*napTime)
	w.visit()
	w.expect("thaw 1", "open", "event thaw/request")
	w.finishRequests()
	w.pass(idle - 1)
	w.expect("close if idle", "freeze 1", "event nap/idle")
	w.pass(1)
	w.expect("thaw 1", "open", "close if idle", "event thaw/idle", "journal")
}

func TestWhateverWantsANapperThawsItFirst(t *testing.T) {
	for what, want := range map[string]func(*world){
		"a deploy":      func(w *world) { w.configure(deploy) },
		"a stop":        func(w *world) { w.configure(stop) },
		"autosleep off": func(w *world) { w.configure(func(c *settings) { c.AutosleepOff = true }) },
		"a dependent":   func(w *world) { w.configure(func(c *settings) { c.Dependents = 1 }) },
		"a wake":        func(w *world) { w.order(OrderWake) },
		"a sleep":       func(w *world) { w.order(OrderSleep) },
		"a restart":     func(w *world) { w.order(OrderRestart) },
		"an exec":       func(w *world) { w.task(RoleExec, "sh") },
		"a veto":        func(w *world) { w.step(Vetoed{Name: "work", Until: w.now.Add(time.Hour)}) },
		"an eviction":   func(w *world) { w.step(Evicted{}) },
		"a held lock":   func(w *world) { w.step(Disturbed{Launch: w.ID}) },
		"a warm period": func(w *world) { w.timers.WarmUntil = w.now.Add(time.Hour); w.step(Look{}) },
		"an open tab":   func(w *world) { w.traffic.Lingering = 1; w.step(Look{}) },
	} {
		w := nappingWorld(t)
		want(w)
		w.pass(time.Second)
		if w.frozen {
			t.Errorf("%s leaves it frozen: %q", what, w.log)
		}
	}
}

func TestEvictionOverridesOnlyTheWindowAWarmPeriodAndATimerDueSoon(t *testing.T) {
	for what, c := range map[string]struct {
		prepare func(*world)
		sleeps  bool
	}{
		"its window":    {func(*world) {}, true},
		"a warm period": {func(w *world) { w.timers.WarmUntil = w.now.Add(time.Hour) }, true},
		"a timer":       {func(w *world) { w.timers.Due = w.now.Add(time.Minute) }, true},
		"a request":     {(*world).visit, false},
		"a veto":        {func(w *world) { w.step(Vetoed{Name: "work", Until: w.now.Add(time.Minute)}) }, false},
		"a stay":        {func(w *world) { w.step(Stay{Schedule: "sweep", Until: w.now.Add(time.Minute)}) }, false},
		"a job":         {func(w *world) { w.task(RoleJob, "sweep") }, false},
		"a dependent":   {func(w *world) { w.configure(func(c *settings) { c.Dependents = 1 }) }, false},
		"never":         {func(w *world) { w.configure(func(c *settings) { c.NeverSleep = true }) }, false},
		"autosleep off": {func(w *world) { w.configure(func(c *settings) { c.AutosleepOff = true }) }, false},
	} {
		w := awakeWorld(t)
		c.prepare(w)
		w.step(Evicted{})
		w.pass(2 * time.Minute) // An eviction that was refused does not wait for its chance.
		w.write(nil)
		if w.signalled != c.sleeps {
			t.Errorf("with %s: %q", what, w.log)
		} else if w.signalled {
			w.log = nil
			w.vanish()
			w.expect("event sleep/memory") // And no warm period wakes it again.
		}
	}
}

func TestEvictedAppIsStillAskedAndAVisitorCancelsItsSleep(t *testing.T) {
	for _, cancel := range []func(*world){func(w *world) { w.answer(AwakeHandshake) }, (*world).visit} {
		w := awakeWorld(t)
		w.configure(func(c *settings) { c.MustProve = true })
		w.step(Evicted{})
		w.write(nil)
		if w.asked == 0 {
			t.Fatalf("it was not asked: %q", w.log)
		}
		cancel(w)
		w.proofCancelled()
		w.finishRequests()
		w.pass(idle / 2)
		if w.signalled || !w.open {
			t.Errorf("it does not serve on: %q", w.log)
		}
	}
}
