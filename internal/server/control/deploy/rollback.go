package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/clusterview"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Rollback points a channel back to an earlier release, and lifts the markers of the followers whose good
// release that is. A follower that cannot follow is pinned where it is. Staged secrets stay staged.
func (c *Controller) Rollback(ctx context.Context, app name.App, channel name.Channel, r types.Rollback) (types.Promoted, error) {
	pointer, err := c.cfg.Lookup.Channel(app, channel)
	if err != nil {
		return types.Promoted{}, err
	}
	if r.Release == 0 {
		view, followers := c.cfg.Views.Gather(ctx, app), c.cfg.Lookup.Followers(app, channel)
		r.Release = c.rollbackTarget(view, app, followers, pointer)
		if r.RestoreData && awaitsRestore(view, followers, pointer) {
			r.Release = pointer.Release
		}
		if r.Release == 0 {
			return types.Promoted{}, fault.Conflict.Errorf("%s had no release that worked before %s on channel %s: deploy a fix, or name a release", app, pointer.Release, channel)
		}
	}
	req := promotion{
		app: app, channel: channel, rollback: true, force: r.Force, limits: auth.CallerOf(ctx).Grant,
		Promotion: types.Promotion{Release: r.Release, Retry: r.Retry, NoWake: r.NoWake},
	}
	if r.RestoreData {
		return c.rollBackData(ctx, req)
	}
	return c.promote(ctx, req)
}

// rollbackTarget returns the release that a rollback goes to by default: the channel's last release that worked.
// If a follower has a marker, it is that follower's good release instead, because no other release would lift the
// marker. But one follower that has slept through releases does not take all the others that far back.
func (c *Controller) rollbackTarget(view clusterview.View, app name.App, followers []*catalog.Instance, p rollout.Pointer) (target name.Release) {
	for _, i := range followers {
		if state, _, _ := view.Instance(i); state.Marker != nil && !view.Decision(i).Pin().IsApart() {
			target = max(target, state.Good.Release)
		}
	}
	if target != 0 && len(followers) == 1 {
		return target
	}
	return max(target, c.cfg.Releases.LastWorking(view.App(), app, p))
}

// awaitsRestore reports whether a channel has been rolled back, and some follower still has data that a later release has run on.
func awaitsRestore(view clusterview.View, followers []*catalog.Instance, p rollout.Pointer) bool {
	return p.Rollback && slices.ContainsFunc(followers, func(i *catalog.Instance) bool {
		decision := view.Decision(i)
		return !decision.Pin().IsApart() && needsRestore(decision, p.Release)
	})
}

// errBarred refuses a promotion, other than a rollback, that a follower's marker bars.
func (c *Controller) errBarred(i *catalog.Instance, s rollout.InstanceState, req promotion) error {
	command := fmt.Sprintf("torpor rollback %s %s%s", req.app, req.Release, lookup.ChannelFlag(req.channel))
	remedy := fmt.Sprintf("if the data is fit for it, `%s` says so", command)
	switch {
	case req.Release == s.Good.Release:
	case c.cfg.Status.HasSiblings(i):
		remedy = fmt.Sprintf("`%s` moves the channel, and leaves that instance where it is", command)
	default:
		remedy = fmt.Sprintf("if the data is fit for it, `%s --force` says so", command)
	}
	return fault.Conflict.Errorf("%s may not run on %s, so nothing was changed: %s; %s", req.Release, i.Name, describeMarker(s, req.Release), remedy)
}
