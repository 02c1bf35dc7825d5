package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/name"
)

const idle = 15 * time.Minute

var baseConfig = Config{Version: Version{Release: 1}, Idle: idle, Settle: 10 * time.Second, Drain: 30 * time.Second}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world stands in for the supervisor. It carries out effects on a model of the
// gate, the processes and the journal, and checks what must always hold.
type world struct {
	t           failer
	state       State
	config      Config
	now         time.Time
	restartedAt time.Time
	nextID      name.ID
	traffic     gate.Traffic

	open      bool
	refusal   gate.Reason
	process   Launch // the one that exists; zero if none
	ready     bool
	probing   bool
	signalled bool
	sides     []Side // those that exist; stopping once signalled
	timers    Timers
	asked     uint64 // the proof under way; zero if none
	drained   bool   // the app admits no work
	releasing bool
	alarm     Alarm
	stored    Facts    // what the journal holds
	unwritten []Record // what it has yet to write
	heard     int      // how many of those have been told of a failure

	log                     []string // what has happened since the last expect
	news                    []Kind   // what the journal holds
	came, admitted, refused int
	pending                 map[Order]bool
}

// newWorld returns a sleeper whose release is good.
func newWorld(t failer) *world {
	w := &world{t: t, config: baseConfig, now: time.Unix(1e9, 0), stored: Facts{Good: 1}, pending: map[Order]bool{}}
	w.state = State{Config: w.config, Facts: w.stored}
	return w
}

// awakeWorld returns an instance that serves, with nothing in flight.
func awakeWorld(t failer) *world {
	w := newWorld(t)
	w.visit()
	w.getReady()
	w.finishRequests()
	w.write(nil)
	w.log = nil
	return w
}

func (w *world) input() Input {
	return Input{Now: w.now, Traffic: w.traffic, Timers: w.timers, FreshID: w.nextID}
}

func (w *world) step(ev Event) {
	w.t.Helper()
	for queue, steps := []Event{ev}, 0; len(queue) > 0; queue = queue[1:] {
		if steps++; steps > 20 {
			w.t.Fatalf("the core keeps asking for another step: %+v", w.state)
		}
		w.nextID++
		var effects []Effect
		w.state, effects = Step(w.state, queue[0], w.input())
		for _, e := range effects {
			if outcome := w.carryOut(e); outcome != nil {
				queue = append(queue, outcome)
			}
		}
		if at := w.state.LookAt; len(queue) == 1 && !at.IsZero() && !at.After(w.now) {
			queue = append(queue, Look{})
		}
	}
	if w.open && (!w.ready || w.probing || w.signalled || w.drained) {
		w.t.Fatalf("the gate is open to a launch that is unready, drained or stopping: %+v", w.state)
	}
	if w.state.AtRest() { // As the supervisor does, keep nothing else.
		if w.traffic.Waiting > 0 || len(w.pending) > 0 {
			w.t.Fatalf("at rest with %d waiting and orders %v", w.traffic.Waiting, w.pending)
		}
		w.refusal = ""
		var effects []Effect
		w.state, effects = Step(State{Facts: w.state.Facts}, Configured{Config: w.config}, w.input())
		logged := len(w.log)
		for _, e := range effects {
			w.carryOut(e)
		}
		w.log = w.log[:logged]
	}
}

func (w *world) note(format string, args ...any) { w.log = append(w.log, fmt.Sprintf(format, args...)) }

func (w *world) carryOut(effect Effect) Event {
	w.t.Helper()
	switch e := effect.(type) {
	case Start:
		if w.process.ID != 0 || w.config.Halt != "" || e.Launch.Version != w.config.Version {
			w.t.Fatalf("started %+v beside %+v under %+v", e.Launch, w.process, w.config)
		}
		w.checkAlone(e.Launch.Version)
		w.process, w.probing = e.Launch, true
		w.note("start %s", e.Launch.Version.Release)
	case Probe:
		if w.probing {
			w.t.Fatalf("asked for a second probe: %+v", w.state)
		}
		w.probing = true
		w.note("probe")
	case Stop:
		w.checkStop(e)
		w.signalled, w.probing, w.asked, w.releasing = true, false, 0, false
		w.note("signal")
	case OpenGate:
		w.open, w.refusal = true, ""
		w.admitted, w.traffic.InFlight, w.traffic.Waiting = w.admitted+w.traffic.Waiting, w.traffic.InFlight+w.traffic.Waiting, 0
		w.note("open")
	case HoldGate:
		w.open, w.refusal = false, ""
		w.note("hold")
	case HoldGateIfIdle:
		if w.traffic.InFlight+w.traffic.Waiting > 0 || !w.open || w.now.Sub(w.traffic.LastVisit) < w.config.Idle {
			w.t.Fatalf("decided to sleep with %+v at %v", w.traffic, w.now)
		}
		w.open = false
		w.note("hold if idle")
		return Idled{}
	case RefuseAtGate:
		w.open, w.refusal = false, e.Refusal.Reason
		w.refused, w.traffic.Waiting = w.refused+w.traffic.Waiting, 0
		w.note("refuse %s", w.refusal)
	case StartSide:
		w.checkAlone(e.Side.Version)
		w.sides = append(w.sides, e.Side)
		w.note("start %s", e.Side.Name)
	case StopSide:
		side := &w.sides[slices.IndexFunc(w.sides, func(s Side) bool { return s.ID == e.ID })]
		side.stopping = true
		w.note("signal %s", side.Name)
	case Prove:
		if w.drained {
			w.t.Fatalf("asked an app that is still drained: %+v", w.state)
		}
		w.asked, w.drained = e.Attempt, true
		w.note("prove")
	case Release:
		w.asked, w.releasing = 0, true
		w.note("release")
	case SetAlarm:
		w.alarm = e.Alarm
		w.note("alarm")
	case EndStreams:
		w.note("end streams")
	case Record:
		w.unwritten = append(w.unwritten, e)
		for _, n := range e.News {
			w.note("news %s/%s", n.Kind, n.Cause)
		}
		if e.Write != 0 {
			w.note("journal")
		}
	case Answer:
		delete(w.pending, e.Order)
		w.note("answer %v", e.Err)
	}
	return nil
}

// checkAlone checks that nothing of another version uses the data directory.
func (w *world) checkAlone(v Version) {
	w.t.Helper()
	if w.process.ID != 0 && w.process.Version != v || slices.ContainsFunc(w.sides, func(s Side) bool { return s.Version != v }) {
		w.t.Fatalf("started %v beside %+v and %+v", v, w.process, w.sides)
	}
}

func (w *world) checkStop(e Stop) {
	w.t.Helper()
	l := w.state.Launch
	switch {
	case e.Launch != w.process.ID:
		w.t.Fatalf("signalled %s, but %s runs", e.Launch, w.process.ID)
	case l.ending.isSleep() && l.StartedAt.After(w.restartedAt) && (w.config.MustProve && !l.proved || len(w.state.firmHolds(w.input())) > 0):
		w.t.Fatalf("slept without leave: %+v", w.state)
	case l.ending.isSleep() && (w.traffic.InFlight > 0 || w.stored.Ending == ""):
		w.t.Fatalf("slept with %+v and %+v in the journal", w.traffic, w.stored)
	}
}

// expect checks what has happened since it was last called.
func (w *world) expect(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.log, want) {
		w.t.Fatalf("\n got %q\nwant %q", w.log, want)
	}
	w.log = nil
}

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
		if w.traffic.Waiting++; w.traffic.Waiting == 1 {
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
	w.step(Ready{Launch: w.process.ID})
}

func (w *world) exit() {
	w.t.Helper()
	w.probing = false
	w.step(Failed{Launch: w.process.ID, Detail: "exit 1"})
}

func (w *world) vanish() {
	w.t.Helper()
	id := w.process.ID
	w.process, w.ready, w.signalled, w.drained, w.traffic.InFlight = Launch{}, false, false, false, 0
	w.step(Gone{Launch: id})
}

// write ends the journal's writes. Those that fail stay for the next attempt.
func (w *world) write(err error) {
	w.t.Helper()
	batch, heard := w.unwritten, w.heard
	if w.heard = len(batch); err == nil {
		w.unwritten, w.heard = nil, 0
		for _, r := range batch {
			w.stored = r.Facts
			for _, n := range r.News {
				if n.Cause != ByWorker {
					w.news = append(w.news, n.Kind)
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

func (w *world) configure(change func(*Config)) {
	w.t.Helper()
	change(&w.config)
	w.step(Configured{Config: w.config})
}

func (w *world) order(o Order) {
	w.t.Helper()
	w.pending[o] = true
	w.step(Ordered{Order: o})
}

// restartNode loses all but the journal's content and the process.
func (w *world) restartNode() {
	w.t.Helper()
	w.drained = w.drained && w.stored.Proving // The app is asked only once that is durable.
	w.hangUp()
	clear(w.pending)
	w.traffic, w.open, w.refusal, w.probing, w.unwritten, w.heard = gate.Traffic{}, false, "", false, nil, 0
	w.state = State{Config: w.config, Facts: w.stored}
	running := w.process
	running.Stage = Absent
	w.log = nil
	w.asked, w.releasing, w.restartedAt = 0, false, w.now
	for n := range w.sides {
		w.sides[n].stopping = false
	}
	w.step(Recovered{Running: running, Sides: w.sides})
}

// answer ends the proof under way.
func (w *world) answer(objection HoldCode) {
	w.t.Helper()
	attempt := w.asked
	w.asked = 0
	w.step(Proved{Attempt: attempt, Objection: Objection{Code: objection, Detail: "it has work"}})
}

func (w *world) released() {
	w.t.Helper()
	w.releasing, w.drained = false, false
	w.step(Released{Launch: w.process.ID})
}

func (w *world) task(role Role, name string) {
	w.t.Helper()
	w.nextID++
	w.step(Task{ID: w.nextID, Role: role, Name: name})
}

func (w *world) endSide(name, failure string) {
	w.t.Helper()
	at := slices.IndexFunc(w.sides, func(s Side) bool { return s.Name == name })
	id := w.sides[at].ID
	w.sides = slices.Delete(w.sides, at, at+1)
	w.step(SideEnded{ID: id, Failure: failure})
}

func (w *world) arm(due time.Time) {
	w.t.Helper()
	w.timers.Due, w.timers.What = due, "schedule sweep"
	w.step(Look{})
}
