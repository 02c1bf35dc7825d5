package supervisor

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/proxy"
)

// instance is a live instance. It has no goroutine: whoever has news takes its
// lock, steps the core and begins the effects, none of which blocks.
type instance struct {
	sup  *Supervisor
	name name.Instance
	id   name.ID
	gate *gate.Gate[*proxy.Upstream]
	pins atomic.Int32 // callers who need it to stay live; raised only under sup.mu

	mu        sync.Mutex // guards the rest
	state     lifecycle.State
	resolved  catalog.Resolved  // what state.Config was made from
	launch    *launch           // of state.Launch; nil if there is none
	sides     map[name.ID]*side // of state.Sides
	timer     *time.Timer       // for state.LookAt
	listeners map[lifecycle.Order][]chan<- error
	retired   bool // it is no longer live, and ignores news
}

// pin returns r's instance, which stays live at least until unpin.
func (s *Supervisor) pin(r catalog.Resolved) *instance { return s.pinWith(r, nil) }

// pinWith is pin. If the instance has to be made live, first runs before
// anything else can step it, with its lock held.
func (s *Supervisor) pinWith(r catalog.Resolved, first func(*instance)) *instance {
	fresh := &instance{sup: s, name: r.Name, id: r.ID, resolved: r}
	fresh.gate = gate.New[*proxy.Upstream](s.cfg.Lobby, fresh.look)
	fresh.mu.Lock()
	defer fresh.mu.Unlock()

	s.mu.Lock()
	i, wasLive := s.live[r.ID]
	if !wasLive {
		i, s.live[r.ID], fresh.state.Facts = fresh, fresh, s.resting[r.ID]
		delete(s.resting, r.ID)
	}
	i.pins.Add(1)
	s.mu.Unlock()

	// The catalog is read again now that changes can find the instance.
	switch {
	case wasLive:
	case first != nil:
		i.state.Config = i.readConfig()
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
	r, ok := i.sup.cfg.Catalog.Resolve(i.name)
	if ok = ok && r.ID == i.id; ok {
		i.resolved = r
	}
	config := i.sup.configFor(i.resolved)
	if !ok {
		config.Halt = lifecycle.ByRemoval
	}
	return config
}

func (i *instance) input() lifecycle.Input {
	traffic := i.gate.Observe()
	in := i.sup.inputFor(i.resolved)
	in.Traffic, in.FreshID = traffic, name.NewID()
	return in
}

// step runs the core on ev, and on whatever follows at once.
func (i *instance) step(ev lifecycle.Event) {
	if i.retired {
		return
	}
	for queue := []lifecycle.Event{ev}; len(queue) > 0; queue = queue[1:] {
		in := i.input()
		var effects []lifecycle.Effect
		i.state, effects = lifecycle.Step(i.state, queue[0], in)
		for _, effect := range effects {
			if outcome := i.begin(effect); outcome != nil {
				queue = append(queue, outcome)
			}
		}
		if at := i.state.LookAt; len(queue) == 1 && !at.IsZero() && !at.After(in.Now) {
			queue = append(queue, lifecycle.Look{})
		}
	}
	if i.state.Launch.Stage == lifecycle.Absent {
		i.launch = nil
	}
	i.setTimer()
	i.retireIfAtRest()
}

func (i *instance) setTimer() {
	if i.timer != nil {
		i.timer.Stop()
		i.timer = nil
	}
	if !i.state.LookAt.IsZero() {
		i.timer = time.AfterFunc(time.Until(i.state.LookAt), i.look)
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
	if i.retired = i.pins.Load() == 0; i.retired {
		delete(s.live, i.id)
		if facts := i.state.Facts; facts != (lifecycle.Facts{}) && i.state.Config.Halt != lifecycle.ByRemoval {
			s.resting[i.id] = facts
		}
	}
}
