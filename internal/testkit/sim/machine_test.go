package sim

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

var (
	exitOK     = runner.Exit{Known: true}
	exitFailed = runner.Exit{Known: true, Status: 1}
	exitKilled = runner.Exit{Known: true, Signal: "TERM"}
)

// process is a launch's process on the machine. It outlives a node process, and
// can be found until a node removes it.
type process struct {
	hibernates bool // hibernates outlasts the node's process.
	*world
	title  string
	label  runner.Label
	launch *launch // launch belongs to the node process that watches this process. It is nil if none does.

	listening, signalled, exited bool
	exit                         runner.Exit
}

// spawn executes a launch, which from then on behaves as its release does.
func (w *world) spawn(l *launch) *process {
	p := &process{world: w, title: l.title, label: l.Label, launch: l}
	w.logf("%s: executes", p.title)
	w.oracle.spawned(p)
	w.processes = append(w.processes, p)
	r := w.releases[p.label.Version.Release]
	switch p.label.Role {
	case lifecycle.RoleServer:
		p.serve(r, l.hasBadSecrets())
	case lifecycle.RoleWorker:
		if r.shows(workerCrashes) {
			p.endAfter(w.upTo(settle), exitFailed)
		} else if w.oneIn(8) && !w.calm {
			p.endAfter(w.upTo(time.Second, idle), exitOK)
		}
	case lifecycle.RoleMigration:
		if r.shows(migrationFails) {
			p.endAfter(w.upTo(time.Second), exitFailed)
		} else if !r.shows(migrationHangs) {
			p.endAfter(w.upTo(50*time.Millisecond, 5*time.Second), exitOK)
		}
	default:
		w.oracle.tickSent(p.label.InstanceID, p.label.Name, p.label.Occurrence)
		p.endAfter(w.workTime(), exitOK)
	}
	return p
}

func (p *process) serve(r *release, badSecrets bool) {
	boot := p.upTo(20*time.Millisecond, 200*time.Millisecond, 3*time.Second)
	switch {
	case r.shows(crashesAtStart) || badSecrets && !p.calm:
		p.endAfter(boot, exitFailed)
		return
	case r.shows(neverReady):
		return
	case r.shows(crashesSoon):
		p.endAfter(boot+p.upTo(settle), exitFailed)
	case r.shape == unlistened && p.oneIn(8) && !p.calm:
		p.endAfter(p.upTo(settle, idle), exitOK)
	}
	p.listenAfter(boot)
}

// workTime returns how long a request, a tick or a job takes. A few outlast the drain time.
func (w *world) workTime() time.Duration {
	if w.oneIn(6) && !w.calm {
		return w.upTo(2 * idle)
	}
	return w.upTo(50*time.Millisecond, time.Second)
}

func (p *process) listenAfter(d time.Duration) {
	p.after(d, func() {
		p.listening = !p.exited && !p.signalled
		if p.listening && p.launch != nil {
			p.launch.answerProbe()
		}
	})
}

func (p *process) endAfter(d time.Duration, exit runner.Exit) { p.after(d, func() { p.end(exit) }) }

func (p *process) end(exit runner.Exit) {
	if p.exited {
		return
	}
	p.logf("%s: %s", p.title, exit)
	p.exited = true
	p.listening = false
	p.exit = exit
	p.oracle.exited(p)
	if l := p.launch; l != nil {
		l.noticeExit()
	}
}

// signal tells a process to stop. A few are slow to die.
func (p *process) signal() {
	if p.signalled || p.exited {
		return
	}
	p.signalled, p.listening = true, false
	took := p.upTo(10*time.Millisecond, 500*time.Millisecond)
	if p.oneIn(15) && !p.calm {
		took = p.upTo(drain)
		p.oracle.instances[p.label.InstanceID].troubledAt = time.Now().Add(took)
	}
	p.endAfter(took, exitKilled)
}

func (p *process) remove() {
	p.processes = slices.DeleteFunc(p.processes, func(other *process) bool { return other == p })
}

// running returns the processes that have not exited, oldest first.
func (w *world) running() []*process {
	return slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.exited })
}
