package ownership

import (
	"cmp"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/placement"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Group is a set of instances that are linked by their needs, and so must have
// one owner. Each instance comes before those that it needs.
type Group []catalog.Resolved

// Groups returns a node's instances in groups, in order of name.
func (s *Service) Groups(node name.ID) (groups []Group) {
	l := s.linksOn(node)
	for _, app := range s.cfg.Catalog.Apps() {
		instances := slices.DeleteFunc(s.cfg.Catalog.Instances(app), func(i *catalog.Instance) bool { return i.Node != node })
		slices.SortFunc(instances, func(a, b *catalog.Instance) int { return cmp.Compare(a.Name, b.Name) })
		for _, i := range instances {
			if group := l.take(i.Name); len(group) > 0 {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// GroupOf returns an instance's group.
func (s *Service) GroupOf(r catalog.Resolved) Group { return s.linksOn(r.Node).take(r.Name) }

// links records which of one node's instances need which.
type links struct {
	catalog           *catalog.Catalog
	needs, dependents map[name.Instance][]name.Instance
	taken             map[name.Instance]bool
}

func (s *Service) linksOn(node name.ID) links {
	l := links{s.cfg.Catalog, make(map[name.Instance][]name.Instance), make(map[name.Instance][]name.Instance), make(map[name.Instance]bool)}
	for _, app := range l.catalog.Apps() {
		if !slices.ContainsFunc(l.catalog.Releases(app), func(r *catalog.Release) bool { return len(r.Manifest.Needs) > 0 }) {
			continue
		}
		for _, i := range l.catalog.Instances(app) {
			r, ok := l.catalog.Resolve(i.Name)
			if !ok || r.Node != node {
				continue
			}
			for _, need := range r.Release.Manifest.Needs {
				if needed, ok := l.catalog.Resolve(need.For(r.Name)); ok && needed.Node == node {
					l.needs[r.Name], l.dependents[needed.Name] = append(l.needs[r.Name], needed.Name), append(l.dependents[needed.Name], r.Name)
				}
			}
		}
	}
	return l
}

// take returns an instance's group, or nothing if that group has been taken already.
func (l links) take(n name.Instance) (group Group) {
	for found := []name.Instance{n}; len(found) > 0; found = found[1:] {
		found = l.add(&group, found[0], found)
	}
	return group
}

// add puts an instance in a group, after every instance that needs it. It
// returns found with the instances that it needs appended.
func (l links) add(group *Group, n name.Instance, found []name.Instance) []name.Instance {
	if l.taken[n] {
		return found
	}
	l.taken[n] = true
	for _, dependent := range l.dependents[n] {
		found = l.add(group, dependent, found)
	}
	if r, ok := l.catalog.Resolve(n); ok {
		*group = append(*group, r)
	}
	return append(found, l.needs[n]...)
}

// Demands returns what the group requires of a node.
func (g Group) Demands() (all []placement.Demand) {
	for _, r := range g {
		all = append(all, DemandOf(r.Release))
	}
	return all
}

// DemandOf returns what an instance of a release requires of its node.
func DemandOf(r *catalog.Release) placement.Demand {
	m := r.Manifest
	d := placement.Demand{Labels: m.Placement.Labels}
	for capability, needed := range map[membership.Capability]bool{
		membership.Capability(r.Platform): r.Platform != "",
		membership.Containers:             m.HasContainerData(),
		membership.MemoryLimit:            !m.IsContainer() && m.Limits.Memory != "",
		membership.CPULimit:               !m.IsContainer() && m.Limits.CPU != 0,
		membership.PidsLimit:              !m.IsContainer() && m.Limits.PIDs != 0,
	} {
		if needed {
			d.Capabilities = append(d.Capabilities, string(capability))
		}
	}
	slices.Sort(d.Capabilities)
	return d
}

// Nodes returns the cluster's nodes as package placement needs them.
func (s *Service) Nodes() (all placement.Nodes) {
	for _, m := range s.cfg.Cluster.Members() {
		n := placement.Node{ID: m.ID, Name: m.Name, Labels: m.Labels, FreeMemory: m.Report.FreeMemory, Instances: s.cfg.Catalog.Owned(m.ID)}
		for _, capability := range m.Report.Capabilities {
			n.Capabilities = append(n.Capabilities, string(capability))
		}
		switch {
		case m.Draining:
			n.Closed = "is drained"
		case m.ID != s.cfg.Cluster.Self() && (!m.Live || !m.Reachable):
			n.Closed = "cannot be reached"
		}
		all = append(all, n)
	}
	return all
}
