package datadir

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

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
func (rs *Restorer) Plan(ctx context.Context, r catalog.Resolved, m Moment) (Plan, error) {
	own := snapshot.Copy{Entry: snapshot.Entry{At: m.At}}
	if m.Snapshot != 0 {
		var err error
		if _, own, err = rs.repos.locate(ctx, r, m.Snapshot); err != nil {
			return Plan{}, err
		}
	}
	g := rs.groups.GroupOf(r, own.DataVersion.Good.Release, own.Next)
	p := Plan{Parts: []Part{{Resolved: r, Moment: m}}, Uncovered: g.Uncovered}
	// Such a snapshot reverses one restore or push, and covers everything that the restore or push changed.
	if own.Kind == snapshot.Replaced {
		p.Uncovered = nil
	}
	byTime := m.Snapshot == 0 || own.Kind == snapshot.Asleep || !own.Kind.IsWhole()
	for _, dependency := range g.Dependencies {
		id, err := rs.repos.snapshotOf(ctx, dependency, own.FirstRunLaunch)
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
