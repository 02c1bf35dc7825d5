package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

func (w *world) visit() {
	w.t.Helper()
	w.came++
	switch {
	case w.open:
		w.admitted++
		w.traffic.InFlight++
	case w.refusal != "":
		w.refused++
	default:
		w.traffic.Waiting++
		if w.traffic.Waiting == 1 {
			w.traffic.WaitingSince, w.traffic.WaitingFor = w.now, gate.Want{Visit: true, Cause: string(ByRequest), Detail: "GET /"}
			w.step(Look{})
		}
	}
}

func (w *world) hangUp() { w.came, w.traffic.Waiting = w.came-w.traffic.Waiting, 0 }

func (w *world) finishRequests() {
	if w.traffic.InFlight > 0 {
		w.traffic.InFlight, w.traffic.LastVisit = 0, w.now
		w.step(Look{})
	}
}

// pass lets time go by, stepping whenever the core asked for it.
func (w *world) pass(d time.Duration) {
	w.t.Helper()
	end := w.now.Add(d)
	for at := w.state.LookAt; !at.IsZero() && !at.After(end); at = w.state.LookAt {
		w.now = at
		w.step(Look{})
	}
	w.now = end
}

func (w *world) getReady() {
	w.t.Helper()
	w.ready, w.probing = true, false
	w.step(Ready{Launch: w.ID})
}

func (w *world) exit() {
	w.t.Helper()
	w.probing = false
	w.step(Failed{Launch: w.ID, Detail: "exit 1"})
}

// vanish makes the newest server exit, and reports that it is gone.
func (w *world) vanish() {
	w.t.Helper()
	id := w.ID
	w.process, w.drained = (process{}), false
	if len(w.older) > 0 {
		w.process, w.older = w.older[len(w.older)-1], w.older[:len(w.older)-1]
	} else {
		w.traffic.InFlight = 0
	}
	w.step(Gone{Launch: id})
}

func (w *world) vanishOldest() {
	w.t.Helper()
	id := w.older[0].ID
	w.older = w.older[1:]
	w.step(Gone{Launch: id})
}

// write ends the journal's writes. Those that fail stay for the next attempt.
func (w *world) write(err error) {
	w.t.Helper()
	batch, heard := w.unwritten, w.heard
	w.heard = len(batch)
	if err == nil {
		w.unwritten, w.heard = nil, 0
		for _, r := range batch {
			w.stored, w.storedRollout = r.Facts, r.AppRollout
			for _, n := range r.Events {
				if n.Kind != Crashed || n.Cause != ByWorker {
					w.userEvents = append(w.userEvents, n.Kind)
				}
			}
		}
	}
	for _, r := range batch[heard:] {
		if r.Write != 0 {
			w.step(Recorded{Write: r.Write, Err: err})
		}
	}
}

func (w *world) configure(change func(*settings)) {
	w.t.Helper()
	change(&w.config)
	w.followPointer()
	w.step(Configured{Config: w.config.config()})
}

func (w *world) followPointer() {
	w.appRollout.Follow(map[name.Channel]rollout.Pointer{name.Stable: w.config.config().Offer.Pointer}, func(name.Release) bool { return true })
}

func (w *world) order(o Order) {
	w.t.Helper()
	w.pending[o] = true
	w.step(Ordered{Order: o})
}

// restartNode loses all state except the journal's content and the running processes.
func (w *world) restartNode() {
	w.t.Helper()
	w.drained = w.drained && w.stored.Proving && w.stored.Launch == w.ID // The app is asked only once that is durable.
	w.hangUp()
	clear(w.pending)
	w.traffic = gate.Traffic{}
	w.open = false
	w.refusal = ""
	w.probing = false
	w.unwritten = nil
	w.heard = 0
	w.state, w.appRollout = State{Facts: w.stored}, w.storedRollout
	w.followPointer()
	var servers []Launch
	var hibernating []name.ID
	if w.hibernates {
		hibernating = append(hibernating, w.ID)
	}
	for _, p := range slices.Backward(append(w.older, w.process)) {
		if p.ID != 0 {
			servers = append(servers, p.Launch)
		}
	}
	w.log = nil
	w.asked = 0
	w.cancellingProof = false
	w.restartedAt = w.now
	for n := range w.auxLaunches {
		w.auxLaunches[n].stopping = false
	}
	w.step(Recovered{Config: w.config.config(), Servers: servers, AuxLaunches: w.auxLaunches, Hibernating: hibernating})
}

// answer gives the app's answer to the proof in progress.
func (w *world) answer(objection AwakeCode) {
	w.t.Helper()
	attempt := w.asked
	w.asked = 0
	w.step(Proved{Attempt: attempt, Objection: Objection{Code: objection, Detail: "it has work"}})
}

func (w *world) proofCancelled() {
	w.t.Helper()
	w.cancellingProof, w.drained = false, false
	w.step(ProofCancelled{Launch: w.ID})
}

func (w *world) task(role Role, name string) {
	w.t.Helper()
	w.nextID += 10
	w.step(Task{ID: w.nextID, Role: role, Name: name})
}

func (w *world) endAux(name, failure string) {
	w.t.Helper()
	at := slices.IndexFunc(w.auxLaunches, func(s AuxLaunch) bool { return s.Name == name })
	id := w.auxLaunches[at].ID
	w.auxLaunches = slices.Delete(w.auxLaunches, at, at+1)
	w.step(AuxEnded{ID: id, Failure: failure})
}

func (w *world) arm(due time.Time) {
	w.t.Helper()
	w.timers.Due, w.timers.What = due, "schedule sweep"
	w.step(Look{})
}
