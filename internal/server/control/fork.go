package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Fork asks for a preview with a copy of another instance's data.
type Fork struct {
	Name string `json:"name"` // the part after APP/
	datadir.Moment
	TTL manifest.Duration `json:"ttl,omitzero"` // as in [Preview]
}

// Fork makes a preview that runs the source instance's release on a copy of its
// data. The dependencies that only the source uses are copied too.
func (c *Control) Fork(ctx context.Context, source name.Instance, f Fork) (Promoted, error) {
	from, missing := c.resolveOwned(source)
	n, err := source.App().Instance(f.Name)
	if err = cmp.Or(err, missing); err != nil {
		return Promoted{}, err
	}
	group := c.cfg.Data.GroupOf(from)
	for _, member := range group.Members() {
		if err := c.checkUnused(manifest.Need{App: member.Name.App()}.For(n)); err != nil {
			return Promoted{}, err
		}
	}
	if _, err := c.plannedPreview(n, DefaultTTL); err != nil {
		return Promoted{}, err
	}
	moment, err := c.momentToCopy(ctx, group, f.Moment)
	if err != nil {
		return Promoted{}, err
	}
	plan, err := c.cfg.Data.Plan(ctx, from, moment)
	if err != nil {
		return Promoted{}, err
	}
	// The snapshot that a push or a reset keeps covers one instance only.
	if len(plan.Missing) == 0 && len(plan.Parts) < len(group.Members()) {
		plan.Missing = []string{"its dependencies"}
	}
	if len(plan.Missing) > 0 {
		return Promoted{}, fault.Conflict.Errorf("that copy of %s does not cover %s, so nothing was made: leave out --snapshot and --at", source, strings.Join(plan.Missing, "; "))
	}
	if err := c.cfg.Data.StageAll(ctx, plan.Parts); err != nil {
		return Promoted{}, err
	}
	defer c.cfg.Data.DiscardAll(plan.Parts)
	dataVersion := plan.Parts[0].Staged.DataVersion
	release := max(dataVersion.Good.Release, dataVersion.Marker)
	if c.cfg.Catalog.Release(n.App(), release) == nil {
		release = from.Release.Number
	}
	made, err := c.preview(ctx, n, Preview{Promotion: Promotion{Release: release, NoWake: true}, TTL: f.TTL}, plan.Parts)
	if err == nil && len(plan.Uncovered) > 0 {
		made.Notice = strings.TrimSpace(fmt.Sprintf("the copy does not cover %s. %s", plan.Gaps(), made.Notice))
	}
	return made, err
}

func (c *Control) checkUnused(n name.Instance) error {
	if _, exists := c.cfg.Catalog.Resolve(n); exists {
		return fault.Conflict.Errorf("%s exists, and keeps its data: remove it first, or choose another name", n)
	}
	return nil
}

// addDependencyCopies adds the dependencies of a new preview to the catalog. It returns one
// instance for each part of the copied data, beginning with the preview.
func (c *Control) addDependencyCopies(tx *catalog.Tx, m promotion, preview catalog.Resolved) ([]catalog.Resolved, error) {
	if err := c.checkUnused(preview.Name); err != nil {
		return nil, err
	}
	copies := []catalog.Resolved{preview}
	for _, part := range m.copied[1:] {
		need := manifest.Need{App: part.Name.App()}
		dependent := slices.IndexFunc(copies, func(r catalog.Resolved) bool {
			return slices.ContainsFunc(r.Release.Manifest.Needs, func(n manifest.Need) bool { return n.App == need.App })
		})
		made, err := c.newDependency(copies[max(dependent, 0)], need, part.Channel)
		if err != nil {
			return nil, err
		}
		m.ids.keep(made)
		if err := cmp.Or(c.checkUnused(made.Name), c.put(tx, c.newClaims(), c.newPlacer(), made)); err != nil {
			return nil, err
		}
		copies = append(copies, catalog.Resolved{Instance: made, Release: part.Release})
	}
	return copies, nil
}
