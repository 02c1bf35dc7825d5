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
	if !c.HasSiblings(i) && !c.cfg.Supervisor.Pin(i.Name).Rollback { // A channel's rollback may leave a pin in force.
		return fmt.Sprintf("torpor rollback %s %s%s", i.Name.App(), to, lookup.ChannelFlag(i.Channel))
	}
	if i.Name.IsDefault() {
		return fmt.Sprintf("torpor rollback %s %s --alone", i.Name, to)
	}
	return fmt.Sprintf("torpor rollback %s %s", i.Name, to)
}

// retryCommand returns the command that lets one instance try again what it is offered.
func (c *Controller) retryCommand(i *catalog.Instance, pin rollout.Pin) string {
	if pin.Release < pin.Over { // A plain retry would end the pin.
		return c.RollbackCommand(i, pin.Release) + " --retry"
	}
	return fmt.Sprintf("torpor retry %s", i.Name)
}

// haltOn is [HaltOf] for a halt as it concerns one instance. If that instance is
// pinned to the release that failed, no command for its channel is advised.
func (c *Controller) haltOn(i *catalog.Instance, record rollout.Halt, channel name.Channel) *types.Halt {
	halt := HaltOf(record, channel)
	if pin := c.cfg.Supervisor.Pin(i.Name); pin.IsApart() && record.Blamed == (rollout.Version{Release: pin.Release}) {
		halt.Remedy = fmt.Sprintf("Deploy a fix, or try again with `%s`.", c.retryCommand(i, pin))
	}
	return halt
}

// DescribePin describes a pin that keeps an instance, which is in the given state, from its channel's release.
func (c *Controller) DescribePin(i *catalog.Instance, pin rollout.Pin, state rollout.InstanceState) types.Pinned {
	p := types.Pinned{Instance: i.Name, Release: pin.Release}
	if pin.Rollback && pin.Release < pin.Over {
		p.Reason = "it was rolled back by itself"
		p.Remedy = fmt.Sprintf("`torpor retry %s` takes it to %s. The next deploy ends the pin too.", i.Name, pin.Over)
		if state.Marker != nil && state.Good.Release == pin.Over { // Only a rollback lifts the marker.
			p.Remedy = fmt.Sprintf("If %s can use its data as it is, `%s` takes it there.", pin.Over, c.RollbackCommand(i, pin.Over))
		}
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
