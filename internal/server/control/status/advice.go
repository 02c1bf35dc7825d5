package status

import (
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// HasSiblings reports whether a rollback of an instance's channel could affect any other instance.
func (c *Controller) HasSiblings(i *catalog.Instance) bool {
	return !i.OwnsChannel() && c.cfg.Catalog.CountLasting(i.Name.App()) > 1
}

// RollbackCommand returns the narrowest command that takes an instance back to a release.
func (c *Controller) RollbackCommand(i *catalog.Instance, to name.Release) string {
	switch {
	case !c.HasSiblings(i):
		return fmt.Sprintf("torpor rollback %s %s%s", i.Name.App(), to, lookup.ChannelFlag(i.Channel))
	case i.Name.IsDefault():
		return fmt.Sprintf("torpor rollback %s %s --alone", i.Name, to)
	}
	return fmt.Sprintf("torpor rollback %s %s", i.Name, to)
}

// DescribePin describes a pin that keeps an instance, which is in the given state, from its channel's release.
func (c *Controller) DescribePin(i *catalog.Instance, pin rollout.Pin, state rollout.InstanceState) types.Pinned {
	p := types.Pinned{Instance: i.Name, Release: pin.Release}
	if pin.Rollback && pin.Release < pin.Over {
		p.Reason = "it was rolled back by itself"
		p.Remedy = fmt.Sprintf("`torpor retry %s` takes it to %s. The next deploy ends the pin too.", i.Name, pin.Over)
		return p
	}
	force := ""
	if state.Marker != nil && state.Good.Release != pin.Over {
		force = " --force"
	}
	p.Reason = "it could not follow its channel's rollback"
	p.Remedy = fmt.Sprintf("If %s can use its data as it is, `%s%s` takes it there.", pin.Over, c.RollbackCommand(i, pin.Over), force)
	return p
}

// describeFailed describes a failure of the installed release on one of this node's instances.
func (c *Controller) describeFailed(r catalog.Resolved, f *types.Failure) types.Failed {
	o := c.cfg.Supervisor.Observe(r)
	failed, good := types.Failed{Failure: f, Down: o.State.IsDown()}, o.State.Facts.Good.Release
	switch {
	case good == 0:
		failed.Remedy = "It has no earlier release, and tries again at its next request."
	case failed.Down:
		failed.Remedy = fmt.Sprintf("It is down: `%s [--restore-data]`, or `torpor retry %s`.", c.RollbackCommand(r.Instance, good), r.Name)
	case o.State.Target.Release == good:
		failed.Remedy = fmt.Sprintf("It stays on %s until `torpor retry %s`.", good, r.Name)
	default:
		failed.Remedy = "It tries again at its next request."
	}
	return failed
}
