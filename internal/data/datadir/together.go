package datadir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// The snapshots that a group's members get at one moment share an id, in
// [snapshot.Copy.FirstRunLaunch]. For a swap, the id is that of the first run's launch.
// The instance's own snapshot is taken last, so if it exists they all do.

// Needed is the kind of a dependency's snapshot from before a swap of its dependent. It differs from
// [snapshot.Swap] so that the dependency's own swaps, and retries, do not push it out of retention.
const Needed snapshot.Kind = "needed"

// snapshotDependencies snapshots a group's dependencies, which must be locked.
// After an error none of the snapshots is kept.
func (s *Service) snapshotDependencies(ctx context.Context, g Group, kind snapshot.Kind, moment name.ID) error {
	for _, r := range g.Dependencies {
		if _, err := s.snapshotAtRest(ctx, r, kind, moment, true); err != nil {
			s.abandon(ctx, g, moment)
			return fmt.Errorf("copy its dependency %s: %w", r.Name, err)
		}
	}
	return nil
}

// abandon deletes the dependencies' part of a snapshot that could not be finished.
func (s *Service) abandon(ctx context.Context, g Group, moment name.ID) {
	if err := s.dropFromDependencies(context.WithoutCancel(ctx), g, moment); err != nil {
		s.cfg.Log.Warn("part of an unfinished snapshot remains: `torpor data rm` deletes it", "instance", g.Own.Name, "error", err)
	}
}

func (s *Service) dropFromDependencies(ctx context.Context, g Group, moment name.ID) (err error) {
	for _, r := range g.Dependencies {
		id, failure := s.snapshotOf(ctx, r, moment)
		if id != 0 {
			_, failure = s.drop(ctx, r, id)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// snapshotOf returns the snapshot that an instance got at a moment, or zero if it has none.
func (s *Service) snapshotOf(ctx context.Context, r catalog.Resolved, moment name.ID) (name.ID, error) {
	if moment == 0 {
		return 0, nil
	}
	_, c, err := s.search(ctx, r, func(c snapshot.Copy) bool { return c.FirstRunLaunch == moment })
	return c.ID, err
}

// Part is one member's share of a [Plan].
type Part struct {
	catalog.Resolved
	Moment Moment
	// Staged is set by [Stager.StageAll].
	Staged Staged
	// Kept is set by [Restorer.Replace] to the snapshot of the replaced data. It is
	// zero if the node had no data.
	Kept name.ID

	blank bool // the instance did not exist at that moment
}

// Plan says from where each member of a group would be restored.
type Plan struct {
	Parts []Part // the instance's own comes first, and the rest are in the group's order
	// Uncovered is as in [Group]. Missing names, in a phrase each, the dependencies that have no copy of that moment.
	Uncovered, Missing []string
}

// Instances returns the instances that the plan restores.
func (p Plan) Instances() (all []catalog.Resolved) {
	for _, part := range p.Parts {
		all = append(all, part.Resolved)
	}
	return all
}

// Gaps describes everything that the plan would not restore, or returns "".
func (p Plan) Gaps() string { return strings.Join(slices.Concat(p.Uncovered, p.Missing), "; ") }

// Plan finds the copies that put an instance and its dependencies back to a moment.
func (s *Service) Plan(ctx context.Context, r catalog.Resolved, m Moment) (Plan, error) {
	own := snapshot.Copy{Entry: snapshot.Entry{At: m.At}}
	if m.Snapshot != 0 {
		var err error
		if _, own, err = s.locate(ctx, r, m.Snapshot); err != nil {
			return Plan{}, err
		}
	}
	g := s.GroupOf(r, own.DataVersion.Good.Release, own.Next)
	p := Plan{Parts: []Part{{Resolved: r, Moment: m}}, Uncovered: g.Uncovered}
	// Such a snapshot reverses one restore or push, and covers everything that the restore or push changed.
	if own.Kind == snapshot.Replaced {
		p.Uncovered = nil
	}
	byTime := m.Snapshot == 0 || own.Kind == snapshot.Asleep || !own.Kind.IsWhole()
	for _, dependency := range g.Dependencies {
		id, err := s.snapshotOf(ctx, dependency, own.FirstRunLaunch)
		switch {
		case err != nil:
			return Plan{}, err
		case id != 0:
			p.Parts = append(p.Parts, Part{Resolved: dependency, Moment: Moment{Snapshot: id}})
		case own.Kind == snapshot.Replaced:
		case dependency.MadeFor != "" && !dependency.Reused && dependency.Created > own.At.UnixMilli():
			p.Parts = append(p.Parts, Part{Resolved: dependency, blank: true})
		case byTime && replicates(dependency):
			p.Parts = append(p.Parts, Part{Resolved: dependency, Moment: Moment{At: own.At}})
		default:
			p.Missing = append(p.Missing, fmt.Sprintf("the dependency %s, which has no copy of that moment", dependency.Name))
		}
	}
	return p, nil
}

// StageAll stages every part. Unless it fails, the caller must call [Stager.DiscardAll].
func (s *Service) StageAll(ctx context.Context, parts []Part) (err error) {
	for n := range parts {
		part := &parts[n]
		if part.blank {
			part.Staged, err = s.Blank(ctx, part.Resolved)
		} else {
			part.Staged, err = s.Stage(ctx, part.Resolved, part.Moment)
		}
		if err != nil {
			s.DiscardAll(parts)
			return err
		}
	}
	return nil
}

// DiscardAll deletes what the parts have staged, or have replaced.
func (s *Service) DiscardAll(parts []Part) {
	for _, part := range parts {
		s.Discard(part.Staged)
	}
}
