package supervisor

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// instance is a live instance. It has no goroutine: whoever has an event for it takes its
// lock, runs [lifecycle.Step] and begins the effects, none of which blocks.
type instance struct {
	sup   *Supervisor
	app   *app
	name  name.Instance
	id    name.ID
	gate  *gate.Gate[*proxy.Upstream]
	pins  atomic.Int32                    // pins counts the callers that need the instance to stay live. It is raised only under sup.mu.
	shown atomic.Pointer[catalog.Release] // shown is the release that [Supervisor.Shown] returns. It is nil before the first step.

	// isLocked says that the instance has a [DataLock], for the services that mount its data to read.
	isLocked atomic.Bool
	// comingSince is when a service last ceased to have a server for its project. It is nil unless one is expected.
	comingSince atomic.Pointer[time.Time]

	reconfigured wait.Signal // reconfigured tells the launches that the instance's settings may have changed.

	mu          sync.Mutex // guards the rest
	state       lifecycle.State
	resolved    catalog.Resolved         // resolved is the catalog entry that state.Config was made from.
	launches    map[name.ID]*launchEntry // launches has the servers and the auxiliary launches that state lists.
	asked       *LaunchSpec              // asked describes the job or exec that the current step may start.
	stopTimer   func() bool              // stopTimer cancels the timer for state.LookAt. It is nil if there is no timer.
	answers     map[lifecycle.Order][]chan<- error
	dependents  []*Claim        // dependents has one entry for each launch that needs this instance.
	lockedFor   lifecycle.Cause // lockedFor is the cause of the instance's [DataLock]. It is empty if the data is not locked.
	unlocked    chan struct{}   // unlocked is closed when that lock is released. It is nil if the data is not locked.
	recorded    lifecycle.Facts // recorded has the facts that were last given to the journal.
	hasStopTurn bool            // hasStopTurn means that the instance has a token in sup.stopTurns.
	retired     bool            // retired means that the instance is no longer live, and ignores events.
}

// launchEntry is a launch together with its spec.
type launchEntry struct {
	Launch
	server Server    // the same launch, if it is a server
	aux    Auxiliary // the same launch, if it is not
	spec   LaunchSpec
	// These are the sending ends of the spec's Awaited and Recorded. Each is set to nil once it is closed.
	awaited, recorded chan struct{}
}

// pin makes r's instance live and returns it. The instance stays live at least until unpin.
func (s *Supervisor) pin(r catalog.Resolved) *instance { return s.pinWith(r, nil) }

// pinWith is pin with a hook. If the instance was not live and first is not nil,
// first gives the instance its first event, with i.mu held.
func (s *Supervisor) pinWith(r catalog.Resolved, first func(*instance)) *instance {
	fresh := &instance{sup: s, app: s.app(r.Name.App()), name: r.Name, id: r.ID, resolved: r, launches: make(map[name.ID]*launchEntry)}
	fresh.gate = gate.New[*proxy.Upstream](s.cfg.WaitQueue, fresh.look)
	fresh.mu.Lock()
	defer fresh.mu.Unlock()

	s.mu.Lock()
	i, wasLive := s.live[r.ID]
	if !wasLive {
		i = fresh
		s.live[r.ID] = fresh
		fresh.state.Facts = s.restingFacts(r.ID)
		fresh.recorded = fresh.state.Facts
		delete(s.resting, r.ID)
	}
	i.pins.Add(1)
	s.mu.Unlock()

	// Read the catalog again now that the instance is listed as live, or a change
	// made in between would be missed.
	switch {
	case wasLive:
	case first != nil:
		first(i)
	default:
		i.step(lifecycle.Configured{Config: i.readConfig()})
	}
	return i
}

func (i *instance) unpin() {
	if i.pins.Add(-1) == 0 {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.retireIfAtRest()
	}
}

// send steps the instance with an event.
func (i *instance) send(ev lifecycle.Event) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.step(ev)
}

func (i *instance) look() { i.send(lifecycle.Look{}) }

func (i *instance) reconfigure() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.step(lifecycle.Configured{Config: i.readConfig()})
	i.reconfigured.Notify()
}

// The methods below need i.mu held.

// readConfig returns the instance's current configuration. Reading under i.mu
// keeps an older read from being applied after a newer one.
func (i *instance) readConfig() lifecycle.Config {
	r, config, ok := i.app.configFor(i.name, i.id)
	if !ok {
		return i.sup.removedConfig(i.resolved, i.state.Config)
	}
	i.resolved = r
	switch {
	case config.StopFor == lifecycle.ByShutdown:
	case i.lockedFor != "":
		config.StopFor = i.lockedFor
	case config.StopFor == "" && i.sup.isLenderLocked(r):
		config.StopFor = lifecycle.ByData
	case config.StopFor == "" && i.sup.isLeaseLost() && i.failsOver():
		config.StopFor, config.Hurried = lifecycle.ByLease, true
	}
	return i.withDependents(config, r.Stopped)
}

// failsOver reports whether another node may take the instance over.
func (i *instance) failsOver() bool {
	good := i.sup.cfg.Catalog.Release(i.name.App(), i.state.Facts.Good.Release)
	return i.resolved.Release.Manifest.Data.Failover || good != nil && good.Manifest.Data.Failover
}

func (s *Supervisor) isLeaseLost() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.leaseLost
}

// input gathers the input of [lifecycle.Step], except for the part that needs the app's lock.
func (i *instance) input() lifecycle.Input {
	traffic := i.gate.Observe()
	r, _ := i.sup.cfg.Catalog.As(i.resolved, i.state.Target)
	in := i.sup.inputFor(r)
	in.Traffic, in.HasData = traffic, i.sup.hasData(i.resolved, i.sup.cfg.Data.HasData)
	in.Services = i.sup.serviceReasons(i.resolved)
	for _, l := range i.state.Former {
		if i.gate.Busy(i.launches[l.ID].server.Upstream()) {
			in.Busy = append(in.Busy, l.ID)
		}
	}
	return in
}

// step runs the lifecycle on ev, and then on each event that follows from it at once.
func (i *instance) step(ev lifecycle.Event) {
	if i.retired {
		return
	}
	if i.sup.HandedOver() {
		i.gate.Refuse(&gate.Refusal{Reason: gate.HandedOver})
		return
	}
	for queue := []lifecycle.Event{ev}; len(queue) > 0; queue = queue[1:] {
		in := i.input()
		queue = append(queue, i.stepOnce(queue[0], in)...)
		if at := i.state.LookAt; len(queue) == 1 && !at.IsZero() && !at.After(in.Now) {
			queue = append(queue, lifecycle.Look{})
		}
	}
	maps.DeleteFunc(i.launches, func(id name.ID, _ *launchEntry) bool { return !i.state.Has(id) })
	i.show()
	i.setTimer()
	i.retireIfAtRest()
}

// stepOnce runs one [lifecycle.Step] and begins its effects. It returns the outcomes that are known at once.
func (i *instance) stepOnce(ev lifecycle.Event, in lifecycle.Input) (outcomes []lifecycle.Event) {
	a, before := i.app, i.state
	a.mu.Lock()
	defer a.mu.Unlock()
	in.FreshID = i.sup.cfg.NewID()
	in.AppRollout = a.rollout
	in.RolloutQueue = &a.queue
	in.Tolerance = i.tolerance
	in.TakeStopTurn = i.takeStopTurn
	var effects []lifecycle.Effect
	i.state, effects = lifecycle.Step(before, ev, in)
	i.noteComing()
	for _, effect := range effects {
		if outcome := i.begin(effect); outcome != nil {
			outcomes = append(outcomes, outcome)
		}
	}
	i.freeStopTurn(in)
	i.markAwaited(in)
	i.unblockPrepared()
	a.stepped(i, before, in.AppRollout)
	i.announceDown(before)
	return outcomes
}

func (i *instance) setTimer() {
	if i.stopTimer != nil {
		i.stopTimer()
		i.stopTimer = nil
	}
	if !i.state.LookAt.IsZero() {
		i.stopTimer = i.sup.cfg.After(time.Until(i.state.LookAt), i.look)
	}
}

// retireIfAtRest drops an instance that has nothing to do and no pins. Only its facts are kept.
func (i *instance) retireIfAtRest() {
	if i.retired || !i.state.AtRest() {
		return
	}
	s := i.sup
	s.mu.Lock()
	defer s.mu.Unlock()
	i.retired = i.pins.Load() == 0
	if i.retired {
		delete(s.live, i.id)
		if facts := i.state.Facts; facts != (lifecycle.Facts{}) && i.state.Config.StopFor != lifecycle.ByRemoval {
			s.resting[i.id] = unique.Make(facts)
		}
	}
}
