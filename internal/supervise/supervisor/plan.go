package supervisor

import (
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// planOf extracts from a release's manifest the settings that the lifecycle needs.
func planOf(r *catalog.Release) *lifecycle.Plan {
	m := r.Manifest
	p := &lifecycle.Plan{
		Idle: m.Sleep.Idle.Std(), NeverSleep: m.Sleep.Idle == manifest.Never,
		Settle: m.Deploy.Settle.Std(), Drain: m.Deploy.Drain.Std(), HoldTimeout: m.Deploy.HoldTimeout.Std(),
		Concurrency: m.Deploy.Concurrency, Holds: m.Holds(), Migrates: !m.Deploy.Migrate.IsZero(), LastHold: r.LastHold, LastDataHold: r.LastDataHold,
		HoldsForData: m.HoldsForData(), CountsRuns: m.Handshake != nil, Undoes: m.Undoes(),
		Port: m.FixedPort(), NoListener: m.Listen == manifest.ListenNone && !m.Listens() && !m.IsProject(), WorkersOnly: !m.HasMain(),
		IsService: m.IsService(), KeepsTime: m.KeepsTime(), WatchesWork: m.Sleep.Working == manifest.CountWork,
	}
	if m.Naps() {
		p.Nap = m.Sleep.Nap.Std()
	}
	if m.Hibernates() {
		p.Hibernate = m.Sleep.Hibernate.Std()
	}
	p.MustProve = m.AsksBeforeSleep()
	for _, w := range m.Workers {
		p.Workers = append(p.Workers, lifecycle.Worker{Name: w.Name, Always: w.Always})
	}
	return p
}

// hasData reports whether the instance, or a dependency that it does not share with other
// instances, has any files. A new release may migrate either as it starts. A project starts nothing.
func (s *Supervisor) hasData(r catalog.Resolved, has func(name.ID) bool) bool {
	if len(r.Release.Manifest.Needs) == 0 || r.Release.Manifest.IsProject() {
		return has(r.ID)
	}
	found := []catalog.Resolved{r}
	for n := 0; n < len(found); n++ {
		if has(found[n].ID) {
			return true
		}
		for _, need := range found[n].Release.Manifest.Needs {
			dependency, exists := s.cfg.Catalog.Resolve(need.For(found[n].Name))
			if exists && !need.Shared && !slices.ContainsFunc(found, func(other catalog.Resolved) bool { return other.ID == dependency.ID }) {
				found = append(found, dependency)
			}
		}
	}
	return false
}

// lookForData comes before anything that may begin a swap. Data directories are otherwise only
// polled, and a database that has just created its files would get a second server on them.
// It reads the disk, so the caller must not hold an instance's lock.
func (s *Supervisor) lookForData(n name.Instance) {
	if r, ok := s.cfg.Catalog.Resolve(n); ok {
		s.hasData(r, s.cfg.Data.FindData)
	}
}

// runsUnasked reports whether a release runs without any request: it never
// sleeps, or has a worker that always runs.
func runsUnasked(r *catalog.Release) bool {
	return r.Manifest.Sleep.Idle == manifest.Never || slices.ContainsFunc(r.Manifest.Workers, func(w manifest.Worker) bool { return w.Always })
}

// configFor returns the configuration that the catalog and the node's settings give
// an instance. It reports false if the instance has been removed.
func (a *app) configFor(n name.Instance, id name.ID) (r catalog.Resolved, c lifecycle.Config, ok bool) {
	s := a.sup
	for c.Plans[c.Offer.Version.Release] == nil { // Repeat if the offered release was replaced and pruned between the two reads.
		if r, c.Offer, ok = s.cfg.Catalog.Offer(n); !ok || r.ID != id {
			return r, c, false
		}
		_, c.Plans = a.current()
	}
	if !n.IsDefault() && s.cfg.Catalog.Settings(n) != nil {
		c.Plans = s.ownPlans(n, c.Plans)
	}
	project, isInProject := s.projectOf(r)
	s.mu.RLock()
	defer s.mu.RUnlock()
	c.Instance, c.ID = n, id
	c.Offer.Instance = id
	c.Eager = c.Offer.Pointer.EagerAt != 0 && r.Created <= c.Offer.Pointer.EagerAt
	c.AutosleepOff = !s.autosleep.Sleep
	c.AutowakeOff = !s.autosleep.Wake
	c.Hurried = s.hurried
	switch {
	case s.shuttingDown:
		c.StopFor = lifecycle.ByShutdown
	case r.Stopped, isInProject && project.Stopped:
		c.StopFor = lifecycle.ByStop
	}
	return r, c, true
}

// ownPlans returns the plans of an instance that has settings of its own, given those of its app.
func (s *Supervisor) ownPlans(n name.Instance, shared map[name.Release]*lifecycle.Plan) map[name.Release]*lifecycle.Plan {
	own := maps.Clone(shared)
	for number := range own {
		if release := s.cfg.Catalog.ReleaseFor(n, number); release != nil {
			own[number] = planOf(release)
		}
	}
	return own
}

// removedConfig returns the configuration of an instance that has left the catalog. last
// is the instance's previous configuration, or zero if it had none.
func (s *Supervisor) removedConfig(r catalog.Resolved, last lifecycle.Config) lifecycle.Config {
	if last.Plans == nil {
		last = lifecycle.Config{Instance: r.Name, ID: r.ID, Plans: map[name.Release]*lifecycle.Plan{r.Release.Number: planOf(r.Release)}}
		last.Offer.Version = r.Version()
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	last.StopFor, last.Hurried = lifecycle.ByRemoval, s.hurried
	return last
}
