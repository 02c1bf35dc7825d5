package deploy

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Retry lets one instance try a halted release or halted secrets again, and wakes the instance to do so. It ends a pin
// to an earlier release than the channel's. It keeps a pin to a later one, because only a rollback may go back.
func (c *Controller) Retry(ctx context.Context, n name.Instance) (result types.Promoted, err error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return result, err
	}
	if _, err := c.verifiedRelease(ctx, n.App(), max(r.Release.Number, c.cfg.Supervisor.Pin(n).Release)); err != nil {
		return result, err
	}
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		if r, err = c.cfg.Lookup.ResolveOwned(n); err != nil {
			return err
		}
		decision := c.cfg.Views.Local(n.App()).Decision(r.Instance)
		pin := decision.Pin()
		retry := rollout.Retry{Instance: r.ID, Serial: tx.NextSerial(), At: time.Now().UTC(), Pin: pin}
		unpins := pin.Release < pin.Over
		if unpins {
			retry.Pin, decision.Offer.Retry = rollout.Pin{}, nil
		}
		retry.Release = decision.Offered().Release
		if unpins && decision.Bars(retry.Release) {
			return fault.Conflict.Errorf("%s may not start on %s, so nothing was changed: %s. %s",
				retry.Release, n, describeMarker(*decision.InstanceState, retry.Release), c.cfg.Status.DescribePin(r.Instance, pin, *decision.InstanceState).Remedy)
		}
		if halt := decision.HaltToRetry(); halt != nil {
			retry.HaltID = halt.ID
		} else if !unpins {
			return c.errNothingToRetry(r, decision)
		}
		tx.PutRetry(n, retry)
		result = c.describeOrder(r, retry.Release, retry.At)
		result.Untried, result.Trying = 1, !r.Stopped
		return nil
	})
	if err == nil && result.Trying {
		c.cfg.Supervisor.Try(r)
	}
	return result, err
}

// describeOrder returns the result of an order, given at a time, for one instance to run a release.
func (c *Controller) describeOrder(r catalog.Resolved, release name.Release, at time.Time) types.Promoted {
	return types.Promoted{
		App: r.Name.App(), Channel: r.Channel, Release: release, At: at,
		Instance: r.Name, Instances: 1, ExpiresAt: lookup.ExpiryOf(r.Instance), URL: c.cfg.Site.URL(r),
	}
}

func (c *Controller) errNothingToRetry(r catalog.Resolved, decision rollout.Decision) error {
	if pin := decision.Pin(); pin.IsApart() {
		return fault.Conflict.Errorf("there is nothing to retry, and %s", c.cfg.Status.DescribePin(r.Instance, pin, *decision.InstanceState).Summary())
	}
	const nothing = "%s has nothing to retry: no failure keeps it from %s, which is installed"
	for _, record := range slices.Backward(decision.AppRollout.Halts) {
		if failed := record.Blamed.Release; failed != r.Release.Number && !record.OfSecrets() {
			return fault.Conflict.Errorf(nothing+"; `torpor promote %s %s%s --retry` tries %[4]s again",
				r.Name, r.Release.Number, r.Name.App(), failed, lookup.ChannelFlag(r.Channel))
		}
	}
	return fault.Conflict.Errorf(nothing, r.Name, r.Release.Number)
}
