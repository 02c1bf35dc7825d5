package launcher

import (
	"context"
	"errors"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/supervise/needs"
)

// acquireNeeds waits until the launch's dependencies are ready, and adds their
// addresses to spec. The app's own variables take precedence.
func (p *launch) acquireNeeds(spec *runner.Spec) (err error) {
	m := p.manifest()
	// A database's execs and jobs are its clients, such as `torpor db shell` or a nightly dump.
	isOwnClient := m.Database.Engine != "" && (p.Label.Role == lifecycle.RoleExec || p.Label.Role == lifecycle.RoleJob)
	if len(m.Needs) == 0 && !isOwnClient {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(p.wanted, m.Ready.Timeout.Std(), errors.New("the dependency was not ready within ready.timeout"))
	defer cancel()
	if p.lease, err = p.cfg.Needs.Acquire(ctx, p.Resolved); err != nil {
		return err
	}
	if isOwnClient {
		if err := p.cfg.Needs.ConnectToOwn(ctx, p.Resolved, p.lease); err != nil {
			return err
		}
	}
	spec.Label.Links = p.lease.Links
	spec.Env = runner.MergeEnv(p.lease.Env, spec.Env)
	if spec.Container != nil {
		spec.Container.Peers = p.lease.Peers
	}
	return nil
}

// reopenNeeds restores an adopted launch's connections to its dependencies. It also adds
// the port guard, in case an older node started the launch without one.
func (p *launch) reopenNeeds(running runner.Launch) (*needs.Lease, error) {
	if protector, ok := running.(runner.Protector); ok {
		if err := protector.Protect(workspace.Reach(p.Resolved)); err != nil {
			p.cfg.Log.Warn("a launch's ports are not guarded; restart it", "instance", p.Label.Instance, "error", err)
		}
	}
	return p.cfg.Needs.Reopen(running.Label().Links)
}

func (p *launch) dropNeeds() { p.lease.Close() }
