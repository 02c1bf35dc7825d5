package deploy

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/clusterview"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Rollback points a channel back to an earlier release, and lifts its
// followers' markers. Staged secrets stay staged.
func (c *Controller) Rollback(ctx context.Context, app name.App, channel name.Channel, r types.Rollback) (types.Promoted, error) {
	pointer, err := c.cfg.Lookup.Channel(app, channel)
	if err != nil {
		return types.Promoted{}, err
	}
	if r.Release == 0 {
		r.Release = c.rollbackTarget(c.cfg.Views.Gather(ctx, app), app, c.cfg.Lookup.Followers(app, channel), pointer)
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

// rollbackTarget returns the release that a rollback goes to by default. If a follower has
// a marker, that is the follower's good release, because no other release would lift the
// marker. Otherwise it is the channel's last release that worked.
func (c *Controller) rollbackTarget(view clusterview.View, app name.App, followers []*catalog.Instance, p rollout.Pointer) (target name.Release) {
	for _, i := range followers {
		if state, _, _ := view.Instance(i); state.Marker != nil {
			target = max(target, state.Good.Release)
		}
	}
	if target != 0 {
		return target
	}
	return c.cfg.Releases.LastWorking(view.App(), app, p)
}

func errBarred(i *catalog.Instance, s rollout.InstanceState, req promotion) error {
	const why = "%s has run on the data of %s and may have migrated it, so %s may not run there and nothing was changed: "
	switch {
	case req.Release == s.Good.Release:
		return fault.Conflict.Errorf(why+"if the data is fit for it, `torpor rollback %s %[3]s%[5]s` says so",
			s.Marker.Release, i.Name, req.Release, req.app, lookup.ChannelFlag(req.channel))
	case s.Good.Release == 0:
		return fault.Conflict.Errorf(why+"if the data is fit for it, `torpor rollback %s %[3]s%[5]s --force` says so",
			s.Marker.Release, i.Name, req.Release, req.app, lookup.ChannelFlag(req.channel))
	}
	return fault.Conflict.Errorf(why+"roll back to its good release, %s, or use `torpor rollback %s %[3]s%[6]s --force`",
		s.Marker.Release, i.Name, req.Release, s.Good.Release, req.app, lookup.ChannelFlag(req.channel))
}

// Retry lets one instance try a halted release or halted secrets again, and wakes the instance to do so.
func (c *Controller) Retry(ctx context.Context, n name.Instance) (result types.Promoted, err error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return result, err
	}
	if _, err := c.verifiedRelease(ctx, n.App(), r.Release.Number); err != nil {
		return result, err
	}
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		if r, err = c.cfg.Lookup.ResolveOwned(n); err != nil {
			return err
		}
		o := c.cfg.Supervisor.Observe(r)
		record := o.Input.AppRollout.Against(r.Version(), o.State.Facts.Good, rollout.RetryOverride{})
		if record == nil {
			return errNothingToRetry(r, o.Input.AppRollout)
		}
		now := time.Now().UTC()
		tx.PutRetry(n, rollout.Retry{Instance: r.ID, Release: record.Blamed.Release, HaltID: record.ID, Serial: tx.NextSerial(), At: now})
		result = types.Promoted{
			App: n.App(), Channel: r.Channel, Release: record.Blamed.Release, At: now,
			Instance: n, Instances: 1, Untried: 1, ExpiresAt: lookup.ExpiryOf(r.Instance), URL: c.cfg.Site.URL(r), Trying: !r.Stopped,
		}
		return nil
	})
	if err == nil && result.Trying {
		c.cfg.Supervisor.Try(r)
	}
	return result, err
}

func errNothingToRetry(r catalog.Resolved, appState rollout.AppState) error {
	const nothing = "%s has nothing to retry: no failure keeps it from %s, which is installed"
	for _, record := range slices.Backward(appState.Halts) {
		if failed := record.Blamed.Release; failed != r.Release.Number && !record.OfSecrets() {
			return fault.Conflict.Errorf(nothing+"; `torpor promote %s %s%s --retry` tries %[4]s again",
				r.Name, r.Release.Number, r.Name.App(), failed, lookup.ChannelFlag(r.Channel))
		}
	}
	return fault.Conflict.Errorf(nothing, r.Name, r.Release.Number)
}
