package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// whyHistory is how many events are searched for the last wake and sleep.
const whyHistory = 100

// Why explains an instance's phase, what last woke it, and what will happen
// next. With redact it leaves out what viewers may not see.
func (c *Controller) Why(ctx context.Context, n name.Instance, redact bool) (types.Why, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Why{}, err
	}
	o := c.cfg.Supervisor.Observe(r)
	w := types.Why{Status: c.describeFully(r, o), Renewers: c.renewers(r, redact)}
	events, err := collectEvents(ctx, c.cfg.Journal.Events, journal.Query{Instance: n, Last: whyHistory})
	if err != nil {
		return types.Why{}, err
	}
	if redact {
		w.Status, o.Input.Timers.What = w.Redacted(), "one"
		o.State.Launch.Why.Detail = types.RedactEvent(journal.Event{Kind: lifecycle.Woke, Cause: o.State.Launch.Why.Cause, Detail: o.State.Launch.Why.Detail}).Detail
	}
	var lastThaw *journal.Event
	for _, e := range events {
		if !r.Existed(e.At) {
			continue
		}
		if redact {
			e = types.RedactEvent(e)
		}
		switch e.Kind {
		case lifecycle.Woke:
			w.LastWake, lastThaw = &e, nil
		case lifecycle.Thawed, lifecycle.PagedIn:
			lastThaw = &e
		case lifecycle.Slept:
			w.LastSleep = &e
		default:
		}
	}
	w.Sentences = slices.Concat([]string{describePresent(w)}, describePast(w, o, lastThaw), []string{describeFuture(w, o, r.Release.Manifest)})
	w.Sentences = slices.Concat(w.Sentences, describeNaps(w, o.Input.Now), describeRenewers(w, o.Input.Now), describeAnswered(r))
	w.Sentences = append(w.Sentences, describeOwnWork(r, o, events, redact)...)
	if w.NextWakeAt != nil {
		w.Sentences = append(w.Sentences, fmt.Sprintf("Its next timer: %s, at %s.",
			o.Input.Timers.Describe(o.Input.Now), w.NextWakeAt.Format(time.RFC3339)))
	}
	for _, aux := range o.State.AuxLaunches {
		if aux.Role == lifecycle.RoleWorker {
			w.Sentences = append(w.Sentences, fmt.Sprintf("Worker %s has been running for %s.",
				aux.Name, human.Duration(o.Input.Now.Sub(aux.StartedAt))))
		}
	}
	return w, nil
}

func describePresent(w types.Why) string {
	var reasons []string
	for _, h := range w.AwakeBecause {
		reasons = append(reasons, h.Detail)
	}
	if reasons == nil {
		return fmt.Sprintf("%s is %s.", w.Instance, w.Phase)
	}
	return fmt.Sprintf("%s is %s: %s.", w.Instance, w.Phase, strings.Join(reasons, "; "))
}

// describePast tells of the latest wake and of what has followed it. lastThaw is nil unless a nap has ended since.
func describePast(w types.Why, o supervisor.Observation, lastThaw *journal.Event) (sentences []string) {
	ago := func(t time.Time) string { return human.Duration(max(o.Input.Now.Sub(t), 0)) + " ago" }
	if l := o.State.Launch; l.Stage == lifecycle.Starting {
		sentences = append(sentences, fmt.Sprintf("It began to start %s %s.", ago(l.StartedAt), l.Why))
	} else if e := w.LastWake; e != nil {
		sentences = append(sentences, fmt.Sprintf("It last woke %s %s.", ago(e.At), e.Reason()))
	}
	if e := lastThaw; e != nil && w.Phase.IsResident() {
		sentences = append(sentences, fmt.Sprintf("It was last thawed %s %s.", ago(e.At), e.Reason()))
	}
	if e := w.LastSleep; e != nil && (w.Phase == lifecycle.PhaseAsleep || w.Phase == lifecycle.PhaseParked) && (w.LastWake == nil || e.At.After(w.LastWake.At)) {
		sentences = append(sentences, fmt.Sprintf("It went to sleep %s %s.", ago(e.At), e.Reason()))
	}
	if f := w.Failure; f != nil {
		sentences = append(sentences, fmt.Sprintf("%s, %s.%s", ago(f.At), f.Summary(), types.QuoteOutput(f.Output)))
	}
	if d := w.Replication; d != nil && d.Error != nil {
		sentences = append(sentences, fmt.Sprintf("Its copy in the bucket is in trouble: %s.", *d.Error))
	}
	if w.Pinned != nil {
		sentences = append(sentences, w.Pinned.Summary())
	}
	if h := w.Halt; h != nil && w.Down == nil {
		sentences = append(sentences, fmt.Sprintf("It stays on what last worked: %s. %s", h.Summary(), h.Remedy))
	}
	return sentences
}

func describeNaps(w types.Why, now time.Time) (sentences []string) {
	if w.NapsAt != nil && (w.HibernatesAt == nil || w.NapsAt.Before(*w.HibernatesAt)) {
		sentences = append(sentences, fmt.Sprintf("It will nap in %s.", human.Duration(max(w.NapsAt.Sub(now), 0))))
	}
	if w.HibernatesAt != nil {
		sentences = append(sentences, fmt.Sprintf("It will hibernate in %s.", human.Duration(max(w.HibernatesAt.Sub(now), 0))))
	}
	if summary := w.Hibernation.Summary(); summary != "" {
		sentences = append(sentences, summary)
	}
	return sentences
}

func describeFuture(w types.Why, o supervisor.Observation, m *manifest.Manifest) string {
	config, plan := o.State.Config, o.State.Plan()
	switch {
	case config.StopFor == lifecycle.ByStop:
		return fmt.Sprintf("Nothing wakes it until `torpor start %s`.", w.Instance)
	case w.Down != nil:
		return *w.Down
	case w.SleepsAt != nil && plan.MustProve:
		return fmt.Sprintf("It will be asked in %s whether it may sleep.", human.Duration(max(w.SleepsAt.Sub(o.Input.Now), 0)))
	case w.SleepsAt != nil:
		return fmt.Sprintf("It will sleep in %s unless a request comes.", human.Duration(max(w.SleepsAt.Sub(o.Input.Now), 0)))
	case w.Phase == lifecycle.PhaseHibernating:
		return "It is frozen with its memory in swap, and the next request or timer resumes it."
	case w.Phase == lifecycle.PhaseNapping:
		return "It is frozen, and the next request or timer thaws it."
	case w.Phase == lifecycle.PhaseWaking:
		return "Requests wait until it is ready."
	case w.Phase != lifecycle.PhaseAwake && config.AutowakeOff:
		return "Automatic wake is off on this node, so only `torpor wake` or a deploy wakes it."
	case m.IsProject() && w.Phase != lifecycle.PhaseAwake:
		return "Whatever wakes one of its services wakes them all."
	case m.IsService() && w.Phase == lifecycle.PhaseAwake && !plan.NeverSleep:
		return fmt.Sprintf("It sleeps with its project; `torpor why %s` says when.", m.ProjectOf(w.Instance))
	case plan.WorkersOnly && !plan.NoListener && !m.IsProject():
		return "It has no server: its files are served with no wake."
	case w.Phase != lifecycle.PhaseAwake && w.URL == nil && !plan.NoListener:
		return "A connection, or an app that needs it, will wake it."
	case w.Phase != lifecycle.PhaseAwake && w.URL == nil:
		return "It takes no requests, so only a timer, a command or an app that needs it wakes it."
	case w.Phase != lifecycle.PhaseAwake:
		return "The next request will wake it."
	case plan.NeverSleep || config.AutosleepOff:
		return "It will not sleep by itself."
	case *w.InFlight == 0:
		return "It will not sleep while any of these reasons remains."
	}
	return fmt.Sprintf("It will sleep %s after its last request ends.", human.Duration(o.State.IdleWindow(o.Input)))
}
