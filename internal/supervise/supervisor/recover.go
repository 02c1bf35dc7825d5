package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"unique"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// collectBatch is how many unwanted launches are stopped at once.
const collectBatch = 16

// Start returns a supervisor that has taken over from the previous node process. It has adopted the launches
// that still run, resumed unfinished work, and collected the other launches. If Start fails, it has started
// nothing.
func Start(ctx context.Context, cfg Config) (*Supervisor, error) {
	s := newSupervisor(cfg)
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	found, err := cfg.Launcher.Recover(ctx)
	if err != nil {
		return nil, err
	}
	adoptable, err := s.sortOut(ctx, found)
	if err != nil {
		return nil, err
	}

	var unfinished []catalog.Resolved
	for _, app := range cfg.Catalog.Apps() {
		for _, i := range cfg.Catalog.Instances(app) {
			if _, facts := s.find(i.ID); facts.Unfinished() || adoptable[i.ID] != nil || s.handoff(i.ID) != nil {
				r, _ := cfg.Catalog.Resolve(i.Name)
				unfinished = append(unfinished, r)
			}
		}
	}
	// Instances in a first run are recovered first, because their outcomes and
	// their rollout slots constrain the other instances.
	rank := func(r catalog.Resolved) int {
		if _, facts := s.find(r.ID); facts.FirstRun != nil {
			return 0
		}
		return 1
	}
	slices.SortFunc(unfinished, func(a, b catalog.Resolved) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name)) })
	s.takeOver(unfinished, adoptable)
	return s, nil
}

func (s *Supervisor) load(ctx context.Context) (err error) {
	if s.autosleep, err = s.cfg.Journal.Autosleep(ctx); err != nil {
		return err
	}
	facts, err := s.cfg.Journal.Facts(ctx)
	if err != nil {
		return err
	}
	for id, f := range facts {
		s.resting[id] = unique.Make(f)
	}
	rolloutStates, err := s.cfg.Journal.AppRollouts(ctx)
	for _, n := range slices.Sorted(maps.Keys(rolloutStates)) {
		a := s.app(n)
		a.rollout, a.journaled = rolloutStates[n], rolloutStates[n].Seq
		a.current() // The app may have been removed since the journal recorded it.
	}
	return err
}

func (s *Supervisor) takeOver(unfinished []catalog.Resolved, adoptable map[name.ID][]Found) {
	// Every follow-up takes this lock first, so none can make an instance live
	// before the instance has been recovered.
	s.declaring.Lock()
	// Claim the slots of all unfinished first runs, so that an instance recovered earlier cannot take one.
	for _, r := range unfinished {
		_, facts := s.find(r.ID)
		s.app(r.Name.App()).claim(r.ID, lifecycle.State{Facts: facts}.Claim())
	}
	needed := s.neededBy(adoptable)
	for _, r := range unfinished {
		s.pinWith(r, func(i *instance) { i.recover(adoptable[r.ID], needed[r.Name]) }).unpin()
	}
	s.declaring.Unlock()
	for _, n := range s.cfg.Catalog.Apps() {
		s.app(n).declare()
		s.app(n).refresh()
	}
}

// neededBy returns the instances that the launches depend on.
func (s *Supervisor) neededBy(launches map[name.ID][]Found) map[name.Instance]bool {
	needed := make(map[name.Instance]bool)
	for _, ofInstance := range launches {
		for _, l := range ofInstance {
			label := l.Label()
			release := s.cfg.Catalog.Release(label.Instance.App(), label.Version.Release)
			if release == nil {
				continue
			}
			for _, need := range release.Manifest.Needs {
				needed[need.For(label.Instance)] = true
			}
		}
	}
	return needed
}

// sortOut returns the launches to adopt, by instance and newest first. It collects the other launches.
func (s *Supervisor) sortOut(ctx context.Context, found []Found) (map[name.ID][]Found, error) {
	slices.SortStableFunc(found, func(a, b Found) int { return b.Label().StartedAt.Compare(a.Label().StartedAt) })
	adoptable := make(map[name.ID][]Found)
	var collecting errgroup.Group
	collecting.SetLimit(collectBatch)
	for _, l := range found {
		label := l.Label()
		r, known := s.cfg.Catalog.Resolve(label.Instance)
		known = known && r.ID == label.InstanceID
		if known && worthAdopting(l, adoptable[r.ID]) {
			adoptable[r.ID] = append(adoptable[r.ID], l)
			continue
		}
		collecting.Go(func() error {
			if err := l.Collect(ctx, known); err != nil {
				return fmt.Errorf("collect an earlier launch of %s: %w", label.Instance, err)
			}
			return nil
		})
	}
	return adoptable, collecting.Wait()
}

// worthAdopting reports whether l should be kept, given the newer launches of
// its instance that are being adopted.
func worthAdopting(l Found, newer []Found) bool {
	label := l.Label()
	hasSuccessor := slices.ContainsFunc(newer, func(n Found) bool { return n.Label().Role == label.Role && n.Label().Name == label.Name })
	switch label.Role {
	case lifecycle.RoleServer:
		return !l.Gone()
	case lifecycle.RoleWorker:
		return !l.Gone() && !hasSuccessor
	case lifecycle.RoleJob, lifecycle.RoleMigration: // Even a launch that has ended is adopted, so that its outcome is recorded.
		return !hasSuccessor
	case lifecycle.RoleExec, lifecycle.RoleBuild, lifecycle.RoleCheck, lifecycle.RoleStream:
		// The caller that waited for the launch is gone.
	}
	return false
}

// recover adopts an instance's launches, and gives the instance its first event. The caller holds i.mu.
func (i *instance) recover(found []Found, needed bool) {
	event := lifecycle.Recovered{Config: i.readConfig(), HandoffState: i.sup.handoff(i.id), Needed: needed}
	for _, f := range found {
		label := f.Label()
		adopted := &launchEntry{spec: i.specFor(label)}
		i.launches[label.ID] = adopted
		if f.IsHibernating() {
			event.Hibernating = append(event.Hibernating, label.ID)
		}
		if label.Role == lifecycle.RoleServer {
			adopted.server = f.AdoptServer(adopted.spec)
			adopted.Launch = adopted.server
			i.carry(label.ID, adopted.server.Upstream())
			event.Servers = append(event.Servers, lifecycle.Launch{ID: label.ID, Version: label.Version, Why: label.Why, StartedAt: label.StartedAt})
			continue
		}
		adopted.aux = f.AdoptAux(adopted.spec)
		adopted.Launch = adopted.aux
		event.AuxLaunches = append(event.AuxLaunches, lifecycle.AuxLaunch{
			ID: label.ID, Role: label.Role, Name: label.Name, Version: label.Version,
			Always: label.Always, FirstRunSeq: label.FirstRunSeq, StartedAt: label.StartedAt,
		})
		if label.Role == lifecycle.RoleJob {
			i.sup.adoptedJobs.Store(jobKey{instance: i.id, schedule: label.Name, occurrence: label.Occurrence}, adopted)
		}
	}
	if standIn, ok := i.standIn(event.Config); ok {
		event.Servers = append(event.Servers, standIn)
		i.start(i.specFor(runner.Label{ID: standIn.ID, Role: lifecycle.RoleServer, Version: standIn.Version}))
	}
	i.step(event)
}

// standIn returns the placeholder server of an app that has only workers and jobs, if the instance was awake. A
// placeholder has no process to find, so it is rebuilt from the facts. It is not rebuilt if a swap was
// replacing it, because the lifecycle would take it as proof that the new release never ran.
func (i *instance) standIn(config lifecycle.Config) (lifecycle.Launch, bool) {
	facts := i.state.Facts
	l := lifecycle.Launch{ID: facts.Launch, Version: facts.Serving}
	plan := config.Plans[l.Version.Release]
	replaced := facts.FirstRun != nil && facts.FirstRun.Launch != l.ID
	return l, l.ID != 0 && plan != nil && plan.WorkersOnly && !replaced
}
