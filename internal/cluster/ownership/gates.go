package ownership

import (
	"context"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// Gates wraps a supervisor's gates for a cluster. An instance cannot be served while it is moving,
// or while it is fenced and its node has no lease. A request for it waits briefly, and then gets
// [proxy.ErrUnreachable], which makes the edge look up the owner again.
type Gates struct {
	*supervisor.Supervisor
	Service *Service
}

// isElsewhere reports whether an instance exists, but cannot be served by this node now.
func (s *Service) isElsewhere(n name.Instance) bool {
	leased := s.cfg.Cluster.Leased()
	r, ok := s.cfg.Catalog.Resolve(n)
	return ok && (!s.Owns(r.Instance) || !leased && failsOver(r.Release))
}

var errNoEtcd = &gate.Refusal{Reason: gate.NoEtcd}

// lacksLease reports whether an instance of this node is kept from serving for want of the node's lease.
func (s *Service) lacksLease(n name.Instance) bool {
	r, ok := s.owned.Resolve(n)
	return ok && s.WhyPaused(r) != ""
}

// Enter implements [edge.Gates].
func (g Gates) Enter(n name.Instance, visit bool) *gate.Pass[*proxy.Upstream] {
	if g.Service.isElsewhere(n) {
		return nil
	}
	return g.Supervisor.Enter(n, visit)
}

// Wait implements [edge.Gates].
func (g Gates) Wait(ctx context.Context, n name.Instance, what gate.Visitor, timeout time.Duration) (*gate.Pass[*proxy.Upstream], error) {
	s := g.Service
	notified := s.changes.Next()
	switch before, _ := s.cfg.Catalog.Resolve(n); {
	case g.HandedOver():
		return nil, &gate.Refusal{Reason: gate.HandedOver}
	case !s.isElsewhere(n):
		pass, err := g.Supervisor.Wait(ctx, n, what, timeout)
		if now, ok := s.cfg.Catalog.Resolve(n); err == nil || ctx.Err() != nil || !ok || s.Owns(now.Instance) && before.Instance != nil && now.Epoch == before.Epoch {
			return pass, err
		}
	case before.Node == s.cfg.Cluster.Self():
		select {
		case <-notified:
		case <-time.After(min(timeout, leasePoll)):
		case <-ctx.Done():
			if !s.lacksLease(n) {
				return nil, context.Cause(ctx)
			}
			return nil, errNoEtcd // A browser is told this in place of the waking page.
		}
	}
	if s.lacksLease(n) {
		return nil, fmt.Errorf("%w: %w", proxy.ErrUnreachable, errNoEtcd)
	}
	return nil, proxy.ErrUnreachable
}

// Unhealthy implements [edge.Gates].
func (g Gates) Unhealthy(n name.Instance) *gate.Refusal {
	if g.Service.isElsewhere(n) {
		return nil
	}
	return g.Supervisor.Unhealthy(n)
}
