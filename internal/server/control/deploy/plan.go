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
	"github.com/torpor-host/torpor/internal/server/api/types"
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
	first, prover   name.Instance // the follower to name in the result, and the follower to wake if all are asleep
	proverIsUntried bool
	untried         int
	offered         int // how many followers are neither pinned nor kept from the release by a tolerated failure
	halt, tolerated *rollout.Halt
	revived         []name.Instance // a few followers that were down, and can now run again
	migrated        name.Release    // the newest release whose migration has run on any follower

	pinned   []types.Pinned  // the followers that do not take the release, or not with the data that was asked for
	left     []leftBehind    // those of them that cannot follow this rollback
	unpinned []name.Instance // the followers that an earlier rollback left behind, and that follow this one
}

// planPromotion works out what a new pointer means for each follower. If a follower's marker bars the release, a
// rollback leaves that follower behind, and any other promotion is refused, since it would leave the follower down.
// A follower whose node did not answer counts as untried: its own node still enforces its marker.
func (c *Controller) planPromotion(view clusterview.View, req promotion, p rollout.Pointer, followers []*catalog.Instance) (o promotionPlan, err error) {
	states := make(map[name.ID]*rollout.AppState)
	stateOf := func(node name.ID) *rollout.AppState {
		if states[node] == nil {
			states[node] = new(view.Node(node))
			states[node].Follow(map[name.Channel]rollout.Pointer{req.channel: p}, func(name.Release) bool { return true })
		}
		return states[node]
	}
	for _, i := range followers {
		decision := view.Decision(i)
		decision.AppRollout, decision.Offer.Pointer = stateOf(i.Node), p
		decision.Offer.Version = decision.Good
		decision.Offer.Version.Release = p.Release
		if o.first == "" || i.Name < o.first {
			o.first = i.Name
		}
		if req.unrestored != nil && !view.Knows(i) {
			return o, fault.Unavailable.Errorf("%s is moving, or its node does not answer, so the channel was not changed", i.Name)
		}
		if c.planPin(&o, req, i, &decision) {
			continue
		}
		if decision.Bars(p.Release) {
			return o, c.errBarred(i, *decision.InstanceState, req)
		}
		if err := o.addFollower(i, decision); err != nil {
			return o, err
		}
	}
	if len(o.left) > 0 && len(o.left) == len(followers) {
		nobody := o.listPinned()[0]
		return o, fault.Conflict.Errorf("%s cannot go back to %s, so nothing was changed: %s. %s", nobody.Instance, p.Release, nobody.Reason, nobody.Remedy)
	}
	if o.offered == 0 { // The release will run nowhere, so a tolerated failure is as good as a halt.
		o.halt = o.tolerated
	}
	return o, nil
}

// addFollower adds an instance that is offered the new pointer's release.
func (o *promotionPlan) addFollower(i *catalog.Instance, decision rollout.Decision) error {
	p, halt := decision.Offer.Pointer, decision.Halt()
	lifted := decision.Marker != nil && decision.ActiveMarker() == nil
	switch {
	case lifted && halt != nil:
		return errFailedToo(p.Release)
	case halt != nil && halt.IsTolerated():
		o.tolerated = cmp.Or(o.tolerated, halt)
		return nil
	}
	o.halt = cmp.Or(o.halt, halt)
	o.offered++
	untried := decision.Good.Release != p.Release
	if untried {
		o.untried++
	}
	if !i.Stopped && (o.prover == "" || untried && !o.proverIsUntried || untried == o.proverIsUntried && i.Name < o.prover) {
		o.prover, o.proverIsUntried = i.Name, untried
	}
	if revived := lifted || p.Retry && decision.Marker != nil; revived && !i.Stopped && len(o.revived) < maxRevived {
		o.revived = append(o.revived, i.Name)
	}
	o.migrated = max(o.migrated, decision.Migrated.Newest)
	return nil
}

// errFailedToo refuses a rollback that would lift a marker for a release that is halted. The instance would
// fall back on its good release, and the user has not said that the data suits that one.
func errFailedToo(r name.Release) error {
	return fault.Conflict.Errorf("%s has failed too, so nothing was changed: add --retry to try it again", r)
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
