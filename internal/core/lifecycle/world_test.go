package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

const idle = 15 * time.Minute

// settings is a Config in which every release has the same plan.
type settings struct {
	Config
	Plan
	Version rollout.Version
}

var baseSettings = settings{
	Version: rollout.Version{Release: 1},
	Plan:    Plan{Idle: idle, Settle: 10 * time.Second, Drain: 30 * time.Second, HoldTimeout: time.Minute, Concurrency: 1, Holds: true},
}

func (s settings) config() Config {
	c := s.Config
	c.Offer.Version = s.Version
	c.Offer.Pointer.Release = s.Version.Release
	c.Plans = map[name.Release]*Plan{s.Version.Release: &s.Plan}
	return c
}

// process models a server process that has been spawned and is not gone.
type process struct {
	Launch
	ready, probing, signalled, frozen, hibernates bool
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world stands in for the supervisor. It carries out effects on a model of the
// gate, the processes and the journal, and checks what must always hold.
type world struct {
	t           failer
	state       State
	config      settings
	now         time.Time
	restartedAt time.Time
	nextID      name.ID
	traffic     gate.Traffic

	open                      bool
	refusal                   gate.Reason
	process                   // the newest; zero if none
	older                     []process
	openTo                    name.ID
	lingering                 int // requests in flight to older ones
	appRollout, storedRollout rollout.AppState
	queue                     rollout.Queue
	auxLaunches               []AuxLaunch // the running ones; stopping is set once signalled
	timers                    Timers
	asked                     uint64 // the proof under way; zero if none
	drained                   bool   // the app admits no work
	cancellingProof           bool
	hasData                   bool
	services                  []ServiceReason
	preparing                 name.ID       // the launch that has yet to report Prepared
	slowSnapshots             bool          // the test, and not the world, ends the preparation
	measuring                 time.Duration // the span of the measurement under way
	resumeTime                time.Duration
	hasNoStopTurn             bool
	alarm                     Alarm
	stored                    Facts    // what the journal holds
	unwritten                 []Record // what it has yet to write
	heard                     int      // how many unwritten records have had their failure reported

	log                     []string // what has happened since the last expect
	userEvents              []Kind   // what the journal holds
	came, admitted, refused int
	pending                 map[Order]bool
}

// newWorld returns a sleeper whose release is good.
func newWorld(t failer) *world {
	w := &world{t: t, config: baseSettings, now: time.Unix(1e9, 0), pending: map[Order]bool{}}
	w.stored.Good = w.config.Version
	w.state = Resting(w.config.config(), w.stored, w.appRollout)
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
	in := Input{Now: w.now, Traffic: w.traffic, Timers: w.timers, HasData: w.hasData, FreshID: w.nextID, AppRollout: w.appRollout, RolloutQueue: &w.queue}
	in.Services = w.services
	in.TakeStopTurn = func() bool { return !w.hasNoStopTurn }
	for _, p := range w.older {
		if w.lingering > 0 {
			in.Busy = append(in.Busy, p.ID)
		}
	}
	return in
}

func (w *world) step(ev Event) {
	w.t.Helper()
	for queue, steps := []Event{ev}, 0; len(queue) > 0; queue = queue[1:] {
		steps++
		if steps > 20 {
			w.t.Fatalf("the core keeps asking for another step: %+v", w.state)
		}
		w.nextID += 10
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
	if w.preparing != 0 && !w.slowSnapshots {
		w.endPreparation(nil)
	}
	if p := w.find(w.openTo); w.open && (p == nil || !p.ready || p.probing || p.signalled || p.frozen || w.drained) {
		w.t.Fatalf("the gate is open to a launch that is unready, frozen, drained or stopping: %+v", w.state)
	}
	if w.state.AtRest() { // As the supervisor does, keep nothing else.
		if w.traffic.Waiting > 0 || len(w.pending) > 0 {
			w.t.Fatalf("at rest with %d waiting and orders %v", w.traffic.Waiting, w.pending)
		}
		w.refusal = ""
		var effects []Effect
		w.state, effects = Step(State{Facts: w.state.Facts}, Configured{Config: w.config.config()}, w.input())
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
	case Check:
		return Checked{Release: e.Release}
	case Start:
		w.start(e.Launch)
		return w.spawn(e.Launch.ID)
	case Probe:
		if w.find(e.Launch).probing {
			w.t.Fatalf("asked for a second probe: %+v", w.state)
		}
		w.find(e.Launch).probing = true
		w.note("probe")
	case Stop:
		w.signal(e.Launch)
	case OpenGate:
		if w.openTo != e.Launch && len(w.older) > 0 {
			w.lingering, w.traffic.InFlight = w.traffic.InFlight, 0
		}
		w.open = true
		w.openTo = e.Launch
		w.refusal = ""
		w.admitted += w.traffic.Waiting
		w.traffic.InFlight += w.traffic.Waiting
		w.traffic.Waiting = 0
		w.note("open")
	case ExtendWaits:
		w.note("extend")
	case CloseGate:
		if w.open || w.refusal != "" {
			w.note("close")
		}
		w.open, w.refusal = false, ""
	case CloseGateIfIdle:
		if w.traffic.InFlight+w.traffic.Waiting > 0 || !w.open || w.now.Sub(w.traffic.LastVisit) < map[Cause]time.Duration{"": w.config.Nap, ByIdleness: w.state.IdleWindow(w.input())}[e.Then.Sleep] {
			w.t.Fatalf("decided to sleep with %+v at %v", w.traffic, w.now)
		}
		w.open = false
		w.note("close if idle")
		return e.Then
	case RefuseAtGate:
		w.open, w.refusal = false, e.Refusal.Reason
		w.refused, w.traffic.Waiting = w.refused+w.traffic.Waiting, 0
		w.note("refuse %s", w.refusal)
	default:
		return w.carryOutOther(effect)
	}
	return nil
}

// carryOutOther carries out the effects that concern neither the gate nor the life of a server.
func (w *world) carryOutOther(effect Effect) Event {
	w.t.Helper()
	switch e := effect.(type) {
	case StartAux:
		w.checkAlone(e.AuxLaunch.Version)
		w.auxLaunches = append(w.auxLaunches, e.AuxLaunch)
		w.note("start %s", e.AuxLaunch.Name)
		return w.spawn(e.AuxLaunch.ID)
	case StopAux:
		aux := &w.auxLaunches[slices.IndexFunc(w.auxLaunches, func(s AuxLaunch) bool { return s.ID == e.ID })]
		aux.stopping = true
		w.note("signal %s", aux.Name)
	case SetRest:
		return w.setRest(e)
	case Prove:
		if w.drained || w.find(e.Launch).frozen {
			w.t.Fatalf("asked an app that is still drained: %+v", w.state)
		}
		w.asked, w.drained = e.Attempt, true
		w.note("prove")
	case AwaitRuns:
		w.drained = w.drained || e.Launch == w.ID
		w.note("await runs")
	case Measure:
		w.measuring = e.Span
		w.note("measure %s", e.Span)
	case Undo:
		w.note("undo")
	case CancelProof:
		w.asked, w.cancellingProof = 0, true
		w.note("release")
	case SetAlarm:
		w.alarm = e.Alarm
		w.note("alarm")
	case EndStreams:
		if w.open && w.openTo == e.Launch {
			w.t.Fatalf("ended the streams to a launch that the gate is open to: %+v", w.state)
		}
		w.note("end streams")
	case Record:
		w.unwritten, w.appRollout = append(w.unwritten, e), e.AppRollout
		for _, n := range e.Events {
			w.note("event %s/%s", n.Kind, n.Cause)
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

func (w *world) setRest(e SetRest) Event {
	w.t.Helper()
	isInUse := slices.ContainsFunc(w.state.firmAwakeReasons(w.input()), func(r AwakeReason) bool {
		isWarmOnly := r.Code == AwakeWarm && w.state.isCrowded(w.input())
		return !isWarmOnly && (r.Code != AwakeNeeded || w.config.DependentsRest == Running)
	})
	if e.Rest != Running && (w.open || !w.state.settled() || isInUse) {
		w.t.Fatalf("frozen while in use: %+v", w.state)
	}
	if p := w.find(e.Launches[0]); p != nil {
		p.frozen = e.Rest == Frozen || e.Rest == PagedOut
		p.hibernates = e.Rest == PagedOut
	}
	w.note("%s %d", map[Rest]string{Running: "thaw", Frozen: "freeze", PagedOut: "page out", CatchingUp: "catch up"}[e.Rest], len(e.Launches))
	if e.Rest == Running {
		return Resumed{Launch: e.Launches[0], Took: w.resumeTime}
	}
	return nil
}

// spawn returns the next event that the supervisor would send for a launch that has been started.
func (w *world) spawn(id name.ID) Event {
	if w.state.MustPrepare(id) {
		w.preparing = id
		return nil
	}
	return Spawning{ID: id}
}

// endPreparation takes a launch from its snapshot to its spawn, by way of a write with that outcome.
func (w *world) endPreparation(written error) {
	w.t.Helper()
	id, logged := w.preparing, len(w.log)
	w.preparing = 0
	w.step(Prepared{ID: id})
	w.log = w.log[:logged]
	w.write(written)
	w.step(Spawning{ID: id})
}

// find returns a server that exists, or nil.
func (w *world) find(id name.ID) *process {
	if at := slices.IndexFunc(w.older, func(p process) bool { return p.ID == id }); at >= 0 {
		return &w.older[at]
	}
	if id == w.ID && id != 0 {
		return &w.process
	}
	return nil
}

func (w *world) start(l Launch) {
	w.t.Helper()
	if w.ID != 0 && w.config.Holds || w.config.StopFor != "" {
		w.t.Fatalf("started %+v beside %+v under %+v", l, w.process, w.config)
	}
	if run := w.stored.FirstRun; l.Version != w.state.Facts.Good && (run == nil || run.Launch != l.ID) {
		w.t.Fatalf("started a first run with the intent %+v in the journal", run)
	}
	w.checkAlone(l.Version)
	if w.ID != 0 {
		w.older = append(w.older, w.process)
	}
	w.process = process{Launch: l, probing: true}
	w.note("start %s", l.Version.Release)
}

// checkAlone checks that nothing of another version uses the data directory of an app that holds.
func (w *world) checkAlone(v rollout.Version) {
	w.t.Helper()
	others := w.ID != 0 && w.Version != v || slices.ContainsFunc(w.auxLaunches, func(s AuxLaunch) bool { return s.Version != v })
	if others && w.config.Holds {
		w.t.Fatalf("started %v beside %+v and %+v", v, w.process, w.auxLaunches)
	}
}

func (w *world) signal(id name.ID) {
	w.t.Helper()
	l, p := w.state.Launch, w.find(id)
	switch {
	case p == nil:
		w.t.Fatalf("signalled %s, but %s runs", id, w.ID)
	case l.stop.cause.isSleep() && l.StartedAt.After(w.restartedAt) && (w.config.MustProve && !l.proof.passed || len(w.state.firmAwakeReasons(w.input())) > 0):
		w.t.Fatalf("slept without leave: %+v", w.state)
	case p.frozen && l.stop.cause != ByFailure:
		w.t.Fatalf("signalled while frozen: %+v", w.state)
	case l.stop.cause.isSleep() && (w.traffic.InFlight > 0 || w.stored.Ending == ""):
		w.t.Fatalf("slept with %+v and %+v in the journal", w.traffic, w.stored)
	}
	p.signalled = true
	p.probing = false
	w.asked = 0
	w.cancellingProof = false
	if len(w.older) > 0 {
		w.note("signal %s", p.Version.Release)
	} else {
		w.note("signal")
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
