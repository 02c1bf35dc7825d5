package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// outlook is what a new pointer means for a channel's followers.
type outlook struct {
	first, prover name.Instance // the one to name, and the one to wake if all sleep
	untried       int
	halt          *rollout.Record
	revived       []name.Instance // a few of those that were down
	migrated      name.Release    // the newest whose migration has run on any
}

// survey refuses a pointer that would leave an instance down for its marker alone.
// An instance of which nothing is known counts as untried: its own node still enforces its marker.
func (s census) survey(m move, p rollout.Pointer, followers []*catalog.Instance) (o outlook, err error) {
	books := make(map[name.ID]*rollout.AppState)
	bookOf := func(node name.ID) *rollout.AppState {
		if books[node] == nil {
			books[node] = new(s.books[node])
			books[node].Follow(map[name.Channel]rollout.Pointer{m.channel: p}, func(name.Release) bool { return true })
		}
		return books[node]
	}
	var proverIsUntried bool
	var standing rollout.InstanceState
	for _, i := range followers {
		standing, _, _ = s.standing(i)
		offer := rollout.Offer{Version: standing.Good, Pointer: p}
		offer.Version.Release = p.Release
		judge, untried := rollout.Decision{AppRollout: bookOf(i.Node), InstanceState: &standing, Offer: offer}, standing.Good.Release != p.Release
		if judge.Bars(p.Release) {
			return o, errBarred(i, standing, m)
		}
		lifted := standing.Marker != nil && judge.ActiveMarker() == nil
		if lifted && judge.Halt() != nil { // It would fall back on its good release, which nobody has vouched for.
			return o, fault.Conflict.Errorf("%s has failed too, so nothing was changed: add --retry to try it again", p.Release)
		}
		o.halt = cmp.Or(o.halt, judge.Halt())
		if untried {
			o.untried++
		}
		if o.first == "" || i.Name < o.first {
			o.first = i.Name
		}
		if !i.Stopped && (o.prover == "" || untried && !proverIsUntried || untried == proverIsUntried && i.Name < o.prover) {
			o.prover, proverIsUntried = i.Name, untried
		}
		if revived := lifted || p.Retry && standing.Marker != nil; revived && !i.Stopped && len(o.revived) < maxRevived {
			o.revived = append(o.revived, i.Name)
		}
		o.migrated = max(o.migrated, standing.Migrated.Newest)
	}
	return o, nil
}

// try wakes the instances that a rollback or a retry revives, or else one if none
// is awake to try the release. It reports whether any will, and a notice if a node may not have heard.
func (c *Control) try(ctx context.Context, m move, o outlook) (trying bool, notice string) {
	awake := c.Progress(ctx, supervisor.Scope{App: m.app, Channel: m.channel, Since: time.Now()})
	trying = awake.Running > 0
	if m.Retry && o.untried > 0 {
		trying = awake.Pending > 0 // Those that are awake may have settled on it before it failed elsewhere.
	}
	trying = trying || o.untried > 0 && awake.Settled == m.Release // A short job may have run already.
	if !trying && len(o.revived) == 0 {
		o.revived = append(o.revived, o.prover)
	}
	owners := c.byOwner(slices.Sorted(slices.Values(o.revived)))
	if m.NoWake || len(owners) == 0 {
		return trying, ""
	}
	for _, reply := range c.calls.try.CallEach(ctx, slices.Sorted(maps.Keys(owners)), func(node name.ID) []name.Instance { return owners[node] }) {
		if reply.Err != nil {
			return true, fmt.Sprintf("%s may not have been woken to try %s, as %v", owners[reply.Node][0], m.Release, reply.Err)
		}
	}
	return true, ""
}

func (c *Control) tryHere(_ context.Context, names []name.Instance) (none, error) {
	for _, n := range names {
		if r, err := c.own(n); err == nil {
			c.cfg.Supervisor.Try(r)
		}
	}
	return none{}, nil
}
