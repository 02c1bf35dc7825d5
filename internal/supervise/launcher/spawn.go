package launcher

import (
	"context"
	"crypto/ed25519"
	"errors"
	"slices"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/runtime/pager"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/handshake"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// prepareAndSpawn gets everything that the launch needs, in order: the release's files, the node's
// lease, the data and the dependencies. It then has the role spawn the launch.
func (p *launch) prepareAndSpawn(r role) (runner.Launch, error) {
	if err := p.cfg.ReleaseCache.Fetch(p.wanted, p.Resolved.Release); err != nil {
		return nil, supervisor.InfraError{Err: err}
	}
	if p.cfg.Fence != nil {
		if err := p.cfg.Fence.AwaitLease(p.wanted, p.Resolved); err != nil {
			return nil, err
		}
	}
	if err := p.useData(); err != nil {
		return nil, err
	}
	if err := p.joinProject(); err != nil {
		return nil, err
	}
	var spec runner.Spec
	err := p.cfg.Reserve.Retry(func() (err error) {
		spec, err = p.serverSpec(p.wanted)
		return err
	})
	if err != nil {
		return nil, err
	}
	spec.Label = p.Label
	spec.Permit = p.Permit
	spec.Limits = p.manifest().Limits
	p.limits = new(spec.Limits)
	spec.MayHibernate = p.mayHibernate()
	p.dir = spec.Dir
	if err := p.acquireNeeds(&spec); err != nil {
		return nil, err
	}
	return r.spawn(spec)
}

// mayHibernate reports whether the launch is worth a memory account, which slows its start on some machines.
func (p *launch) mayHibernate() bool {
	m := p.manifest()
	naps := p.isServer() || p.Label.Role == lifecycle.RoleWorker
	return naps && (m.Hibernates() || m.MayHibernate() && pager.Check() == nil)
}

// useData makes the instance's data ready, and takes the snapshot that a first run calls for.
func (p *launch) useData() (err error) {
	snapshotFor := p.SnapshotFor
	if !p.manifest().Deploy.Snapshot {
		snapshotFor = 0
	}
	p.unuseData, err = p.cfg.Data.Use(p.wanted, p.Resolved, snapshotFor)
	p.setBarrier()
	if errors.Is(err, datadir.ErrRestore) {
		return supervisor.InfraError{Err: err}
	}
	return err
}

// serverSpec returns the spec of the instance's server, without a label. The handshake's variables
// replace any of the same name that the manifest or the secrets set, but its defaults do not.
func (p *launch) serverSpec(ctx context.Context) (runner.Spec, error) {
	spec, err := p.cfg.Workspace.Server(ctx, p.Resolved, p.lenders...)
	if h := p.manifest().Handshake; h != nil && err == nil {
		key := p.cfg.Keys.Handshake().Public().(ed25519.PublicKey)
		var env []string
		for variable, value := range handshake.Env(h, string(p.Resolved.Name), key) {
			env = append(env, variable+"="+value)
		}
		defaults := handshake.DefaultEnv(h, p.cfg.Site.Hosts(p.Resolved.Instance, p.manifest()), spec.Env)
		spec.Env = runner.MergeEnv(runner.MergeEnv(defaults, spec.Env), env)
		slices.Sort(spec.Env)
	}
	return spec, err
}

// awaitRecorded makes a launch that may migrate the data wait until the journal has recorded its first run.
func (p *launch) awaitRecorded() error {
	if p.Recorded == nil {
		return nil
	}
	p.Report(lifecycle.Prepared{ID: p.Label.ID})
	select {
	case <-p.Recorded:
		return nil
	case <-p.wanted.Done():
		return context.Cause(p.wanted)
	}
}

// start has the runner start the launch. If the disk is full, it first frees some of the node's reserve,
// because the app needs room for its output.
func (p *launch) start(spec runner.Spec) (running runner.Launch, err error) {
	p.cfg.Reserve.FreeIfFull()
	_ = p.cfg.Reserve.Retry(func() error {
		if running, err = p.cfg.Runner.Start(p.notStopped, spec); errors.Is(err, syscall.ENOSPC) {
			return err
		}
		return nil // Any other failure would only happen again.
	})
	return running, err
}
