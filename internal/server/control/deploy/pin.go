package deploy

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/instances"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// RollBackInstance pins one instance to an earlier release, and leaves its channel and all other instances as they are.
// The pin lasts until the instance is retried, or its channel points to another release.
func (c *Controller) RollBackInstance(ctx context.Context, n name.Instance, asked types.Rollback) (types.Promoted, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Promoted{}, err
	}
	before := c.cfg.Views.Local(n.App()).Decision(r.Instance)
	asked.Release = cmp.Or(asked.Release, pinTarget(before, asked.RestoreData))
	if asked.Release == 0 {
		return types.Promoted{}, fault.Conflict.Errorf("%s had no release that worked before %s: deploy a fix, or name a release", n, before.Offered().Release)
	}
	release, err := c.verifiedRelease(ctx, n.App(), asked.Release)
	if err == nil {
		err = cmp.Or(c.cfg.Instances.CheckNeeds(release.Manifest), c.cfg.Instances.CheckPlaces(release, r.Instance))
	}
	if err != nil {
		return types.Promoted{}, err
	}
	var restores dataRestores
	if asked.RestoreData && needsRestore(before, asked.Release) {
		restores = dataRestores{{r: r, isPast: isPast(*before.InstanceState, asked.Release)}}
	}
	result, err := c.restoreAndPin(ctx, r, release, asked, restores)
	if err != nil {
		return types.Promoted{}, err
	}
	result.Restored = c.describeRestores(ctx, restores)
	result.Trying = !r.Stopped && !asked.NoWake
	if result.Trying {
		c.cfg.Supervisor.Try(r)
	}
	return result, nil
}

// pinTarget returns the release that one instance's rollback goes to by default, or zero if there is none.
func pinTarget(d rollout.Decision, restoreData bool) name.Release {
	good, installed := d.Good.Release, d.Offer.Pointer.Release
	switch pin, offered := d.Pin(), d.Offered().Release; {
	case restoreData && offered < good: // A plain rollback has not settled, perhaps because it failed on the migrated data.
		return offered
	case d.ActiveMarker() != nil:
		return good
	case pin.Rollback && pin.IsApart(): // Repeating a rollback, perhaps to restore the data after all, goes no further back.
		return pin.Release
	case good != installed:
		return min(good, installed)
	case restoreData && needsRestore(d, good):
		return good
	case d.Previous < good:
		return d.Previous
	}
	return 0
}

// restoreAndPin stores the pin while the instance is still stopped for its restore, if there is one. In the other
// order, a crash would leave the old release on migrated data.
func (c *Controller) restoreAndPin(ctx context.Context, r catalog.Resolved, release *catalog.Release, asked types.Rollback, restores dataRestores) (result types.Promoted, _ error) {
	defer c.endRestores(restores)
	for _, restore := range restores {
		if err := c.planRestore(ctx, restore, asked.Release); err != nil {
			return result, fmt.Errorf("%s cannot be restored, so nothing was changed: %w", r.Name, err)
		}
	}
	if err := c.stageRestores(ctx, restores); err != nil {
		return result, fmt.Errorf("%w; nothing was changed", err)
	}
	for _, restore := range restores { // The instance must be able to run the release on the staged data, or none is replaced.
		restored := c.cfg.Views.Local(r.Name.App()).Decision(r.Instance)
		restored.Replace(restore.plan.Parts[0].Staged.DataVersion)
		if _, err := c.planRetry(r, restored, asked); err != nil {
			return result, err
		}
	}
	if err := c.applyRestores(ctx, restores); err != nil {
		return result, errNotRolledBack(err)
	}
	err := c.cfg.Catalog.Update(context.WithoutCancel(ctx), func(tx *catalog.Tx) error {
		now, err := c.cfg.Lookup.ResolveOwned(r.Name)
		switch {
		case err != nil:
			return err
		case now.ID != r.ID || now.Channel != r.Channel || now.Release.ID != r.Release.ID:
			return fault.Conflict.Errorf("%s has been given another release meanwhile, so it was not rolled back", r.Name)
		case c.cfg.Catalog.Release(release.App, release.Number) == nil:
			return lookup.ErrNoRelease(release.App, release.Number)
		}
		decision := c.cfg.Views.Local(r.Name.App()).Decision(now.Instance)
		if asked.RestoreData && isPast(*decision.InstanceState, asked.Release) {
			return fault.Conflict.Errorf("a later release has begun to run on %s meanwhile, so it was not rolled back: try again", r.Name)
		}
		retry, err := c.planRetry(now, decision, asked)
		if err != nil {
			return err
		}
		retry.Serial = tx.NextSerial()
		retry.Pin.Serial = retry.Serial
		tx.PutRetry(r.Name, retry)
		result = c.describeOrder(now, asked.Release, retry.At)
		result.Notice = instances.MigrationNotice(decision.Migrated.Newest, asked.Release)
		if decision.Good.Release != asked.Release {
			result.Untried = 1
		}
		if retry.Pin.IsApart() {
			result.Pinned, result.PinnedCount = []types.Pinned{c.cfg.Status.DescribePin(now.Instance, retry.Pin, rollout.InstanceState{})}, 1
		}
		return nil
	})
	if err != nil && len(restores) > 0 {
		err = errNotRolledBack(err)
	}
	return result, err
}

// planRetry returns the record that rolls one instance back, or the reason why the instance
// could not then run the release. The caller must set the record's two serials.
func (c *Controller) planRetry(r catalog.Resolved, decision rollout.Decision, asked types.Rollback) (rollout.Retry, error) {
	const next = math.MaxUint64 // stands for a serial that is later than any so far
	pin := rollout.Pin{Release: asked.Release, Over: r.Release.Number, Serial: next, Rollback: true, Force: asked.Force}
	retry := rollout.Retry{Instance: r.ID, Release: asked.Release, Serial: next, At: time.Now().UTC(), Pin: pin}
	decision.Offer.Retry = &retry
	switch halt := decision.HaltToRetry(); {
	case asked.Release > max(r.Release.Number, decision.Good.Release):
		return retry, fault.Conflict.Errorf("%s is later than %s, which the channel of %s has: a rollback only goes back", asked.Release, r.Release.Number, r.Name)
	case decision.Bars(asked.Release):
		return retry, fault.Conflict.Errorf("%s cannot go back to %s, so nothing was changed: %s. If %[2]s can use the data as it is, add --force",
			r.Name, asked.Release, describeMarker(*decision.InstanceState, asked.Release))
	case halt == nil || halt.OfSecrets():
	case asked.Retry:
		retry.HaltID = halt.ID
	default:
		return retry, errFailedToo(asked.Release)
	}
	return retry, nil
}
