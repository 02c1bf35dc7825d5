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
)

// instance is a live instance. Whoever has news takes its lock, steps the core
// and begins the effects, none of which blocks.
type instance struct {
	sup   *Supervisor
	app   *app
	name  name.Instance
	id    name.ID
	gate  *gate.Gate[*proxy.Upstream]
	pins  atomic.Int32                    // callers who need it to stay live; raised only under sup.mu
	shown atomic.Pointer[catalog.Release] // see [Supervisor.Shown]; as of the last step; nil before the first

	mu         sync.Mutex // guards the rest
	state      lifecycle.State
	resolved   catalog.Resolved  // what state.Config was made from
	launches   map[name.ID]*task // of the state's servers and sides
	asked      *LaunchSpec       // the task that this step is about
	stopTimer  func() bool       // of the one for state.LookAt; nil if none
	listeners  map[lifecycle.Order][]chan<- error
	dependents []name.Instance // one for each launch that needs it
	seized     lifecycle.Cause // of its [DataLock]; empty if it has none
	recorded   lifecycle.Facts // the last that the journal was given
	retired    bool            // it is no longer live, and ignores news
}

// task is a launch with what it was ordered to be.
type task struct {
	Launch
	order LaunchSpec
	// These are the order's, until they have been closed.
	awaited, recorded chan struct{}
}

// pin returns r's instance, which stays live at least until unpin.
func (s *Supervisor) pin(r catalog.Resolved) *instance { return s.pinWith(r, nil) }

// pinWith is pin. If the instance has to be made live, first gives it its first
// event, with its lock held.
func (s *Supervisor) pinWith(r catalog.Resolved, first func(*instance)) *instance {
	fresh := &instance{sup: s, app: s.app(r.Name.App()), name: r.Name, id: r.ID, resolved: r, launches: make(map[name.ID]*task)}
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

	// The catalog is read again now that changes can find the instance.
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

// send steps the instance with news.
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
}

// The methods below need i.mu held.

// readConfig reads the catalog. Under the lock, an older read cannot overtake a newer.
func (i *instance) readConfig() lifecycle.Config {
	r, config, ok := i.app.configFor(i.name, i.id)
	if !ok {
		return i.sup.removedConfig(i.resolved, i.state.Config)
	}
	i.resolved = r
	switch {
	case config.StopFor == lifecycle.ByShutdown:
	case i.seized != "":
		config.StopFor = i.seized
	case config.StopFor == "" && i.sup.isFenced() && i.failsOver():
		config.StopFor, config.Hurried = lifecycle.ByLease, true
	}
	return i.addNeeders(config, r.Stopped)
}

// failsOver reports whether another node may take the instance over.
func (i *instance) failsOver() bool {
	good := i.sup.cfg.Catalog.Release(i.name.App(), i.state.Facts.Good.Release)
	return i.resolved.Release.Manifest.Data.Failover || good != nil && good.Manifest.Data.Failover
}

func (s *Supervisor) isFenced() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.fenced
}

// input returns all of the core's input but the app's part.
func (i *instance) input() lifecycle.Input {
	traffic := i.gate.Observe()
	r, _ := i.sup.cfg.Catalog.As(i.resolved, i.state.Target)
	in := i.sup.inputFor(r)
	in.Traffic, in.HasData = traffic, i.sup.hasData(i.resolved, maxNeedDepth)
	for _, l := range i.state.Former {
		if i.gate.Busy(i.launches[l.ID].Upstream()) {
			in.Busy = append(in.Busy, l.ID)
		}
	}
	return in
}

// step runs the core on ev, and on whatever follows at once.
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
	maps.DeleteFunc(i.launches, func(id name.ID, _ *task) bool { return !i.state.Has(id) })
	i.show()
	i.setTimer()
	i.retireIfAtRest()
}

// stepOnce returns the outcomes that are known at once.
func (i *instance) stepOnce(ev lifecycle.Event, in lifecycle.Input) (outcomes []lifecycle.Event) {
	a, before := i.app, i.state
	a.mu.Lock()
	defer a.mu.Unlock()
	in.FreshID = i.sup.cfg.NewID()
	in.AppRollout = a.book
	in.RolloutQueue = &a.cohort
	var effects []lifecycle.Effect
	i.state, effects = lifecycle.Step(before, ev, in)
	for _, effect := range effects {
		if outcome := i.begin(effect); outcome != nil {
			outcomes = append(outcomes, outcome)
		}
	}
	i.hasten(in)
	i.releasePrepared()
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

// retireIfAtRest leaves nothing of the instance but its facts.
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
