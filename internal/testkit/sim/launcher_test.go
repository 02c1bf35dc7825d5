package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

var errDamaged = errors.New("its files do not match their digest")

// launcher is one node's [supervisor.Launcher].
type launcher struct {
	*node
	launches []*launch // launches have not reported their end yet. The oldest is first.
	hurried  bool
	awaited  bool          // awaited means that a shutdown is waiting on drained.
	drained  chan struct{} // drained is closed once awaited is true and no launch is left.
}

func (m *launcher) newLaunch(order supervisor.LaunchSpec) *launch {
	return &launch{launcher: m, LaunchSpec: order, upstream: new(proxy.Upstream), done: make(chan struct{})}
}

func (m *launcher) StartServer(spec supervisor.LaunchSpec) supervisor.Server { return m.start(spec) }

func (m *launcher) StartAux(spec supervisor.LaunchSpec) supervisor.Auxiliary { return m.start(spec) }

func (m *launcher) start(order supervisor.LaunchSpec) *launch {
	l := m.newLaunch(order)
	m.tell(fromNode, func() {
		m.started++
		l.title = fmt.Sprintf("%s %s %s #%d", l.Label.Instance, l.Label.Role, m.describe(l.Label.Version), m.started)
		m.launches = append(m.launches, l)
		m.logf("%s: is prepared", l.title)
		m.after(m.delay(), l.awaitRecorded)
	})
	return l
}

func (m *launcher) Undo(r catalog.Resolved, attempt name.ID, done func(error)) {
	m.tell(fromNode, func() {
		m.oracle.undoing(r.ID, attempt)
		m.after(m.delay(), func() {
			if m.mishap() {
				done(errDamaged)
				return
			}
			m.oracle.undone(r.ID)
			done(nil)
		})
	})
}

func (m *launcher) Check(r catalog.Resolved, _ bool, done func(error)) {
	release := r.Release
	m.tell(fromNode, func() {
		m.after(m.upTo(time.Millisecond, time.Second), func() {
			if !m.releases[release.Number].shows(damaged) {
				done(nil)
				return
			}
			m.logf("%s %s", release.Number, damaged)
			m.oracle.damagedAt, m.releases[release.Number].blamed = time.Now(), true
			done(errDamaged)
		})
	})
}

func (*launcher) DropCache(name.ID) error { return nil }

func (m *launcher) Forget(id name.ID) error {
	m.park("removal of " + id.String())
	return nil
}

func (m *launcher) Hurry() {
	m.tell(fromNode, func() {
		m.hurried = true
		for _, p := range m.running() {
			p.endAfter(m.moment(), exitKilled)
		}
	})
}

func (m *launcher) Wait() {
	m.tell(fromNode, func() {
		m.awaited = true
		m.drop(nil)
	})
	m.await(m.drained)
}

// drop forgets a launch that has reported its end.
func (m *launcher) drop(l *launch) {
	m.launches = slices.DeleteFunc(m.launches, func(other *launch) bool { return other == l })
	if m.awaited && len(m.launches) == 0 {
		m.awaited = false
		m.after(0, func() { close(m.drained) })
	}
}

// abandon tells a node that has crashed that its launches are gone, so that nothing waits for them.
func (m *launcher) abandon() {
	for _, l := range m.launches {
		l.Report(lifecycle.Failed{Launch: l.Label.ID})
		l.Report(lifecycle.Gone{Launch: l.Label.ID})
		l.Report(lifecycle.AuxEnded{ID: l.Label.ID})
	}
}

func (m *launcher) Recover(context.Context) (all []supervisor.Found, _ error) {
	for _, p := range m.processes {
		all = append(all, found{launcher: m, process: p})
	}
	return all, nil
}

// found is a [supervisor.Found].
type found struct {
	launcher *launcher
	process  *process
}

func (f found) Label() runner.Label { return f.process.label }

func (f found) Gone() bool { return f.process.exited }

func (f found) IsHibernating() bool { return f.process.hibernates }

func (f found) AdoptServer(spec supervisor.LaunchSpec) supervisor.Server { return f.adopt(spec) }

func (f found) AdoptAux(spec supervisor.LaunchSpec) supervisor.Auxiliary { return f.adopt(spec) }

func (f found) adopt(order supervisor.LaunchSpec) *launch {
	m, p := f.launcher, f.process
	l := m.newLaunch(order)
	l.title = p.title
	l.process = p
	l.adopted = true
	l.permitted = true
	l.prepared = true
	m.tell(fromNode, func() {
		m.logf("%s: is adopted", l.title)
		m.reached["adopted "+string(l.Label.Role)]++
		if l.spells == 0 && p.hibernates {
			m.reached["adopted hibernator"]++
			l.frozen = true
		}
		m.launches, p.launch = append(m.launches, l), l
		if p.exited {
			l.noticeExit()
		}
	})
	return l
}

func (f found) Collect(context.Context, bool) error {
	f.launcher.tell("a collection of "+f.process.title, func() {
		f.process.end(exitKilled)
		f.process.remove()
	})
	return nil
}
