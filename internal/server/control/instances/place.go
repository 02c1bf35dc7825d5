package instances

import (
	"errors"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/placement"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Placer chooses nodes for the instances that one catalog transaction makes.
type Placer struct {
	*Controller
	nodes     placement.Nodes // nil until it is needed
	byRelease map[*catalog.Release]requirements
}

// requirements is what every instance of one release requires of its node.
type requirements struct {
	demands []placement.Demand // those of the release, and of the apps that it needs
	needed  bool               // another app needs this one
}

// NewPlacer returns a placer for one change to the catalog.
func (c *Controller) NewPlacer() *Placer { return &Placer{Controller: c} }

// Place chooses a node for an instance, unless the instance has one or there is no cluster.
// With here, the instance must go to this node, because its data is here.
func (p *Placer) Place(i *catalog.Instance, release *catalog.Release, here bool) (err error) {
	if p.cfg.Cluster == nil || i.Node != 0 {
		return nil
	}
	if p.nodes == nil {
		p.nodes, p.byRelease = p.cfg.Ownership.Nodes(), make(map[*catalog.Release]requirements)
	}
	w, own := p.requirementsOf(release), p.nodes.Find(p.cfg.Lookup.Self())
	switch partner := p.partnerOf(i, release.Manifest, w); {
	case partner != nil:
		i.Node, err = partner.Node, p.refusal(partner.Node, w.demands)
		if here && partner.Node != p.cfg.Lookup.Self() {
			err = errors.New("its data is being sent to another: run this on that node")
		}
		if err != nil {
			err = fmt.Errorf("it must be with %s on %s, and %w", partner.Name, p.cfg.Lookup.NameOf(partner.Node), err)
		}
	case here:
		i.Node, err = p.cfg.Lookup.Self(), p.refusal(p.cfg.Lookup.Self(), w.demands)
		if err != nil {
			err = fmt.Errorf("it must begin on the node that has its data, and %w", err)
		}
	case staysLocal(i, release.Manifest) && own != nil && own.Refusal(w.demands...) == nil:
		i.Node = p.cfg.Lookup.Self()
	default:
		i.Node, err = p.nodes.Place(w.demands...)
	}
	if err != nil {
		return fault.Conflict.Errorf("%s was not made: %w", i.Name, err)
	}
	return p.checkNeedsAreNear(i, release.Manifest)
}

// staysLocal reports whether an instance is best made on the node that the user asked. That is
// so if it uses the machine's ports or directories. It is also so for a private app, which is
// probably one of several that another app will need on the same node.
func staysLocal(i *catalog.Instance, m *manifest.Manifest) bool {
	return i.Name.IsDefault() && (!m.Public || len(m.TCP) > 0) || slices.ContainsFunc(m.Mounts, manifest.Mount.IsOutside)
}

// refusal returns why a node cannot run an instance that has no choice of node.
// It ignores whether the node is draining.
func (p *Placer) refusal(id name.ID, demands []placement.Demand) error {
	node := p.nodes.Find(id)
	if node == nil {
		return membership.ErrRemoved
	}
	return node.Unfit(demands...)
}

func (p *Placer) requirementsOf(release *catalog.Release) requirements {
	w, known := p.byRelease[release]
	if known {
		return w
	}
	seen := map[name.App]bool{release.App: true}
	for next := []*catalog.Release{release}; len(next) > 0; next = next[1:] {
		w.demands = append(w.demands, ownership.DemandOf(next[0]))
		for _, need := range next[0].Manifest.Needs {
			if model, ok := p.cfg.Catalog.Resolve(need.App.Default()); ok && !seen[need.App] {
				seen[need.App], next = true, append(next, model.Release)
			}
		}
	}
	w.needed = p.checkUnneeded(release.App) != nil
	p.byRelease[release] = w
	return w
}

// partnerOf returns an instance that must share a node with i, because one
// needs the other. It returns nil if there is none.
func (p *Placer) partnerOf(i *catalog.Instance, m *manifest.Manifest, w requirements) *catalog.Instance {
	if near := p.dependencies(i.Name, m, make(map[name.App]bool)); len(near) > 0 {
		return near[0]
	}
	if !w.needed {
		return nil
	}
	dependent, _ := p.cfg.Catalog.Resolve(p.cfg.Lookup.DependentOf(i.Name))
	return dependent.Instance
}

// dependencies returns the existing instances that n would need, either
// directly or through dependencies that have yet to be made.
func (c *Controller) dependencies(n name.Instance, m *manifest.Manifest, seen map[name.App]bool) (all []*catalog.Instance) {
	for _, need := range m.Used() {
		if r, exists := c.cfg.Catalog.Resolve(need.For(n)); exists {
			all = append(all, r.Instance)
		} else if model, ok := c.cfg.Catalog.Resolve(need.App.Default()); ok && !seen[need.App] {
			seen[need.App] = true
			all = append(all, c.dependencies(need.For(n), model.Release.Manifest, seen)...)
		}
	}
	return all
}

func (c *Controller) checkNeedsAreNear(i *catalog.Instance, m *manifest.Manifest) error {
	for _, needed := range c.dependencies(i.Name, m, make(map[name.App]bool)) {
		if needed.Node != i.Node {
			return c.errApart(i, needed)
		}
	}
	return nil
}

func (c *Controller) errApart(dependent, needed *catalog.Instance) error {
	return fault.Conflict.Errorf("%s runs on %s and needs %s, which is on %s: bring them together, as with `torpor move %[3]s %[2]s`",
		dependent.Name, c.cfg.Lookup.NameOf(dependent.Node), needed.Name, c.cfg.Lookup.NameOf(needed.Node))
}

// CheckPlaces refuses a release that any of the instances could not run on its present node.
func (c *Controller) CheckPlaces(release *catalog.Release, instances ...*catalog.Instance) error {
	if c.cfg.Cluster == nil {
		return nil
	}
	nodes, demand := c.cfg.Ownership.Nodes(), ownership.DemandOf(release)
	demand.Labels = nil // Labels decide where an instance is first placed, and not where it may stay.
	for _, i := range instances {
		if node := nodes.Find(i.Node); node != nil && node.Capabilities != nil {
			if err := node.Unfit(demand); err != nil {
				return fault.Conflict.Errorf("%s cannot run %s, so nothing was changed: %w; `torpor move` takes it elsewhere", i.Name, release.Number, err)
			}
		}
		if err := c.checkNeedsAreNear(i, release.Manifest); err != nil {
			return err
		}
	}
	return nil
}
