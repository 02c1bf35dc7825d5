package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/runner"
)

const (
	// collectBatch is how many unwanted launches are stopped at once.
	collectBatch = 16
	// collectGrace is short, as the node serves nobody meanwhile.
	collectGrace = 2 * time.Second
)

// Start returns a supervisor that has taken over from the node before it: it
// has adopted running launches, resumed what was half done, and collected the
// rest. After an error it has started nothing.
func Start(ctx context.Context, cfg Config) (*Supervisor, error) {
	s := &Supervisor{cfg: cfg, live: make(map[name.ID]*instance)}
	var err error
	if s.autosleep, err = cfg.Journal.Autosleep(ctx); err != nil {
		return nil, err
	}
	if s.resting, err = cfg.Journal.Facts(ctx); err != nil {
		return nil, err
	}
	found, err := cfg.Runner.Recover(ctx)
	if err != nil {
		return nil, err
	}
	adoptable, err := s.sortOut(ctx, found)
	if err != nil {
		return nil, err
	}
	s.hurried, s.hurry = context.WithCancel(context.Background())

	var unfinished []catalog.Resolved
	for _, app := range cfg.Catalog.Apps() {
		for _, i := range cfg.Catalog.Instances(app) {
			if s.resting[i.ID].Unfinished() || adoptable[i.ID] != nil {
				r, _ := cfg.Catalog.Resolve(i.Name)
				unfinished = append(unfinished, r)
			}
		}
	}
	for _, r := range unfinished {
		s.pinWith(r, func(i *instance) { i.recover(adoptable[r.ID]) }).unpin()
	}
	for _, app := range cfg.Catalog.Apps() {
		s.startAlwaysOn(app)
	}
	return s, nil
}

// sortOut returns the launches to adopt, by instance, and collects the others.
func (s *Supervisor) sortOut(ctx context.Context, found []runner.Launch) (map[name.ID][]runner.Launch, error) {
	slices.SortFunc(found, func(a, b runner.Launch) int { return b.Label().StartedAt.Compare(a.Label().StartedAt) })
	adoptable := make(map[name.ID][]runner.Launch)
	var collecting errgroup.Group
	collecting.SetLimit(collectBatch)
	for _, l := range found {
		label := l.Label()
		r, known := s.cfg.Catalog.Resolve(label.Instance)
		if known = known && r.ID == label.InstanceID; known && worthAdopting(l, adoptable[r.ID]) {
			adoptable[r.ID] = append(adoptable[r.ID], l)
			continue
		}
		collecting.Go(func() error {
			if err := l.Stop(ctx, "TERM", collectGrace); err != nil {
				return fmt.Errorf("collect an earlier launch of %s: %w", label.Instance, err)
			}
			var out *output
			if known {
				out = s.outputOf(label)
			}
			s.discard(l, out)
			return nil
		})
	}
	return adoptable, collecting.Wait()
}

// worthAdopting reports whether l has a place beside its instance's newer launches.
func worthAdopting(l runner.Launch, newer []runner.Launch) bool {
	label := l.Label()
	if slices.ContainsFunc(newer, func(n runner.Launch) bool { return n.Label().Role == label.Role && n.Label().Name == label.Name }) {
		return false
	}
	gone, _ := l.Gone() // In doubt it counts as running.
	// A job that has ended still has its outcome to give. An exec's user has gone.
	return label.Role == lifecycle.RoleJob || !gone && (label.Role == lifecycle.RoleServer || label.Role == lifecycle.RoleWorker)
}

// recover gives a fresh instance its first event. The caller holds i.mu.
func (i *instance) recover(found []runner.Launch) {
	var event lifecycle.Recovered
	if id := i.state.Facts.Launch; id != 0 && i.resolved.Release.Manifest.Command.IsZero() &&
		!slices.ContainsFunc(found, func(l runner.Launch) bool { return l.Label().Role == lifecycle.RoleServer }) {
		found = append(found, noServer{label: runner.Label{ID: id, Role: lifecycle.RoleServer, Version: i.state.Config.Version}})
	}
	for _, running := range found {
		label, r := running.Label(), i.resolved
		r.Release = cmp.Or(i.sup.cfg.Catalog.Release(i.name.App(), label.Version.Release), r.Release)
		if label.Role == lifecycle.RoleServer {
			event.Running = lifecycle.Launch{ID: label.ID, Version: label.Version, Why: label.Why, StartedAt: label.StartedAt}
			i.launch = i.newLaunch(event.Running, r)
			i.launch.attach(running)
			i.sup.launches.Go(i.launch.run)
			continue
		}
		event.Sides = append(event.Sides, lifecycle.Side{
			ID: label.ID, Role: label.Role, Name: label.Name, Version: label.Version, Always: label.Always, StartedAt: label.StartedAt,
		})
		side := i.newSide(label)
		side.resolved, side.output = r, i.sup.outputOf(label)
		side.attach(running)
		if label.Role == lifecycle.RoleJob {
			i.sup.adoptedJobs.Store(jobKey{instance: i.id, schedule: label.Name, occurrence: label.Occurrence}, side)
		}
		i.sup.launches.Go(side.run)
	}
	i.step(event)
}
