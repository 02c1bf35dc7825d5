package supervisor

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// waiterPoll is how often a shutdown checks whether requests are still waiting.
const waiterPoll = 10 * time.Millisecond

// Enter admits a request if the instance is serving. Otherwise it returns nil,
// and the caller calls [Supervisor.Wait].
func (s *Supervisor) Enter(n name.Instance, visit bool) *gate.Pass[*proxy.Upstream] {
	r, ok := s.cfg.Catalog.Resolve(n)
	if !ok {
		return nil
	}
	i := s.lookup(r.ID)
	if i == nil {
		return nil
	}
	pass := i.gate.Enter(visit)
	if pass != nil && visit && !s.isProjectUp(r) {
		pass.Leave()
		return nil
	}
	return pass
}

// Wait admits a visitor's request, after waking the instance if it is asleep. See [gate.Gate.Wait].
func (s *Supervisor) Wait(ctx context.Context, n name.Instance, what gate.Visitor, timeout time.Duration) (*gate.Pass[*proxy.Upstream], error) {
	return s.Admit(ctx, n, gate.Want{Visit: true, Timeout: timeout, Cause: string(lifecycle.ByRequest), Detail: what.Request, Agent: what.Agent})
}

// Admit is the general form of [Supervisor.Wait], for callers that are not visitors.
//
// It makes the instance live and queues the caller at the instance's gate. The gate then calls
// [instance.look], the lifecycle sees that a request is waiting, and that starts the wake.
func (s *Supervisor) Admit(ctx context.Context, n name.Instance, want gate.Want) (*gate.Pass[*proxy.Upstream], error) {
	r, ok := s.cfg.Catalog.Resolve(n)
	if !ok {
		return nil, &gate.Refusal{Reason: gate.Stopped} // The instance was removed just now.
	}
	i := s.pin(r)
	defer i.unpin()
	return i.admit(ctx, r, want)
}

// admit is wait for a caller that may use the other services of the instance's project too, and so waits for those first.
func (i *instance) admit(ctx context.Context, r catalog.Resolved, want gate.Want) (*gate.Pass[*proxy.Upstream], error) {
	if !r.Release.Manifest.IsService() {
		return i.wait(ctx, want)
	}
	if _, exists := i.sup.projectOf(r); !exists { // A tenant's first launch makes its project.
		pass, err := i.wait(ctx, want)
		if err != nil {
			return nil, err
		}
		pass.Leave()
	}
	if err := i.sup.awaitProject(ctx, r, want); err != nil {
		return nil, err
	}
	return i.wait(ctx, want)
}

// wait queues the caller at the instance's gate. The caller counts towards its
// app's share of the node's wait queue.
func (i *instance) wait(ctx context.Context, want gate.Want) (*gate.Pass[*proxy.Upstream], error) {
	want.App = i.name.App()
	return i.gate.Wait(ctx, want)
}

// Unhealthy returns the refusal that a visitor to a sleeping instance can
// expect, or nil if a wake should succeed. It does not try a wake.
func (s *Supervisor) Unhealthy(n name.Instance) *gate.Refusal {
	r, ok := s.cfg.Catalog.Resolve(n)
	if !ok {
		return &gate.Refusal{Reason: gate.Stopped}
	}
	state := s.Observe(r).State
	switch f := state.Facts.Failure; {
	case state.Config.StopFor != "" && !state.Config.StopFor.IsTemporaryStop():
		return &gate.Refusal{Reason: gate.Stopped}
	case state.IsDown():
		return &gate.Refusal{Reason: gate.Down}
	case f != nil && !f.WasReady && f.Version == state.Target:
		return &gate.Refusal{Reason: lifecycle.RefusalFor(*f)}
	}
	return nil
}

// AwaitWaiters returns once no request waits at any gate, or ctx ends.
func (s *Supervisor) AwaitWaiters(ctx context.Context) {
	for s.cfg.WaitQueue.Len() > 0 && ctx.Err() == nil {
		time.Sleep(waiterPoll)
	}
}
