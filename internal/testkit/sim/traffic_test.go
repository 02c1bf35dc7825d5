package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// redeliveryPause is the edge's wait before it offers a request to the gate again.
const redeliveryPause = 50 * time.Millisecond

// work is a request or a tick that is in flight to a server.
type work struct {
	server *launch
	visit  bool
	stream bool
	then   func(answered bool)
}

func (l *launch) take(w *work) *work {
	w.server, l.work = l, append(l.work, w)
	return w
}

// finish ends the work, unless that has been done.
func (w *work) finish(answered bool) {
	l := w.server
	if at := slices.Index(l.work, w); at >= 0 {
		l.work = slices.Delete(l.work, at, at+1)
		l.oracle.workEnded(w)
		w.then(answered)
	}
}

func (l *launch) accepts() bool { return l.process != nil && l.process.listening }

// request is a visitor's request. It takes the path that the edge would send it on.
type request struct {
	*node
	title    string
	instance *instance
	began    time.Time
	visitor  context.Context
	servedBy *launch // servedBy is set once the request has been answered.
}

func (n *node) visit(i *instance) *request {
	n.requested++
	r := &request{node: n, title: fmt.Sprintf("request %04d", n.requested), instance: i, began: time.Now()}
	var hangUp context.CancelFunc
	r.visitor, hangUp = context.WithCancel(n.alive)
	if n.oneIn(10) && !n.calm {
		n.after(n.upTo(time.Second), hangUp)
	} else {
		context.AfterFunc(n.alive, hangUp)
	}
	n.requests = append(n.requests, r)
	n.logf("%s: is for %s", r.title, i.name)
	n.after(0, r.knock)
	return r
}

func (r *request) knock() {
	if pass := r.sup.Enter(r.instance.name, true); pass != nil {
		r.admitted(pass)
		return
	}
	r.parts.Go(func() {
		pass, err := r.sup.Wait(r.visitor, r.instance.name, gate.Visitor{Request: "GET /"}, maxWait)
		r.tell(r.title, func() {
			if refusal, refused := errors.AsType[*gate.Refusal](err); refused {
				r.oracle.refused(r, refusal.Reason)
				r.end("refused as " + string(refusal.Reason))
			} else if err != nil {
				r.end("hung up")
			} else {
				r.admitted(pass)
			}
		})
	})
}

func (r *request) admitted(pass *gate.Pass[*proxy.Upstream]) {
	at := slices.IndexFunc(r.launcher.launches, func(l *launch) bool { return l.upstream == pass.Target() })
	r.require(at >= 0, onlyReadyServers, "%s was let through to a launch that is gone", r.title)
	if at < 0 {
		return
	}
	l, sent := r.launcher.launches[at], false
	r.logf("%s: goes to %s", r.title, l.title)
	r.oracle.admitted(l, r.title)
	w := l.take(&work{visit: true, then: func(answered bool) {
		pass.Leave()
		switch {
		case answered:
			r.servedBy = l
			r.end("answered")
		case sent || time.Since(r.began) > maxWait:
			r.end("cut short")
		default:
			r.after(redeliveryPause, r.knock)
		}
	}})
	r.after(r.upTo(15*time.Millisecond), func() {
		sent = l.accepts()
		if sent {
			r.send(w, pass)
		} else {
			l.Report(lifecycle.Unreachable{Launch: l.Label.ID})
			r.after(0, func() { w.finish(false) })
		}
	})
}

func (r *request) send(w *work, pass *gate.Pass[*proxy.Upstream]) {
	took := r.workTime()
	w.stream = r.oneIn(12) && !r.calm
	if w.stream {
		took = r.upTo(4 * idle)
		pass.Stream(func() {
			r.tell(r.title, func() {
				r.reached["ended stream"]++
				r.after(r.moment(), func() { w.finish(false) })
			})
		})
	}
	r.after(took, func() { w.finish(true) })
	pass.Sent()
}

func (r *request) end(outcome string) {
	r.logf("%s: %s", r.title, outcome)
	r.reached["request "+outcome]++
	at := slices.Index(r.requests, r)
	r.require(at >= 0, requestsEndOnce, "%s ended twice", r.title)
	if at >= 0 {
		r.requests = slices.Delete(r.requests, at, at+1)
	}
}

// deliverer is the timer service's [timers.Target]. It gives each stage of a delivery its own step.
type deliverer struct{ *node }

func titleOf(tick timers.Tick) string {
	return fmt.Sprintf("tick %s %s %s", tick.Instance, tick.ID, tick.Name)
}

func (c deliverer) Deliver(tick timers.Tick) timers.Result {
	title, sending := titleOf(tick), tick.Sending
	tick.Sending = func() bool {
		c.park(title)
		return sending()
	}
	c.park(title)
	result := c.sup.Deliver(tick)
	c.tell(title, func() { c.logf("%s: %s %s", title, result.Outcome, result.Detail) })
	c.park(title)
	return result
}

func (c deliverer) Rearmed(id name.ID) {
	c.tell("rearming of "+id.String(), func() { c.notify(func() { c.sup.Rearmed(id) }) })
}

// These two only choose a lane and its pace.
func (deliverer) Awake(name.ID) bool { return false }
func (deliverer) VisitorsWait() bool { return false }

func (l *launch) Post(tick timers.Tick, _ string) timers.Result {
	results := make(chan timers.Result, 1)
	l.tell(titleOf(tick), func() {
		if !l.accepts() {
			l.after(0, func() { l.Report(lifecycle.Unreachable{Launch: l.Label.ID}) })
			l.after(0, func() { results <- timers.Result{Outcome: journal.Unreached} })
			return
		}
		l.oracle.tickSent(tick.ID, tick.Name, tick.At.Unix())
		w := l.take(&work{then: func(answered bool) {
			if !answered {
				results <- timers.Result{Outcome: journal.Failed}
				return
			}
			l.oracle.tickDone(tick.ID, tick.Name)
			results <- timers.Result{Outcome: journal.Done}
		}})
		l.after(l.workTime(), func() { w.finish(true) })
	})
	select {
	case result := <-results:
		return result
	case <-l.alive.Done():
		return timers.Result{Outcome: journal.Failed}
	}
}
