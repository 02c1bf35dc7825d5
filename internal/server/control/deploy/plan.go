package deploy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/control/clusterview"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

const (
	// maxRevived is how many instances that were down a rollback or a retry wakes,
	// to show that they work again.
	maxRevived = 16
)

// promotionPlan is what a new pointer means for a channel's followers.
type promotionPlan struct {
	first, prover name.Instance // the follower to name in the result, and the follower to wake if all are asleep
	untried       int
	halt          *rollout.Halt
	revived       []name.Instance // a few followers that were down, and can now run again
	migrated      name.Release    // the newest release whose migration has run on any follower
}

// planPromotion works out what a new pointer means for each follower. It refuses the pointer if a
// follower's marker bars the release, since that follower would be left down. A follower whose node
// did not answer counts as untried: its own node still enforces its marker.
func planPromotion(view clusterview.View, req promotion, p rollout.Pointer, followers []*catalog.Instance) (o promotionPlan, err error) {
	states := make(map[name.ID]*rollout.AppState)
	stateOf := func(node name.ID) *rollout.AppState {
		if states[node] == nil {
			states[node] = new(view.Node(node))
			states[node].Follow(map[name.Channel]rollout.Pointer{req.channel: p}, func(name.Release) bool { return true })
		}
		return states[node]
	}
	var proverIsUntried bool
	var state rollout.InstanceState
	for _, i := range followers {
		state, _, _ = view.Instance(i)
		offer := rollout.Offer{Version: state.Good, Pointer: p}
		offer.Version.Release = p.Release
		decision, untried := rollout.Decision{AppRollout: stateOf(i.Node), InstanceState: &state, Offer: offer}, state.Good.Release != p.Release
		if decision.Bars(p.Release) {
			return o, errBarred(i, state, req)
		}
		lifted := state.Marker != nil && decision.ActiveMarker() == nil
		// The instance would fall back on its good release, and the user has not said
		// that the data suits that one.
		if lifted && decision.Halt() != nil {
			return o, fault.Conflict.Errorf("%s has failed too, so nothing was changed: add --retry to try it again", p.Release)
		}
		o.halt = cmp.Or(o.halt, decision.Halt())
		if untried {
			o.untried++
		}
		if o.first == "" || i.Name < o.first {
			o.first = i.Name
		}
		if !i.Stopped && (o.prover == "" || untried && !proverIsUntried || untried == proverIsUntried && i.Name < o.prover) {
			o.prover, proverIsUntried = i.Name, untried
		}
		if revived := lifted || p.Retry && state.Marker != nil; revived && !i.Stopped && len(o.revived) < maxRevived {
			o.revived = append(o.revived, i.Name)
		}
		o.migrated = max(o.migrated, state.Migrated.Newest)
	}
	return o, nil
}

// wakeToTry makes sure that some instance runs a promoted release. It wakes the followers that a rollback or
// a retry revives. If there are none and no follower is awake, it wakes one. It reports whether any instance
// will try the release, and returns a notice if a node may have missed the call.
func (c *Controller) wakeToTry(ctx context.Context, req promotion, o promotionPlan) (trying bool, notice string) {
	awake := c.cfg.Status.Progress(ctx, supervisor.Scope{App: req.app, Channel: req.channel, Since: time.Now()})
	trying = awake.Running > 0
	if req.Retry && o.untried > 0 {
		trying = awake.Pending > 0 // The awake followers may have settled on the release before it failed on another.
	}
	trying = trying || o.untried > 0 && awake.Settled == req.Release // A short job may have run already.
	if !trying && len(o.revived) == 0 {
		o.revived = append(o.revived, o.prover)
	}
	owners := c.cfg.Lookup.ByOwner(slices.Sorted(slices.Values(o.revived)))
	if req.NoWake || len(owners) == 0 {
		return trying, ""
	}
	for _, reply := range c.calls.try.CallEach(ctx, slices.Sorted(maps.Keys(owners)), func(node name.ID) []name.Instance { return owners[node] }) {
		if reply.Err != nil {
			return true, fmt.Sprintf("%s may not have been woken to try %s, as %v", owners[reply.Node][0], req.Release, reply.Err)
		}
	}
	return true, ""
}

func (c *Controller) tryHere(_ context.Context, names []name.Instance) (rpc.None, error) {
	for _, n := range names {
		if r, err := c.cfg.Lookup.ResolveOwned(n); err == nil {
			c.cfg.Supervisor.Try(r)
		}
	}
	return rpc.None{}, nil
}
