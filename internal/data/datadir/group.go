package datadir

import (
	"context"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Group is an instance together with the dependencies that no other instance
// needs. A group's data is snapshotted and restored as a unit.
type Group struct {
	Own catalog.Resolved
	// Dependencies are in the order in which to stop them: a dependent comes before what it needs.
	Dependencies []catalog.Resolved
	// Uncovered describes, in a phrase each, what the instance can write to outside the group.
	Uncovered []string
}

// Members returns the instance, and then its dependencies.
func (g Group) Members() []catalog.Resolved {
	return append([]catalog.Resolved{g.Own}, g.Dependencies...)
}

// Groups works out which instances form a [Group], and locks them.
type Groups struct {
	catalog  catalog.Part
	lockData func(context.Context, catalog.Resolved) (Lock, error)
}

// GroupOf returns an instance's group. The needs and mounts of the releases in others count too.
func (gs *Groups) GroupOf(r catalog.Resolved, others ...name.Release) Group {
	manifests := []*manifest.Manifest{r.Release.Manifest}
	for _, number := range others {
		if release := gs.catalog.ReleaseFor(r.Name, number); release != nil {
			manifests = append(manifests, release.Manifest)
		}
	}
	g, seen := Group{Own: r}, map[name.Instance]bool{r.Name: true}
	var needed []catalog.Resolved // a dependent comes after what it needs
	var visit func(name.Instance, *manifest.Manifest)
	visit = func(n name.Instance, m *manifest.Manifest) {
		for _, mount := range m.Mounts {
			if mount.WritesOutside() {
				g.uncover("the mount " + mount.Source)
			}
			if mount.WritesToLender() && !r.Release.Manifest.IsProject() {
				g.uncover(fmt.Sprintf("%s, which is in the data of %s", mount.Source, mount.App))
			}
		}
		for _, need := range m.Needs {
			dependency, exists := gs.catalog.Resolve(need.For(n))
			if need.Shared {
				g.uncover(fmt.Sprintf("the shared dependency %s", need.For(n)))
			} else if exists && dependency.IsPreview() == r.IsPreview() && !seen[dependency.Name] { // A preview never uses another instance's data.
				seen[dependency.Name] = true
				visit(dependency.Name, dependency.Release.Manifest)
				needed = append(needed, dependency)
			}
		}
	}
	for _, m := range manifests {
		visit(r.Name, m)
	}
	for _, borrower := range gs.catalog.Borrowers(r) {
		if !seen[borrower.Name] && slices.ContainsFunc(borrower.Release.Manifest.Mounts, manifest.Mount.WritesToLender) {
			g.uncover(fmt.Sprintf("what %s writes to its data", borrower.Name))
		}
	}
	for _, dependency := range slices.Backward(needed) {
		if other := gs.otherDependent(dependency.Name, g); other != "" {
			g.uncover(fmt.Sprintf("the dependency %s, which %s needs too", dependency.Name, other))
		} else {
			g.Dependencies = append(g.Dependencies, dependency)
		}
	}
	return g
}

func (g *Group) uncover(what string) {
	if !slices.Contains(g.Uncovered, what) {
		g.Uncovered = append(g.Uncovered, what)
	}
}

// otherDependent returns an instance outside g that needs n, or "".
func (gs *Groups) otherDependent(n name.Instance, g Group) name.Instance {
	all := gs.catalog.Catalog
	for _, app := range all.Apps() {
		for channel := range all.Channels(app) {
			release := all.Installed(app, channel)
			if n.IsDefault() && release != nil &&
				slices.ContainsFunc(release.Manifest.Needs, func(need manifest.Need) bool { return need.Shared && need.App == n.App() }) {
				return app.Default()
			}
		}
		namesake, exists := all.Resolve(manifest.Need{App: app}.For(n))
		if !exists || slices.ContainsFunc(g.Members(), func(member catalog.Resolved) bool { return member.ID == namesake.ID }) {
			continue
		}
		if slices.ContainsFunc(namesake.Release.Manifest.Needs, func(need manifest.Need) bool { return need.For(namesake.Name) == n }) {
			return namesake.Name
		}
	}
	return ""
}

// Lock is an exclusive lock on an instance's data. While it is held, none of
// the instance's launches run, and requests wait.
type Lock interface {
	// DataVersion returns which releases have run on the data.
	DataVersion() rollout.DataVersion
	// Replace calls swap to put other data in place, and records next as that data's version.
	Replace(ctx context.Context, next rollout.DataVersion, swap func() error) error
	// Unlock lets the instance run again, and wakes it if it was awake.
	Unlock()
}

// Locks are the locks on several instances, in the order in which they were taken.
type Locks []Lock

// Unlock unlocks every instance, dependencies first.
func (l Locks) Unlock() {
	for _, each := range slices.Backward(l) {
		each.Unlock()
	}
}

// Lock stops and locks instances in the order given. After an error none of them is locked.
func (gs *Groups) Lock(ctx context.Context, instances []catalog.Resolved) (Locks, error) {
	var locks Locks
	for _, r := range instances {
		locked, err := gs.lockData(ctx, r)
		if err != nil {
			locks.Unlock()
			return nil, err
		}
		locks = append(locks, locked)
	}
	return locks, nil
}
