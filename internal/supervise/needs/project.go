package needs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const maxLenderWait = 30 * time.Second

// holdServices has a project's lease keep every service awake. It waits for none of them, so that a service
// which fails does not take the others with it. A service that is deployed later is added by [Broker.Join].
func (b *Broker) holdServices(ctx context.Context, project catalog.Resolved, lease *Lease) error {
	holder, maker, err := b.cfg.AwaitNode(ctx)
	if err != nil {
		return err
	}
	if err := b.gatherServices(ctx, maker, project); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.projects[lease] = project.ID
	lease.add(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.projects, lease)
	}, nil, nil)
	for _, service := range b.cfg.Catalog.Services(project) {
		lease.claimService(holder, service, project.Name)
	}
	return nil
}

// claimService claims a service for a project's lease, unless the lease has it already. The caller holds Broker.mu.
func (l *Lease) claimService(holder DependencyHolder, service catalog.Resolved, project name.Instance) {
	if !slices.Contains(l.services, service.ID) {
		l.services = append(l.services, service.ID)
		l.claim(holder, service, project, false)
	}
}

// Join wakes the project of a service that is about to run, and has the project keep
// the service awake. For any other instance it does nothing.
func (b *Broker) Join(ctx context.Context, r catalog.Resolved) error {
	m := r.Release.Manifest
	if !m.IsService() {
		return nil
	}
	holder, maker, err := b.cfg.AwaitNode(ctx)
	if err != nil {
		return err
	}
	if _, err := maker.Dependency(ctx, r, manifest.Need{App: m.Project}); err != nil {
		return fmt.Errorf("its project %s: %w", m.ProjectOf(r.Name), err)
	}
	project, isListed := b.cfg.Catalog.ProjectOf(r)
	if !isListed {
		return fault.Conflict.Errorf("the project %s does not list it: put it there, or remove it with `torpor app rm %s`", m.Project, m.Name)
	}
	if err := b.gatherServices(ctx, maker, project); err != nil {
		return err
	}
	b.mu.Lock()
	for lease, id := range b.projects {
		if id == project.ID {
			lease.claimService(holder, r, project.Name)
		}
	}
	b.mu.Unlock()
	holder.WakeProject(project)
	b.awaitLenders(ctx, r, project)
	return nil
}

// awaitLenders gives the services whose data a service mounts a moment to appear. A project's services
// are promoted one after another, and may each mount the other's data.
func (b *Broker) awaitLenders(ctx context.Context, r, project catalog.Resolved) {
	ctx, cancel := context.WithTimeout(ctx, maxLenderWait)
	defer cancel()
	isComing := func(lender manifest.Need) bool {
		_, exists := b.cfg.Catalog.Resolve(lender.For(r.Name))
		return !exists && project.Release.Manifest.HasService(lender.App)
	}
	for slices.ContainsFunc(r.Release.Manifest.Lenders(), isComing) {
		if wait.For(ctx, startedPoll) != nil {
			return
		}
	}
}

// gatherServices returns once a project's services are all on this node. In a move they arrive one by
// one, and none can arrive while it is claimed. It also makes the services of a tenant's project, as other
// dependencies are made. Those of the default instance, and of a preview with releases of its own, come only from deploys.
func (b *Broker) gatherServices(ctx context.Context, maker Maker, project catalog.Resolved) error {
	needs := project.Release.Manifest.Needs
	if project.Name.IsDefault() || project.OwnsChannel() {
		needs = nil
		for _, service := range b.cfg.Catalog.Services(project) {
			needs = append(needs, manifest.Need{App: service.Name.App()})
		}
	}
	for _, need := range needs {
		if _, err := maker.Dependency(ctx, project, need); err != nil {
			return fmt.Errorf("it needs %s: %w", need.For(project.Name), err)
		}
	}
	return nil
}

// Lenders returns the instances in whose data directories a service has mounts. Each must be in the service's project.
func (b *Broker) Lenders(r catalog.Resolved) (lenders []catalog.Resolved, _ error) {
	for _, need := range r.Release.Manifest.Lenders() {
		lender, exists := b.cfg.Catalog.Resolve(need.For(r.Name))
		if !exists || b.ProjectID(lender) == 0 || b.ProjectID(lender) != b.ProjectID(r) {
			return nil, fault.Conflict.Errorf("it mounts data of %s, which is not in its project", need.App)
		}
		lenders = append(lenders, lender)
	}
	return lenders, nil
}

// ProjectID returns the ID of the project that an instance is, or is a service of. It returns zero if there is none.
func (b *Broker) ProjectID(r catalog.Resolved) name.ID {
	if project, exists := b.cfg.Catalog.ProjectOf(r); exists {
		return project.ID
	}
	return 0
}

// Leave comes before a service stops. See [supervisor.Supervisor.AwaitSiblings].
func (b *Broker) Leave(ctx context.Context, r catalog.Resolved) {
	if holder, _, err := b.cfg.AwaitNode(ctx); err == nil {
		holder.AwaitSiblings(ctx, r)
	}
}

// Services returns a project's services, or those of the project that a service is in.
func (b *Broker) Services(r catalog.Resolved) []catalog.Resolved {
	project, exists := b.cfg.Catalog.ProjectOf(r)
	if !exists {
		return nil
	}
	return b.cfg.Catalog.Services(project)
}
