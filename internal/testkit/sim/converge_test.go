package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// longWait outlasts any backoff, any timeout and all of a tick's retries.
const longWait = 30 * time.Minute

// converge ends the faults. It expects the node first to come to rest, and then
// to take every instance to a working release and to sleep.
func (w *world) converge() {
	w.logf("the faults end")
	w.calm, w.fuse = true, 0
	for _, r := range w.releases {
		r.spells = 0
	}
	w.expect(w.unrest)

	last := &release{shape: w.shape, concurrency: 1, ticks: w.shape == web, job: w.shape != web}
	w.give(func(n *node) { n.ship(last, false, channels...) })
	for _, i := range w.oracle.present() {
		w.give(func(n *node) { n.do(i, types.Start) })
	}
	shipped := time.Now()
	w.expect(func() string { return w.arrears(last, shipped) })
	w.runFor(interval)
	for _, i := range w.oracle.present() {
		w.expect(func() string { return w.wakefulness(i) })
		if w.shape == web && w.violation == "" {
			r := w.node.visit(i)
			w.expect(w.unrest)
			w.require(r.servedBy != nil && r.servedBy.release() == last, converges, "%s was not served by the last release", r.title)
		}
	}
	if w.violation == "" {
		w.node.shutDown(func() {})
		w.require(w.runUntil(longWait, func() bool { return w.node == nil }), converges, "the node does not shut down")
	}
}

// expect runs until amiss returns "". It reports a violation if that takes too long.
func (w *world) expect(amiss func() string) {
	for end := time.Now().Add(longWait); w.violation == ""; w.runFor(w.upTo(idle)) {
		what := amiss()
		if what == "" {
			return
		}
		w.require(time.Now().Before(end), converges, "%s", what)
	}
}

// give runs a user's command, and waits for its answer.
func (w *world) give(command func(*node)) {
	if w.violation == "" {
		command(w.node)
		w.require(w.runUntil(longWait, func() bool { return w.node.calls == 0 }), converges, "a command is not answered")
	}
}

// unrest describes what is still under way, or returns "".
func (w *world) unrest() string {
	switch n := w.node; {
	case n == nil || !n.takesCommands():
		return "no node takes commands"
	case n.calls > 0:
		return "a command is not answered"
	case len(w.requests) > 0:
		return w.requests[0].title + " has not ended"
	case n.waitQueue.Len() > 0:
		return "the wait queue is not empty"
	}
	for _, p := range w.processes {
		if i := w.oracle.instances[p.label.InstanceID]; p.launch == nil || p.launch.stopped || i.stopped || i.removed {
			return p.title + " remains"
		}
	}
	for _, i := range w.oracle.present() {
		if what := w.unrestOf(i); what != "" {
			return fmt.Sprintf("%s %s", i.name, what)
		}
	}
	return ""
}

func (w *world) unrestOf(i *instance) string {
	r, _ := w.node.catalog.Resolve(i.name)
	o := w.node.sup.Observe(r)
	target, installed := o.State.Target, cmp.Or(i.pin.Release, r.Release.Number)
	switch pending := o.State.Pending(o.Input); {
	case i.attempt != nil:
		return "has an open attempt"
	case pending != "":
		return "is " + pending
	case o.Input.Traffic.Open() > 0:
		return "counts a request in flight"
	case target.Release == 0 && !i.held:
		return "is down, though it has had no hold"
	case target.Release == 0 || i.stopped:
		return ""
	case target.Release != installed && (target.Release != i.good.Release || !w.releases[installed].blamed):
		return fmt.Sprintf("is to run %s, and not %s", target.Release, installed)
	}
	return w.shortfall(i, target)
}

// shortfall describes how an instance's launches differ from what its release asks for, or returns "".
func (w *world) shortfall(i *instance, v rollout.Version) string {
	r, has := w.releases[v.Release], make(map[string]bool)
	for _, l := range w.node.launcher.launches {
		if l.Label.InstanceID != i.id {
			continue
		}
		has[l.Label.Name] = true
		has[mailer] = has[mailer] || l.frozen // A worker that ends during a nap is started again at the thaw.
		if l.Label.Version != v || v != i.good {
			return "still runs " + l.title
		}
	}
	awake := has[""]
	scheduled := slices.ContainsFunc(w.node.timers.List(i.id), func(t journal.Timer) bool { return t.Kind == journal.Schedule })
	switch {
	case scheduled != (r.ticks || r.job):
		return "does not have the schedules of " + v.Release.String()
	case r.neverSleeps && !awake && !i.manuallyAsleep:
		return "never sleeps, and is not awake"
	case r.alwaysWorker && !has[poller] && !i.finished[poller]:
		return "lacks the worker that always runs"
	case r.worker && awake && !has[mailer] && !i.finished[mailer]:
		return "lacks its worker"
	}
	return ""
}

// arrears describes what the last deploy has not yet brought about, or returns "".
func (w *world) arrears(last *release, shipped time.Time) string {
	for _, i := range w.oracle.present() {
		if w.releases[i.good.Release] != last {
			return fmt.Sprintf("%s has not settled on the last release", i.name)
		}
		if !i.timer("sweep").doneAt.After(shipped) {
			w.require(time.Since(shipped) < longWait-idle, noTimerLost, "the schedule of %s has stopped", i.name)
			return "a schedule is due"
		}
		for _, timer := range slices.Sorted(maps.Keys(i.timers)) {
			if i.timers[timer].owed() {
				w.require(time.Since(shipped) < longWait-idle, noTimerLost, "%s of %s has not been delivered", timer, i.name)
				return "a timer is due"
			}
		}
	}
	return w.unrest()
}

// wakefulness describes what keeps an instance awake, or returns "".
func (w *world) wakefulness(i *instance) string {
	for _, l := range w.node.launcher.launches {
		if l.Label.InstanceID == i.id {
			return l.title + " does not sleep"
		}
	}
	return ""
}
