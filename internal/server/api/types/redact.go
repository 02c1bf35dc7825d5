package types

import (
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// The functions in this file make what a caller with the viewer role sees. Text that quotes an app, a visitor
// or the system can contain secrets. So each result is built up from the fields that cannot.

const withheld = "(hidden from viewers)"

var plainReasons = []lifecycle.AwakeCode{
	lifecycle.AwakeStarting, lifecycle.AwakeInFlight, lifecycle.AwakeWaiting, lifecycle.AwakeSettling, lifecycle.AwakeNeverSleeps,
	lifecycle.AwakeAutosleepOff, lifecycle.AwakeIdleWindow, lifecycle.AwakeCancellingProof, lifecycle.AwakeScaling,
	lifecycle.AwakeNeeded, lifecycle.AwakeStreams, lifecycle.AwakeStay, lifecycle.AwakeWarm,
}

// Redacted returns the status as viewers see it.
func (s Status) Redacted() Status {
	shown := Status{
		Instance: s.Instance, App: s.App, Channel: s.Channel, Hosts: s.Hosts, AddedHosts: s.AddedHosts, Node: s.Node, Phase: s.Phase,
		Installed: s.Installed, Serving: s.Serving, Good: s.Good, Replicas: s.Replicas, InFlight: s.InFlight, Waiting: s.Waiting,
		IdleMS: s.IdleMS, NapsAt: s.NapsAt, HibernatesAt: s.HibernatesAt, Hibernation: s.Hibernation, SleepsAt: s.SleepsAt, NextWakeAt: s.NextWakeAt, URL: s.URL, Preview: s.Preview, ExpiresAt: s.ExpiresAt,
		Marker: s.Marker, Pinned: s.Pinned, Swap: s.Swap, Down: s.Down, Replication: s.Replication.redacted(),
		DataDir: new(withheld), AwakeBecause: []Hold{}, Uncopied: []Uncopied{}, Failure: s.Failure.redacted(),
	}
	for _, u := range s.Uncopied {
		if u.Kind != UncopiedInstance { // The name is a path on the node, or an app that the viewer may not see.
			u.Name = withheld
		}
		shown.Uncopied = append(shown.Uncopied, u)
	}
	for _, h := range s.AwakeBecause {
		if !slices.Contains(plainReasons, h.Code) {
			h.Detail = string(h.Code) + " " + withheld
		}
		shown.AwakeBecause = append(shown.AwakeBecause, h)
	}
	if f := s.Failover; f != nil {
		shown.Failover = &Failover{Armed: f.Armed, Paused: f.Paused}
		if !f.Armed {
			shown.Failover.Reason = new(withheld)
		}
	}
	if s.Incomplete != nil {
		shown.Incomplete = new(withheld)
	}
	shown.Halt = s.Halt.Redacted()
	return shown
}

// Redacted returns the halt as viewers see it.
func (h *Halt) Redacted() *Halt {
	if h == nil {
		return nil
	}
	return &Halt{Failure: h.redacted(), Secrets: h.Secrets, Tolerated: h.Tolerated, Remedy: h.Remedy}
}

func (f *Failure) redacted() *Failure {
	if f == nil {
		return nil
	}
	return &Failure{Instance: f.Instance, At: f.At, Release: f.Release, Crashed: f.Crashed, Detail: withheld}
}

// RedactEvent returns an event as viewers see it.
func RedactEvent(e journal.Event) journal.Event {
	woke := e.Kind.WokeFrom() != ""
	e.Agent = ""
	switch {
	case e.Detail == "", e.Kind == lifecycle.WentDown, e.Kind == lifecycle.Changed, e.Kind == lifecycle.Incomplete, e.Kind == lifecycle.Moved,
		e.Kind == lifecycle.Swapped, e.Kind == lifecycle.Rescaled, e.Kind == lifecycle.Adopted:
	case woke && e.Cause == lifecycle.ByNeed:
	case woke && e.Cause == lifecycle.ByTimer:
		e.Detail = "a timer"
	case woke && e.Cause == lifecycle.ByRequest:
		e.Detail = "a request"
	default:
		e.Detail = withheld
	}
	return e
}

// Redacted returns the timers as viewers see them.
func (list Timers) Redacted() Timers {
	list.Timers = slices.Clone(list.Timers)
	for n := range list.Timers {
		t := &list.Timers[n]
		if t.Command != nil {
			t.Command = new(withheld)
		}
		if t.Path != nil {
			path, _, _ := strings.Cut(*t.Path, "?")
			t.Path = &path
		}
		if t.Kind == journal.Once { // The app chose the name and the path while it ran.
			t.Name, t.Path = withheld, new(withheld)
		}
		t.Runs = slices.Clone(t.Runs)
		for n := range t.Runs {
			t.Runs[n].Name, t.Runs[n].Detail = t.Name, withheld
		}
	}
	return list
}
