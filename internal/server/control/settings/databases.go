package settings

import (
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// manifestToChange is [Controller.manifestOf], except that databases may be attached to an app that has
// not been deployed. The first release may need its database to start.
func (c *Controller) manifestToChange(scope name.Instance, change types.SettingsChange) (*manifest.Manifest, error) {
	m, err := c.manifestOf(scope)
	keys := slices.Concat(slices.Collect(maps.Keys(change.Set)), slices.Collect(maps.Keys(change.Add)), change.Unset)
	if fault.KindOf(err) != fault.NotFound || !scope.IsDefault() || !slices.Equal(keys, []manifest.Setting{manifest.AttachedDatabases}) {
		return m, err
	}
	return standIn(scope.App()), nil
}

// standIn returns a manifest for an app that has no release yet.
func standIn(app name.App) *manifest.Manifest {
	m := manifest.Ordinary()
	m.Name = app
	return m
}

// checkAttached refuses a change of database.attached that a deploy would refuse as a change of needs.
func (p proposal) checkAttached(grant token.Grant, before, after *manifest.Manifest) error {
	const key = manifest.AttachedDatabases
	switch {
	case !p.isChanged(key):
		return nil
	case p.source() != manifest.FromApp:
		return fault.Invalid.Errorf("%s is for a whole app, each of whose instances gets a database of its own: name the app", key)
	case after.Database.Engine != "" && len(after.Database.Attached) > 0:
		return fault.Invalid.Errorf("%s is a database, and cannot have one attached", after.Name)
	case after.IsProject() && len(after.Database.Attached) > 0:
		return fault.Invalid.Errorf("%s is a project, which runs nothing itself: name the service that uses the database", after.Name)
	}
	dependent, isDeployed := p.cfg.Catalog.Resolve(p.scope)
	for _, app := range after.Database.Attached {
		switch database, exists := p.cfg.Catalog.Resolve(app.Default()); {
		case slices.Contains(before.Database.Attached, app):
		case !grant.Covers(app, true):
			return fault.Forbidden.Errorf("%s would need %s, which this token does not cover: use one that covers both", after.Name, app)
		case !exists || database.Release.Manifest.Database.Engine == "":
			return fault.Invalid.Errorf("there is no database %s: `torpor db create` makes one", app)
		case len(database.Release.Manifest.Needs) > 0: // Without needs of its own, it cannot be part of a cycle.
			return fault.Invalid.Errorf("%s has needs of its own: name it in the needs of %s, and deploy that", app, after.Name)
		case isDeployed && dependent.Node != database.Node:
			return fault.Conflict.Errorf("%s is on another node than %s: bring them together with `torpor move %[1]s %[3]s`",
				app, after.Name, p.cfg.Lookup.NameOf(dependent.Node))
		}
	}
	isDetached := func(app name.App) bool { return !slices.Contains(after.Database.Attached, app) }
	if slices.ContainsFunc(before.Database.Attached, isDetached) { // To detach a database is to give up its variable.
		return nil
	}
	return after.CheckDatabasesStay(before, p.cfg.Lookup.EngineOf)
}
