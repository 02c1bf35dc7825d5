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

// Start returns a supervisor that has taken over from the node before it: it
// has adopted running launches, resumed what was half done, and collected the
// rest. After an error it has started nothing.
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
	// Open attempts come first: their outcomes and their turns bind the others.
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
	books, err := s.cfg.Journal.AppRollouts(ctx)
	for _, n := range slices.Sorted(maps.Keys(books)) {
		a := s.app(n)
		a.book, a.journaled = books[n], books[n].Seq
		a.view() // Its app may have been removed since.
	}
	return err
}

func (s *Supervisor) takeOver(unfinished []catalog.Resolved, adoptable map[name.ID][]Found) {
	// Chores begin with this lock, so none can make an instance live before its first event.
	s.declaring.Lock()
	for _, r := range unfinished { // Each open attempt keeps its turn from those that are recovered before it.
		_, facts := s.find(r.ID)
		s.app(r.Name.App()).claim(r.ID, lifecycle.State{Facts: facts}.Claim())
	}
	for _, r := range unfinished {
		s.pinWith(r, func(i *instance) { i.recover(adoptable[r.ID]) }).unpin()
	}
	s.declaring.Unlock()
	for _, n := range s.cfg.Catalog.Apps() {
		s.app(n).declare()
		s.app(n).refresh()
	}
}

// sortOut returns the launches to adopt, by instance and newest first, and collects the others.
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

// worthAdopting reports whether l has a place beside its instance's newer launches.
func worthAdopting(l Found, newer []Found) bool {
	label := l.Label()
	hasSuccessor := slices.ContainsFunc(newer, func(n Found) bool { return n.Label().Role == label.Role && n.Label().Name == label.Name })
	switch label.Role {
	case lifecycle.RoleServer:
		return !l.Gone()
	case lifecycle.RoleWorker:
		return !l.Gone() && !hasSuccessor
	case lifecycle.RoleJob, lifecycle.RoleMigration: // One that has ended still has its outcome to give.
		return !hasSuccessor
	case lifecycle.RoleExec, lifecycle.RoleBuild, lifecycle.RoleCheck, lifecycle.RoleStream: // Whoever waited for it has gone.
	}
	return false
}

// recover gives a fresh instance its first event. The caller holds i.mu.
func (i *instance) recover(found []Found) {
	event := lifecycle.Recovered{Config: i.readConfig(), HandoffState: i.sup.handoff(i.id)}
	for _, f := range found {
		label, order := f.Label(), i.orderFor(f.Label())
		adopted := &task{Launch: f.Adopt(order), order: order}
		i.launches[label.ID] = adopted
		if label.Role == lifecycle.RoleServer {
			i.carry(label.ID, adopted.Upstream())
			event.Servers = append(event.Servers, lifecycle.Launch{ID: label.ID, Version: label.Version, Why: label.Why, StartedAt: label.StartedAt})
			continue
		}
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
		i.start(i.orderFor(runner.Label{ID: standIn.ID, Role: lifecycle.RoleServer, Version: standIn.Version}))
	}
	i.step(event)
}

// standIn returns the server of an app that has only workers and jobs, if it
// was awake. Having no process, it cannot be found, so one that was being
// replaced is no evidence that its successor never ran.
func (i *instance) standIn(config lifecycle.Config) (lifecycle.Launch, bool) {
	facts := i.state.Facts
	l := lifecycle.Launch{ID: facts.Launch, Version: facts.Serving}
	plan := config.Plans[l.Version.Release]
	replaced := facts.FirstRun != nil && facts.FirstRun.Launch != l.ID
	return l, l.ID != 0 && plan != nil && plan.Serverless && !replaced
}
