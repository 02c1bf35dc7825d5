package lifecycle

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

// disturb takes one action of the outside world, if that action is possible now.
func (w *world) disturb(r *rand.Rand) {
	alive := w.ID != 0 && !w.signalled
	when := func(possible bool, do func()) func() {
		if possible {
			return do
		}
		return func() {}
	}
	halts := []Cause{"", "", "", ByStop}
	moves := []func(){
		w.visit, w.visit, w.hangUp, w.finishRequests, w.finishRequests,
		when(w.probing, w.getReady), when(w.probing, w.getReady),
		when(w.signalled, w.vanish), when(w.signalled, w.vanish),
		when(alive && r.IntN(3) == 0, w.exit),
		when(w.open, func() { w.step(Unreachable{Launch: w.ID}) }),
		when(w.asked != 0, func() { w.answer([]AwakeCode{"", "", AwakeHandshake}[r.IntN(3)]) }),
		when(w.cancellingProof, w.proofCancelled),
		when(r.IntN(3) == 0, func() { w.task([]Role{RoleJob, RoleExec}[r.IntN(2)], strconv.Itoa(r.Int())) }),
		when(len(w.auxLaunches) > 0, func() { w.endAux(w.auxLaunches[r.IntN(len(w.auxLaunches))].Name, []string{"", "exit 1"}[r.IntN(2)]) }),
		w.clearStoppedAux,
		func() { w.step(Evicted{}) },
		when(r.IntN(3) == 0, func() { w.step(Vetoed{Name: "work", Until: w.now.Add(time.Minute)}) }),
		func() { w.write(nil) }, func() { w.write(nil) }, func() { w.write(errDiskFull) },
		func() { w.pass(time.Duration(r.Int64N(int64(time.Second)))) },
		func() { w.pass(time.Duration(r.Int64N(int64(2 * idle)))) },
		func() { w.order(Order(r.IntN(int(OrderStop) + 1))) },
		func() {
			w.configure([]func(*settings){
				deploy,
				func(c *settings) { c.Version.AppSecrets++ },
				func(c *settings) { c.StopFor = halts[r.IntN(len(halts))] },
				func(c *settings) { c.NeverSleep = r.IntN(4) == 0 },
				func(c *settings) { c.AutosleepOff = r.IntN(3) == 0; c.AutowakeOff = c.AutosleepOff && r.IntN(2) == 0 },
			}[r.IntN(5)])
		},
		// A successor mistakes a process that was signalled, but not recorded as leaving, for a server.
		when(r.IntN(3) == 0, func() { w.signalled, w.frozen = false, false; w.restartNode() }),
	}
	moves[r.IntN(len(moves))]()
}

func (w *world) clearStoppedAux() {
	for _, aux := range slices.Clone(w.auxLaunches) {
		if aux.stopping {
			w.endAux(aux.Name, "killed")
		}
	}
}

// The world checks at every step that no two launches overlap, that traffic
// goes only to one that is ready, and that nothing sleeps while in use.
func TestAnyHistoryIsSafeAndEndsInSleep(t *testing.T) {
	for seed := range require.Seeds(300, 3000) {
		w := newWorld(seeded{T: t, seed: seed})
		r := rand.New(rand.NewPCG(seed, 0))
		w.configure(func(c *settings) {
			c.MustProve, c.KeepsTime = seed%2 == 0, seed%4 == 0
			if seed%5 < 2 && !c.MustProve {
				c.Nap = []time.Duration{time.Second / 4, time.Minute}[seed%5]
			}
			c.Workers = []Worker{{Name: "mailer"}, {Name: "bot", Always: true}}[:seed%3]
		})
		for range 150 {
			w.disturb(r)
		}

		w.configure(func(c *settings) {
			c.StopFor = ""
			c.NeverSleep = false
			c.AutosleepOff = false
			c.AutowakeOff = false
		})
		w.configure(func(c *settings) { c.Workers = nil; deploy(c) })
		for _, aux := range slices.Clone(w.auxLaunches) {
			w.endAux(aux.Name, "killed")
		}
		for range 30 {
			w.clearStoppedAux()
			if w.asked != 0 {
				w.answer("")
			}
			if w.cancellingProof {
				w.proofCancelled()
			}
			w.finishRequests()
			if w.probing {
				w.getReady()
			}
			w.write(nil)
			if w.signalled {
				w.vanish()
			}
			w.pass(idle)
		}
		if !w.state.AtRest() || w.ID != 0 || len(w.pending) > 0 || w.came != w.admitted+w.refused {
			w.t.Fatalf("once faults ended, it came to %+v with orders %v, and %d of %d requests answered",
				w.state, w.pending, w.admitted+w.refused, w.came)
		}
		checkEventsAlternate(w)
	}
}

func checkEventsAlternate(w *world) {
	awake := false
	for n, kind := range w.userEvents {
		ends := kind == Slept || kind == Stopped
		// A failure may or may not be of the launch that serves.
		failed := slices.ContainsFunc(w.userEvents[lastStart(w.userEvents[:n]):n], func(k Kind) bool { return k == Crashed || k == NotWoken })
		if kind == Woke && awake && !failed || (ends || kind == Swapped) && !awake {
			w.t.Fatalf("event %d is out of turn: %v", n, w.userEvents)
		}
		awake = kind == Woke || awake && !ends && kind != Crashed
	}
	if last := w.userEvents[lastStart(w.userEvents):]; awake && !slices.Contains(last, NotWoken) {
		w.t.Fatalf("the last wake has no end: %v", w.userEvents)
	}
}

// lastStart returns where the last wake or swap is, or zero.
func lastStart(userEvents []Kind) int {
	for n, kind := range slices.Backward(userEvents) {
		if kind == Woke || kind == Swapped {
			return n
		}
	}
	return 0
}

type seeded struct {
	*testing.T
	seed uint64
}

func (s seeded) Fatalf(format string, args ...any) {
	s.Helper()
	s.T.Fatalf("seed "+strconv.FormatUint(s.seed, 10)+": "+format, args...)
}
