package instances

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Dependency returns the instance that meets a need of the dependent, and makes that instance if there is
// none. A dependency that is made for a preview runs with the previews' user and secrets.
func (c *Controller) Dependency(ctx context.Context, dependent catalog.Resolved, need manifest.Need) (catalog.Resolved, error) {
	n := need.For(dependent.Name)
	if _, exists := c.cfg.Catalog.Resolve(n); !exists && !n.IsDefault() {
		err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
			if _, err := c.cfg.Lookup.Resolve(dependent.Name); err != nil {
				return err
			}
			if _, exists := c.cfg.Catalog.Resolve(n); exists {
				return nil
			}
			channel := name.Stable
			if model, ok := c.cfg.Catalog.Resolve(need.App.Default()); ok {
				channel = model.Channel
			}
			made, err := c.NewDependency(dependent, need, channel)
			if err != nil {
				return err
			}
			if kept, ok := c.KeptData(need.App)[n]; ok && dependent.Reused {
				made.ID = kept.ID
				made.Node = kept.Node
				made.Epoch = kept.Epoch
				made.Reused = true
				tx.DeleteTombstone(kept.Tombstone)
			}
			return c.Put(tx, c.NewClaims(), c.NewPlacer(), made)
		})
		if err != nil {
			return catalog.Resolved{}, err
		}
	}
	if err := c.cfg.Lookup.AwaitWholeMove(ctx, n); err != nil { // The dependent's ready.timeout bounds this.
		return catalog.Resolved{}, err
	}
	r, err := c.cfg.Lookup.Resolve(n)
	switch {
	case err != nil:
	case r.Node != dependent.Node:
		err = c.errApart(dependent.Instance, r.Instance)
	case !need.Shared && r.IsPreview() != dependent.IsPreview():
		err = fault.Conflict.Errorf("a preview and an instance that is not a preview may not share data: give one of them another name")
	case dependent.IsPreview() && !r.IsPreview() && r.Release.Manifest.Database.Engine != "":
		err = fault.Conflict.Errorf("a preview may not use the live database: remove shared = true, and it gets one of its own")
	}
	return r, err
}

// NewDependency returns the catalog record for a new dependency of one instance.
func (c *Controller) NewDependency(dependent catalog.Resolved, need manifest.Need, channel name.Channel) (*catalog.Instance, error) {
	if shared := lookup.WrittenOutside(c.cfg.Catalog.Installed(need.App, channel)); shared != "" {
		return nil, fault.Conflict.Errorf("a second %s would write to %s as the first does: need it with shared = true, "+
			"or keep its data in its data directory", need.App, shared)
	}
	madeFor := dependent.Name.App()
	if dependent.Release.Manifest.Project != "" { // A project and its services make each other, and all go with the instance that the user made.
		madeFor = cmp.Or(dependent.MadeFor, madeFor)
	}
	return &catalog.Instance{
		Name: need.For(dependent.Name), ID: name.NewID(), Channel: channel, Created: time.Now().UnixMilli(),
		Node: dependent.Node, MadeFor: madeFor, ForPreview: dependent.IsPreview(),
	}, nil
}

// CheckNeeds refuses a manifest that needs an app which has not been deployed, or whose needs form a cycle.
func (c *Controller) CheckNeeds(m *manifest.Manifest) error {
	m = m.With(c.cfg.Catalog.Layers(m.Name.Default())).Manifest // This adds the attached databases.
	for _, need := range m.Needs {
		switch {
		case len(c.cfg.Catalog.Channels(need.App)) > 0, m.IsProject():
		case slices.Contains(m.Database.Attached, need.App):
			return fault.NotFound.Errorf("%s has the database %s attached, which does not exist: make it with `torpor db create`, "+
				"or run `torpor db detach %[2]s --for %[1]s`; nothing was changed", m.Name, need.App)
		default:
			return fault.NotFound.Errorf("%s needs %s, which has not been deployed: deploy that first; nothing was changed", m.Name, need.App)
		}
	}
	if cycle := c.findCycle([]string{string(m.Name)}, m.Needs, make(map[name.App]bool)); cycle != nil {
		return fault.Conflict.Errorf("the needs make a cycle, %s, so nothing was changed: remove one of them", strings.Join(cycle, " -> "))
	}
	return nil
}

func (c *Controller) findCycle(path []string, needs []manifest.Need, cleared map[name.App]bool) []string {
	for _, need := range needs {
		next := append(slices.Clip(path), string(need.App))
		if string(need.App) == path[0] {
			return next
		}
		if !cleared[need.App] {
			cleared[need.App] = true
			if cycle := c.findCycle(next, c.cfg.Lookup.NeedsOf(need.App, declaredNeeds), cleared); cycle != nil {
				return cycle
			}
		}
	}
	return nil
}

func errNeeded[S ~string](subject S, dependent name.Instance) error {
	return fault.Conflict.Errorf("%s needs %s, so nothing was removed: remove %[1]s first, or deploy it without that need", dependent, subject)
}

// checkUnneeded refuses the removal of an app that another app cannot do without.
func (c *Controller) checkUnneeded(app name.App) error {
	for _, other := range c.cfg.Catalog.Apps() {
		if slices.Contains(c.cfg.Catalog.Settings(other.Default()).Attached(), app) {
			return fault.Conflict.Errorf("%s is attached to %s, so nothing was removed: `torpor db detach %[1]s --for %[2]s` comes first", app, other)
		}
		if slices.ContainsFunc(c.cfg.Lookup.NeedsOf(other, (*manifest.Manifest).Required), func(need manifest.Need) bool { return need.App == app }) {
			return errNeeded(app, other.Default())
		}
	}
	return nil
}

func declaredNeeds(m *manifest.Manifest) []manifest.Need { return m.Needs }
