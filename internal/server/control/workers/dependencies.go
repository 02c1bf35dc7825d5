package workers

import (
	"context"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// dependencyRequest asks for the instance that meets a need of one of a worker's instances.
type dependencyRequest struct {
	Dependent name.Instance `json:"dependent"`
	Release   name.Release  `json:"release"` // the release whose manifest has the need
	Needed    name.App      `json:"needed"`
}

// Dependency implements [needs.Maker]. On a worker, a dependency that does not exist is made by a signing node.
func (c *Controller) Dependency(ctx context.Context, dependent catalog.Resolved, need manifest.Need) (catalog.Resolved, error) {
	n := need.For(dependent.Name)
	if _, exists := c.cfg.Catalog.Resolve(n); !exists && !n.IsDefault() && c.cfg.Lookup.IsWorker() {
		asked := dependencyRequest{Dependent: dependent.Name, Release: dependent.Release.Number, Needed: need.App}
		if _, err := c.calls.dependency.CallSigningNode(ctx, asked); err != nil {
			return catalog.Resolved{}, err
		}
	}
	return c.cfg.Instances.Dependency(ctx, dependent, need)
}

// makeDependency takes the need from a signed manifest, because the worker gets the new instance's secrets.
func (c *Controller) makeDependency(ctx context.Context, asked dependencyRequest) (rpc.None, error) {
	dependent, offer, exists := c.cfg.Catalog.Offer(asked.Dependent)
	release := c.cfg.Catalog.Release(asked.Dependent.App(), asked.Release)
	isOfChannel := asked.Release == offer.Pointer.Release || slices.Contains(offer.Pointer.Earlier, asked.Release)
	if exists && dependent.Node == rpc.WorkerOf(ctx) && release != nil && isOfChannel && !c.cfg.Lookup.IsWorker() {
		for _, need := range release.Manifest.Used() {
			if need.App == asked.Needed {
				_, err := c.cfg.Instances.Dependency(ctx, dependent, need)
				return rpc.None{}, err
			}
		}
	}
	return rpc.None{}, fault.Forbidden.Errorf("%s is not the worker's, or no release of its channel needs %s", asked.Dependent, asked.Needed)
}
