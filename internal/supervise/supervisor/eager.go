package supervisor

import (
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// eagerWindow is how many of an app's instances an eager deploy has in hand at once, unless deploy.concurrency is
// higher. That setting bounds only those that are migrating or starting. The rest wait for a slot, or are settling.
const eagerWindow = 32

// eagerRuns leads sleeping instances to the first runs of an eager deploy. A live instance begins such a run by
// itself, so it is enough to make a few of them live at a time. None of this is stored: the channel's
// pointer says that the deploy is eager, and each instance's facts say whether it has had its run.
type eagerRuns struct {
	serial uint64           // serial is that of the latest eager pointer. It is zero if there is none.
	window int              // window is the most that open may have.
	todo   []name.Instance  // todo has the instances that have yet to be looked at.
	open   map[name.ID]bool // open has the live instances that owe a run.
}

// note records whether a live instance owes a run, and reports whether that has made room for another.
func (e *eagerRuns) note(id name.ID, owes bool) (freed bool) {
	if owes {
		e.open[id] = true
		return false
	}
	freed = e.open[id] && len(e.todo) > 0
	delete(e.open, id)
	return freed
}

// planEagerRuns lists the app's instances afresh if there is a new eager pointer, and begins their runs.
func (a *app) planEagerRuns() {
	rolloutState, plans := a.current()
	serial, window := uint64(0), eagerWindow
	for _, p := range rolloutState.Pointers {
		if plan := plans[p.Release]; p.EagerAt != 0 && plan != nil {
			serial, window = max(serial, p.Serial), max(window, plan.Concurrency)
		}
	}
	a.mu.Lock()
	isNew := serial != a.eager.serial
	a.eager.serial, a.eager.window = serial, window
	if isNew {
		a.eager.todo = nil
	}
	a.mu.Unlock()
	if isNew && serial != 0 {
		a.offerEagerRuns(a.instances()...)
	}
}

// offerEagerRuns has the instances looked at, if an eager deploy is in force.
func (a *app) offerEagerRuns(names ...name.Instance) {
	a.mu.Lock()
	if a.eager.serial != 0 {
		a.eager.todo = append(a.eager.todo, names...)
	}
	a.mu.Unlock()
	a.continueEagerRuns()
}

// continueEagerRuns makes live the next instances that owe a run, until the window is full.
func (a *app) continueEagerRuns() {
	for n := a.nextEagerRun(); n != ""; n = a.nextEagerRun() {
		if r, ok := a.sup.cfg.Catalog.Resolve(n); ok && a.sup.owesEagerRun(r) {
			a.sup.pin(r).unpin()
		}
	}
}

// nextEagerRun takes an instance off the list. It returns "" if there is none, or no room for it.
func (a *app) nextEagerRun() (n name.Instance) {
	a.mu.Lock()
	defer a.mu.Unlock()
	e := &a.eager
	if len(e.todo) == 0 {
		e.todo = nil
	} else if len(e.open) < e.window && !a.sup.HandedOver() {
		n, e.todo = e.todo[0], e.todo[1:]
	}
	return n
}

func (s *Supervisor) owesEagerRun(r catalog.Resolved) bool {
	o := s.Observe(r)
	return o.State.OwesEagerRun(o.Input.AppRollout)
}
