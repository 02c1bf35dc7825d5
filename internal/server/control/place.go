package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/placement"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// placer chooses nodes for the instances that one catalog transaction makes.
type placer struct {
	*Control
	nodes     placement.Nodes // nil until it is needed
	byRelease map[*catalog.Release]requirements
}

// requirements is what every instance of one release requires of its node.
type requirements struct {
	demands []placement.Demand // those of the release, and of the apps that it needs
	needed  bool               // another app needs this one
}

func (c *Control) newPlacer() *placer { return &placer{Control: c} }

// place chooses a node for an instance, unless the instance has one or there is no cluster.
// With here, the instance must go to this node, because its data is here.
func (p *placer) place(i *catalog.Instance, release *catalog.Release, here bool) (err error) {
	if p.cfg.Cluster == nil || i.Node != 0 {
		return nil
	}
	if p.nodes == nil {
		p.nodes, p.byRelease = p.cfg.Ownership.Nodes(), make(map[*catalog.Release]requirements)
	}
	w, own := p.requirementsOf(release), p.nodes.Find(p.self())
	switch partner := p.partnerOf(i, release.Manifest, w); {
	case partner != nil:
		i.Node, err = partner.Node, p.refusal(partner.Node, w.demands)
		if here && partner.Node != p.self() {
			err = errors.New("its data is being sent to another: run this on that node")
		}
		if err != nil {
			err = fmt.Errorf("it must be with %s on %s, and %w", partner.Name, p.nameOf(partner.Node), err)
		}
	case here:
		i.Node, err = p.self(), p.refusal(p.self(), w.demands)
		if err != nil {
			err = fmt.Errorf("it must begin on the node that has its data, and %w", err)
		}
	case staysLocal(i, release.Manifest) && own != nil && own.Refusal(w.demands...) == nil:
		i.Node = p.self()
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
func (p *placer) refusal(id name.ID, demands []placement.Demand) error {
	node := p.nodes.Find(id)
	if node == nil {
		return membership.ErrRemoved
	}
	return node.Unfit(demands...)
}

func (p *placer) requirementsOf(release *catalog.Release) requirements {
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
func (p *placer) partnerOf(i *catalog.Instance, m *manifest.Manifest, w requirements) *catalog.Instance {
	if near := p.dependencies(i.Name, m, make(map[name.App]bool)); len(near) > 0 {
		return near[0]
	}
	if !w.needed {
		return nil
	}
	dependent, _ := p.cfg.Catalog.Resolve(p.dependentOf(i.Name))
	return dependent.Instance
}

// dependencies returns the existing instances that n would need, either
// directly or through dependencies that have yet to be made.
func (c *Control) dependencies(n name.Instance, m *manifest.Manifest, seen map[name.App]bool) (all []*catalog.Instance) {
	for _, need := range m.Needs {
		if r, exists := c.cfg.Catalog.Resolve(need.For(n)); exists {
			all = append(all, r.Instance)
		} else if model, ok := c.cfg.Catalog.Resolve(need.App.Default()); ok && !seen[need.App] {
			seen[need.App] = true
			all = append(all, c.dependencies(need.For(n), model.Release.Manifest, seen)...)
		}
	}
	return all
}

func (c *Control) checkNeedsAreNear(i *catalog.Instance, m *manifest.Manifest) error {
	for _, needed := range c.dependencies(i.Name, m, make(map[name.App]bool)) {
		if needed.Node != i.Node {
			return c.errApart(i, needed)
		}
	}
	return nil
}

func (c *Control) errApart(dependent, needed *catalog.Instance) error {
	return fault.Conflict.Errorf("%s runs on %s and needs %s, which is on %s: bring them together, as with `torpor move %[3]s %[2]s`",
		dependent.Name, c.nameOf(dependent.Node), needed.Name, c.nameOf(needed.Node))
}

// checkPlaces refuses a release that any of the instances could not run on its present node.
func (c *Control) checkPlaces(release *catalog.Release, instances ...*catalog.Instance) error {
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

// preparation asks a node to have a release ready to run.
type preparation struct {
	App    name.App     `json:"app"`
	Number name.Release `json:"number"`
	Ports  bool         `json:"ports,omitzero"` // also check that the node can publish the release's TCP ports
}

// prepareOwners has every other node with a follower of the channel fetch a release. It
// comes before the promotion, so a failure leaves what serves untouched.
func (c *Control) prepareOwners(ctx context.Context, m promotion, release *catalog.Release) error {
	if c.cfg.Cluster == nil {
		return nil
	}
	followers, publishes := c.followers(m.app, m.channel), make(map[name.ID]bool)
	if err := c.checkPlaces(release, followers...); err != nil {
		return err
	}
	for _, i := range followers {
		publishes[i.Node] = publishes[i.Node] || i.Name.IsDefault()
	}
	delete(publishes, c.self())
	ask := func(node name.ID) []preparation {
		return []preparation{{App: m.app, Number: m.Release, Ports: publishes[node]}}
	}
	for _, reply := range c.calls.prepare.CallEach(ctx, slices.Collect(maps.Keys(publishes)), ask) {
		if reply.Err != nil && !errors.Is(reply.Err, rpc.ErrSilent) { // A silent node fetches the release once it is back.
			return fmt.Errorf("on node %s: %w", c.nameOf(reply.Node), reply.Err)
		}
	}
	return nil
}

func (c *Control) prepareHere(ctx context.Context, all []preparation) (none, error) {
	for _, wanted := range all {
		release := c.cfg.Catalog.Release(wanted.App, wanted.Number)
		if release == nil {
			return none{}, errNoRelease(wanted.App, wanted.Number)
		}
		err := c.ensureRelease(ctx, release)
		if err == nil && wanted.Ports && len(release.Manifest.TCP) > 0 {
			err = c.cfg.Ports.Check(release.Manifest)
		}
		if err != nil {
			return none{}, err
		}
	}
	return none{}, nil
}
