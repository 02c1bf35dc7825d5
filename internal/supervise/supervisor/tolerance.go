package supervisor

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// FailureCounter returns on how many instances a release has failed, on all the
// nodes that answer. It may block, but only for a bounded time.
type FailureCounter func(name.App, name.Release) int

// CountFailuresWith makes a release's tolerance hold for the whole cluster. Until
// it is called, the supervisor holds only its own failures against the tolerance.
func (s *Supervisor) CountFailuresWith(count FailureCounter) { s.countFailures.Store(&count) }

// Failures returns on how many of this node's instances a release has failed, and has not settled since.
func (s *Supervisor) Failures(app name.App, release name.Release) int {
	failed := make(map[name.Instance]bool)
	for _, halt := range s.AppRollout(app).Halts {
		if _, isHere := s.cfg.Catalog.Resolve(halt.Instance); isHere && halt.Blamed == (rollout.Version{Release: release}) {
			failed[halt.Instance] = true
		}
	}
	return len(failed)
}

// tolerance returns how many instances a release may fail on before its rollout is halted. A percentage
// is of the instances, on any node, that follow the same channel as this one. The caller holds i.mu.
func (i *instance) tolerance(number name.Release) int {
	release := i.sup.cfg.Catalog.Release(i.name.App(), number)
	if release == nil {
		return 0
	}
	tolerate, followers := release.Manifest.Deploy.Tolerate, 0
	if tolerate.IsPercentage() {
		for _, other := range i.sup.cfg.Catalog.Catalog.Instances(i.name.App()) {
			if other.Channel == i.resolved.Channel {
				followers++
			}
		}
	}
	return tolerate.Of(followers)
}

// beginRecount has the failures of all nodes counted, if the last step tolerated one of this node's. A step cannot wait
// for other nodes, so it judges by this node's failures alone. Until the count is known, the failed
// instance's slot in the rollout stays taken. The caller holds i.mu and a.mu.
func (a *app) beginRecount(i *instance, rolloutBefore rollout.AppState) {
	count, failure := a.sup.countFailures.Load(), i.state.Facts.Failure
	if count == nil || failure == nil || i.state.Rollout(lifecycle.Input{}).Pin().IsApart() {
		return
	}
	release := failure.Version.Release
	halt := a.rollout.ToleratedOn(release, i.id)
	if halt == nil || rolloutBefore.ToleratedOn(release, i.id) != nil {
		return
	}
	isElsewhere := func(other *catalog.Instance) bool { return other.Node != i.resolved.Node }
	if !slices.ContainsFunc(a.sup.cfg.Catalog.Catalog.Instances(a.name), isElsewhere) {
		return
	}
	slot, tolerated, tolerance := a.sup.cfg.NewID(), *halt, i.tolerance(release)
	a.recounting[slot] = i.resolved.Instance
	a.queue.Update(slot, rollout.Claim{Trying: rollout.RoundOf(failure.Version), Swapping: true})
	a.sup.cfg.After(0, func() {
		a.endRecount(slot, tolerated, (*count)(a.name, release) > tolerance)
		a.runFollowUp()
	})
}

// endRecount frees the slot that a recount kept, and halts the rollout if the failures are too many.
func (a *app) endRecount(slot name.ID, tolerated rollout.Halt, tooMany bool) {
	a.current() // A promotion may have lifted the halt meanwhile.
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.recounting, slot)
	a.queue.Update(slot, rollout.Claim{})
	if !tooMany || a.sup.HandedOver() || !a.rollout.StopTolerating(tolerated) {
		return
	}
	a.followUp.halted = true
	_ = a.append(journal.Entry{Events: []journal.Event{{ // The journal reports its own errors.
		At: time.Now(), Instance: tolerated.Instance, Kind: lifecycle.Halted, Cause: lifecycle.ByFailure,
		Release: tolerated.Blamed.Release, Detail: tolerated.Failure.Detail,
	}}})
}
