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

// placer gives the new instances of one change their nodes.
type placer struct {
	*Control
	nodes placement.Nodes // nil until it is needed
	wants map[*catalog.Release]wants
}

// wants is what all instances of a release ask of their nodes.
type wants struct {
	demands []placement.Demand // its own, and those of what it needs
	needed  bool               // by another app
}

func (c *Control) newPlacer() *placer { return &placer{Control: c} }

// place gives an instance a node, unless it has one or there is no cluster. With here, that must be this one.
func (p *placer) place(i *catalog.Instance, release *catalog.Release, here bool) (err error) {
	if p.cfg.Cluster == nil || i.Node != 0 {
		return nil
	}
	if p.nodes == nil {
		p.nodes, p.wants = p.cfg.Ownership.Nodes(), make(map[*catalog.Release]wants)
	}
	w, own := p.wantsOf(release), p.nodes.Find(p.self())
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

// staysLocal reports whether an instance is best made on the node that is asked: it uses that
// machine's ports or directories, or is private, and so likely one of several that an app will need.
func staysLocal(i *catalog.Instance, m *manifest.Manifest) bool {
	return i.Name.IsDefault() && (!m.Public || len(m.TCP) > 0) || slices.ContainsFunc(m.Mounts, manifest.Mount.IsOutside)
}

// refusal ignores that a node takes no new instances, where there is no choice.
func (p *placer) refusal(id name.ID, demands []placement.Demand) error {
	node := p.nodes.Find(id)
	if node == nil {
		return membership.ErrRemoved
	}
	return node.Unfit(demands...)
}

func (p *placer) wantsOf(release *catalog.Release) wants {
	w, known := p.wants[release]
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
	p.wants[release] = w
	return w
}

// partnerOf returns an instance that i needs or is needed by, or nil.
func (p *placer) partnerOf(i *catalog.Instance, m *manifest.Manifest, w wants) *catalog.Instance {
	if near := p.dependencies(i.Name, m, make(map[name.App]bool)); len(near) > 0 {
		return near[0]
	}
	if !w.needed {
		return nil
	}
	dependent, _ := p.cfg.Catalog.Resolve(p.neederOf(i.Name))
	return dependent.Instance
}

// dependencies returns the instances that one would need, directly or through those that are yet to be made.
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

// checkPlaces refuses a release that instances could not run on the nodes that they have.
func (c *Control) checkPlaces(release *catalog.Release, instances ...*catalog.Instance) error {
	if c.cfg.Cluster == nil {
		return nil
	}
	nodes, demand := c.cfg.Ownership.Nodes(), ownership.DemandOf(release)
	demand.Labels = nil // They say where an instance is put, and not where it may stay.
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

// preparation asks a node to have a release ready.
type preparation struct {
	App    name.App     `json:"app"`
	Number name.Release `json:"number"`
	Ports  bool         `json:"ports,omitzero"` // it is to publish its ports too
}

// prepareOwners has the other nodes of a channel's followers fetch a release, before anything that serves is touched.
func (c *Control) prepareOwners(ctx context.Context, m move, release *catalog.Release) error {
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
		if reply.Err != nil && !errors.Is(reply.Err, rpc.ErrSilent) { // That one fetches it once it can.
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
