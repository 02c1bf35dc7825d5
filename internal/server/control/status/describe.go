package status

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/placement"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/runtime/pager"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

var declines = map[rollout.Decline]string{
	rollout.FixedPort:  "two launches cannot listen on one fixed port",
	rollout.NoListener: "it takes no requests, so an overlap would only do its work twice",
}

// describeFully returns an instance's status, with the details that are too
// slow to find for every instance in a list.
func (c *Controller) describeFully(r catalog.Resolved, o supervisor.Observation) types.Status {
	s := c.describe(r, o, true)
	s.PublicListeners = c.publicListeners(r.ID).of(r.ID)
	if s.Failover != nil && s.Failover.Armed {
		if err := c.checkSuccessor(r); err != nil {
			s.Failover = &types.Failover{Reason: new(err.Error())}
		}
	}
	return s
}

func (c *Controller) describe(r catalog.Resolved, o supervisor.Observation, withOutput bool) types.Status {
	state, in := o.State, o.Input
	s := c.describeRecord(r)
	s.Phase = state.Phase()
	s.Serving = state.Serving()
	s.Good = state.Facts.Good.Release
	s.Replicas = new(0)
	s.InFlight = new(in.Traffic.Open())
	s.Waiting = new(in.Traffic.Waiting)
	s.DataDir = new(c.cfg.Workspace.DataDir(r.Name, r.ID))
	s.Replication = c.replicationOf(r)
	s.Failover = c.failoverOf(r)
	s.Hibernation = hibernationOf(o)
	s.Uncopied = c.uncopiedOf(r, withOutput)
	if s.Phase == lifecycle.PhaseAsleep && s.Replication != nil && s.Replication.Parked {
		s.Phase = lifecycle.PhaseParked
	}
	switch f := state.Facts.Failure; {
	case f != nil && f.FirstRun && f.Version.Release != s.Installed && f.Version.Release != state.Offered().Release: // The channel no longer points to the release that failed.
	case withOutput:
		s.Failure = c.quoteFailure(r.Name, f)
	default:
		s.Failure = describeFailure(r.Name, f)
	}
	c.describeRollout(&s, r.Instance, state.Rollout(in))
	if pin := state.Rollout(in).Pin(); pin.IsApart() {
		s.Pinned = new(c.DescribePin(r.Instance, pin, state.Facts.InstanceState))
	}
	if s.Phase == lifecycle.PhaseDown {
		s.Down = new(c.explainDown(r, o))
	}
	for _, h := range state.AwakeReasons(in) {
		if detail := state.Explain(h, in); detail != "" {
			s.AwakeBecause = append(s.AwakeBecause, types.Hold{Code: h.Code, Detail: detail})
		}
	}
	if s.Serving != 0 {
		*s.Replicas = max(state.Launch.Replicas, 1)
	}
	if !in.Timers.Due.IsZero() && !r.Stopped {
		s.NextWakeAt = new(in.Timers.Due.UTC())
	}
	if !s.Phase.IsResident() {
		return s
	}
	s.IdleMS = new(int64(0))
	if *s.InFlight == in.Traffic.Kept {
		*s.IdleMS = in.Now.Sub(state.IdleSince(in)).Milliseconds()
	}
	sleepsAt, sleeps := state.SleepsAt(in)
	if sleeps {
		s.SleepsAt = new(sleepsAt.UTC())
	}
	comesFirst := func(at time.Time) bool { return !sleeps || at.Before(sleepsAt) }
	if at, ok := state.NapsAt(in); ok && comesFirst(at) && s.Phase == lifecycle.PhaseAwake {
		s.NapsAt = new(at.UTC())
	}
	if at, ok := state.HibernatesAt(in); ok && comesFirst(at) && !state.Hibernation().IsWanted && s.Hibernation.IsPossible() {
		s.HibernatesAt = new(at.UTC())
	}
	return s
}

// describeRecord returns the part of a status that the catalog knows.
func (c *Controller) describeRecord(r catalog.Resolved) types.Status {
	return types.Status{
		Instance: r.Name, App: r.Name.App(), Channel: r.Channel, Node: c.cfg.Lookup.NameOf(r.Node), Installed: r.Release.Number,
		Hosts: c.cfg.Site.Routes(r.Instance, r.Release.Manifest), AddedHosts: r.Hosts, URL: c.cfg.Site.URL(r),
		Preview: r.IsPreview(), ExpiresAt: lookup.ExpiryOf(r.Instance), AwakeBecause: []types.Hold{}, Uncopied: []types.Uncopied{},
		Database: r.Release.Manifest.Database.Engine,
		Project:  r.Release.Manifest.Project,
	}
}

func (c *Controller) describeUnknown(r catalog.Resolved, why error) types.Status {
	s := c.describeRecord(r)
	s.Phase, s.Incomplete = types.PhaseUnknown, new(why.Error())
	return s
}

// hibernationOf returns nil unless an instance is meant to hibernate.
func hibernationOf(o supervisor.Observation) *types.Hibernation {
	now := o.State.Hibernation()
	if plan := o.State.Plan(); !now.IsWanted && (plan == nil || plan.Hibernate == 0) {
		return nil
	}
	h := &types.Hibernation{Note: types.StringOrNull(now.Note)}
	switch slow := o.State.SleepsInstead(o.Input); {
	case now.IsPagedOut:
	case now.Obstacle != "":
		h.Instead, h.Reason = new(lifecycle.PhaseNapping), &now.Obstacle
	case slow != nil:
		h.Instead = new(lifecycle.PhaseAsleep)
		h.Reason = new(fmt.Sprintf("resuming it took %s, and starting it only %s", human.Duration(slow.Resume), human.Duration(slow.Start)))
	default:
		if err := pager.Check(); err != nil {
			h.Instead, h.Reason = new(lifecycle.PhaseNapping), new(err.Error())
		}
	}
	return h
}

func (c *Controller) failoverOf(r catalog.Resolved) *types.Failover {
	if c.cfg.Ownership == nil || !r.Release.Manifest.Data.Failover {
		return nil
	}
	armed, whyNot := c.cfg.Ownership.Failover(r)
	return &types.Failover{Armed: armed, Reason: types.StringOrNull(whyNot), Paused: types.StringOrNull(c.cfg.Ownership.WhyPaused(r))}
}

// checkSuccessor is for an instance whose own failover is armed. It returns why no
// other node would take the instance over, or nil if one would.
func (c *Controller) checkSuccessor(r catalog.Resolved) error {
	group := c.cfg.Ownership.GroupOf(r)
	for _, member := range group {
		if armed, _ := c.cfg.Ownership.Failover(member); !armed {
			return fmt.Errorf("it must stay with %s, which would not be taken over", member.Name)
		}
	}
	others := slices.DeleteFunc(c.cfg.Ownership.Nodes(), func(n placement.Node) bool { return n.ID == r.Node })
	if len(others) == 0 {
		return errors.New("there is no other node")
	}
	_, err := others.Place(group.Demands()...)
	return err
}

// describeRollout adds an instance's marker, halt and last swap to its status.
func (c *Controller) describeRollout(s *types.Status, i *catalog.Instance, decision rollout.Decision) {
	if marker := decision.ActiveMarker(); marker != nil {
		s.Marker = marker.Release
	}
	if record := decision.Halt(); record != nil {
		s.Halt = c.haltOn(i, *record, s.Channel)
	}
	if swap := decision.Swap; swap.Mode != "" {
		s.Swap = &types.Swap{Mode: swap.Mode}
		if swap.Declined != "" {
			s.Swap.Declined = &types.Declined{Code: swap.Declined, Detail: declines[swap.Declined]}
		}
	}
}
