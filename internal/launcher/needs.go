package launcher

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/runner"
)

// acquireNeeds waits for the launch's dependencies, and tells spec the way to
// them. The app's own variables win.
func (p *launch) acquireNeeds(spec *runner.Spec) (err error) {
	m := p.manifest()
	if len(m.Needs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(p.wanted, m.Ready.Timeout.Std(), errors.New("that was not ready within ready.timeout"))
	defer cancel()
	if p.lease, err = p.cfg.Needs.Acquire(ctx, p.Resolved); err != nil {
		return err
	}
	spec.Label.Links, spec.Env = p.lease.Links, withDefaults(spec.Env, p.lease.Env)
	if spec.Container != nil {
		spec.Container.Peers = p.lease.Peers
	}
	return nil
}

func withDefaults(env, defaults []string) []string {
	for _, variable := range defaults {
		key, _, _ := strings.Cut(variable, "=")
		if !slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, key+"=") }) {
			env = append(env, variable)
		}
	}
	return env
}

func (p *launch) releaseNeeds() { p.lease.Release() }
