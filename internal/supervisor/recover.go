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
			if facts := s.resting[i.ID]; facts.Awake || facts.Launch != 0 || adoptable[i.ID] != nil {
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
func (s *Supervisor) sortOut(ctx context.Context, found []runner.Launch) (map[name.ID]runner.Launch, error) {
	slices.SortFunc(found, func(a, b runner.Launch) int { return b.Label().StartedAt.Compare(a.Label().StartedAt) })
	adoptable := make(map[name.ID]runner.Launch)
	var collecting errgroup.Group
	collecting.SetLimit(collectBatch)
	for _, l := range found {
		label := l.Label()
		r, known := s.cfg.Catalog.Resolve(label.Instance)
		known = known && label.Role == runner.Server && r.ID == label.InstanceID
		gone, _ := l.Gone() // In doubt it counts as running.
		if known && !gone && adoptable[r.ID] == nil {
			adoptable[r.ID] = l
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

// recover gives a fresh instance its first event. running may be nil. The
// caller holds i.mu.
func (i *instance) recover(running runner.Launch) {
	if running == nil {
		i.step(lifecycle.Recovered{})
		return
	}
	label, r := running.Label(), i.resolved
	r.Release = cmp.Or(i.sup.cfg.Catalog.Release(i.name.App(), label.Version.Release), r.Release)
	core := lifecycle.Launch{ID: label.ID, Version: label.Version, Why: label.Why, StartedAt: label.StartedAt}
	i.launch = i.newLaunch(core, r)
	i.launch.attach(running)
	i.sup.launches.Go(i.launch.run)
	i.step(lifecycle.Recovered{Running: core})
}
