package ownership

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// MaxLag is how far an instance's copy may be behind, beyond its data.sync_every, for failover to stay armed.
	MaxLag  = 10 * time.Second
	lagPoll = time.Second
)

// A takeover loses whatever the bucket lacks. So while an instance's copy is too far behind, its owner
// writes its transfer record as not fenced, and the instance waits for its owner as one without failover does.

// whyBehind returns why a takeover would now lose too much of an instance's data, or "".
//
// A durable instance has acknowledged nothing that the bucket lacks. So once it is armed it stays armed, unless its
// whole copy is in doubt. Before that it may have writes from when it was not durable.
func (s *Service) whyBehind(r catalog.Resolved, state rollout.InstanceState, wasArmed bool) string {
	status, c := s.cfg.Data.Status(r.ID), s.cfg.Data.CopyState(r.ID)
	isDurable := !slices.ContainsFunc(s.releasesOf(r, state), func(r *catalog.Release) bool { return !r.Manifest.Data.IsDurable() })
	lag, limit := time.Since(status.SafeAt), r.Release.Manifest.Data.SyncInterval()+MaxLag
	switch {
	case status.Current, !c.Dirty && !c.Damaged && !s.cfg.Data.IsOnNode(r.Instance):
		return ""
	case isDurable && wasArmed && !status.CopiedAt.IsZero() && !c.Damaged && !c.Replaced:
		return ""
	case status.SafeAt.IsZero():
		return "the bucket is not known to have its data, which a takeover would lose"
	case lag > limit:
		return fmt.Sprintf("its copy is %s behind, which is over the limit of %s", human.Duration(lag.Round(time.Second)), human.Duration(limit))
	case s.leaving.Load():
		return "the node is shutting down, and the bucket lacks its last writes"
	}
	return ""
}

// watchLag has transfer records written again as their instances fall behind and catch up, until ctx ends.
func (s *Service) watchLag(ctx context.Context) {
	for wait.For(ctx, lagPoll) == nil {
		s.reviewLag()
	}
}

func (s *Service) reviewLag() {
	names := s.cfg.Data.Dirty()
	s.disarmed.Range(func(n, _ any) bool {
		names = append(names, n.(name.Instance))
		return true
	})
	for _, n := range names {
		r, owned := s.owned.Resolve(n)
		if !owned || !failsOver(r.Release) {
			s.disarmed.Delete(n)
			continue
		}
		state, _ := s.cfg.Node().Supervisor.InstanceRollout(r.ID)
		if disarmed := s.isDisarmed(n); disarmed != (s.whyBehind(r, state, !disarmed) != "") && !s.records.has(r.ID) {
			s.records.add(r.ID, n)
		}
	}
}

func (s *Service) isDisarmed(n name.Instance) bool {
	_, disarmed := s.disarmed.Load(n)
	return disarmed
}

// DisarmUnsent disarms failover for each instance that has acknowledged writes which the bucket lacks. A
// node that is shutting down calls it once its data will be copied no further, and then calls [Service.Flush].
func (s *Service) DisarmUnsent() {
	s.leaving.Store(true)
	for _, n := range s.cfg.Data.Dirty() {
		s.TimersChanged(n)
	}
}
