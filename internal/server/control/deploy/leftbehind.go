package deploy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// maxPinnedListed is how many pinned instances the result of a promotion names.
const maxPinnedListed = 1000

// leftBehind is a follower that cannot follow its channel's rollback, with the pin that keeps it where it is.
type leftBehind struct {
	*catalog.Instance
	pin rollout.Pin
}

// planPin reports whether a follower stays apart from a promotion, and if so adds it to the plan. That is so if its pin
// stays in force, or if it cannot follow a rollback. The decision has the new pointer.
func (c *Controller) planPin(o *promotionPlan, req promotion, i *catalog.Instance, decision *rollout.Decision) (stays bool) {
	pin := decision.Pin()
	wasLeft := req.rollback && pin.Release != 0 && !pin.Rollback
	if wasLeft { // Each rollback decides afresh who can follow it.
		decision.Offer.Retry = nil
	} else if pin.IsApart() {
		o.pinned = append(o.pinned, c.cfg.Status.DescribePin(i, pin, *decision.InstanceState))
		return true
	}
	why := whyLeft(req, i.Name, *decision)
	if why == "" {
		if wasLeft {
			o.unpinned = append(o.unpinned, i.Name)
		}
		return false
	}
	data := decision.PendingDataVersion()
	pin = rollout.Pin{Release: cmp.Or(data.Marker, data.Good.Release, req.Release), Over: req.Release}
	listed := c.cfg.Status.DescribePin(i, pin, *decision.InstanceState)
	listed.Reason = why
	if !pin.IsApart() { // An earlier rollback has taken the instance back already.
		listed.Remedy = "Its data is left as it is."
	}
	o.left, o.pinned = append(o.left, leftBehind{Instance: i, pin: pin}), append(o.pinned, listed)
	return true
}

// whyLeft says why an instance cannot follow a rollback. It returns "" if the instance can, or if req is no rollback.
func whyLeft(req promotion, n name.Instance, decision rollout.Decision) string {
	switch halt := decision.Halt(); {
	case !req.rollback:
		return ""
	case req.unrestored[n] != "":
		return req.unrestored[n]
	case req.unrestored != nil && isPast(*decision.InstanceState, req.Release):
		return "a later release began to run on its data during the rollback"
	case decision.Bars(req.Release):
		return describeMarker(*decision.InstanceState, req.Release)
	case halt != nil && halt.IsTolerated() && decision.Marker == nil:
		return fmt.Sprintf("%s has failed on it", req.Release)
	}
	return ""
}

// describeMarker says why an instance's marker keeps a release from it.
func describeMarker(s rollout.InstanceState, barred name.Release) string {
	why := fmt.Sprintf("%s has run on its data and may have migrated it", s.Marker.Release)
	switch s.Good.Release {
	case barred:
		return why
	case 0:
		return why + ", and it has no good release"
	}
	return fmt.Sprintf("%s, and %s is not its good release, %s", why, barred, s.Good.Release)
}

// storePins writes the plan's changes to pins. The transaction must have the channel's new pointer already.
func (o promotionPlan) storePins(tx *catalog.Tx) {
	for _, n := range o.unpinned {
		tx.DeleteRetry(n)
	}
	slices.SortFunc(o.left, func(a, b leftBehind) int { return cmp.Compare(a.Name, b.Name) })
	for _, each := range o.left {
		each.pin.Serial = tx.NextSerial()
		tx.PutRetry(each.Name, rollout.Retry{Instance: each.ID, Serial: each.pin.Serial, At: time.Now().UTC(), Pin: each.pin})
	}
}

func (o promotionPlan) listPinned() []types.Pinned {
	slices.SortFunc(o.pinned, func(a, b types.Pinned) int { return cmp.Compare(a.Instance, b.Instance) })
	return o.pinned[:min(len(o.pinned), maxPinnedListed)]
}
