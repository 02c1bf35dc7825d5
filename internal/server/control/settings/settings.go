// Package settings changes and lists what users set with `torpor config`: the keys of a manifest that need no
// deploy. The catalog stores them and applies them, so this package only has to validate a change.
package settings

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/route"
)

// Config holds what a [Controller] works with.
type Config struct {
	Lookup *lookup.Finder

	Catalog   *catalog.Catalog
	Ownership *ownership.Service // nil on a node that stands alone
	Routes    *route.Table
	Runner    runner.Runner
	// Capabilities returns what this node can run. It may be slow.
	Capabilities func(context.Context) []membership.Capability
}

// Controller changes and lists settings. A scope is as [catalog.NodeScope] describes.
type Controller struct{ cfg Config }

// New returns a Controller.
func New(cfg Config) *Controller { return &Controller{cfg: cfg} }

// List returns every setting as it is in force for a scope.
func (c *Controller) List(scope name.Instance) ([]types.Setting, error) {
	shipped, err := c.manifestOf(scope)
	if err != nil {
		return nil, err
	}
	configured := shipped.With(c.cfg.Catalog.Layers(scope))
	var all []types.Setting
	for _, key := range manifest.Settings {
		s := types.Setting{Key: key, Value: key.Shown(configured.Value(key)), Source: configured.Source(key)}
		for _, conflict := range configured.Conflicts {
			if conflict.Setting == key {
				s.Unused = new(fmt.Sprintf("the %s's value does not apply: %v", conflict.Source, conflict.Err))
			}
		}
		all = append(all, s)
	}
	return all, nil
}

// manifestOf returns the manifest that a scope's settings apply to. For an app that is the manifest of its default
// instance, or else of any channel. For the node it is that of an ordinary web app which sets nothing.
func (c *Controller) manifestOf(scope name.Instance) (*manifest.Manifest, error) {
	if scope == catalog.NodeScope {
		return manifest.Ordinary(), nil
	}
	r, missing := c.cfg.Lookup.Resolve(scope)
	switch {
	case missing == nil:
		return r.Release.Shipped(), nil
	case !scope.IsDefault():
		return nil, missing
	}
	channels := slices.Sorted(maps.Keys(c.cfg.Catalog.Channels(scope.App())))
	for _, channel := range append([]name.Channel{name.Stable}, channels...) {
		if release := c.cfg.Catalog.Installed(scope.App(), channel); release != nil {
			return release.Shipped(), nil
		}
	}
	if releases := c.cfg.Catalog.Releases(scope.App()); len(releases) > 0 { // The app has been shipped, and not yet promoted.
		return releases[len(releases)-1].Shipped(), nil
	}
	if c.cfg.Catalog.Settings(scope) != nil { // A database has been attached ahead of the first deploy.
		return standIn(scope.App()), nil
	}
	return nil, lookup.ErrNoApp(scope.App())
}

// Change makes all of a change, or none of it. It returns once this node's instances have been told.
func (c *Controller) Change(ctx context.Context, scope name.Instance, change types.SettingsChange) (result types.SettingsChanged, err error) {
	nodes := c.nodesFor(ctx, change)
	var exposed map[name.ID][]netip.AddrPort
	if surveyor, ok := c.cfg.Runner.(runner.Surveyor); ok {
		exposed, _ = surveyor.PublicListeners() // The node warned at its start if this cannot work.
	}
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		shipped, err := c.manifestToChange(scope, change)
		if err != nil {
			return err
		}
		before := c.cfg.Catalog.Settings(scope)
		present := shipped.With(c.cfg.Catalog.Layers(scope))
		after, err := apply(change, before, present.Manifest)
		result = types.SettingsChanged{Changed: !maps.Equal(before, after), Warnings: []string{}}
		result.DatabaseVariables = present.DatabaseVariables(c.cfg.Lookup.EngineOf)
		if err != nil || !result.Changed {
			return err
		}
		p := proposal{Controller: c, scope: scope, before: before, after: after, nodes: nodes, exposed: exposed}
		grant, proposed := auth.CallerOf(ctx).Grant, shipped.With(p.layersOf(scope)).Manifest
		if err := cmp.Or(c.CheckAuthServer(grant, scope, proposed), p.checkAttached(grant, present.Manifest, proposed)); err != nil {
			return err
		}
		result.DatabaseVariables = proposed.DatabaseVariables(c.cfg.Lookup.EngineOf)
		if result.Warnings, err = p.check(shipped); err == nil {
			tx.PutSettings(scope, after)
		}
		return err
	})
	if kind := fault.KindOf(err); kind == fault.Invalid || kind == fault.Conflict {
		err = fmt.Errorf("%w; nothing was changed", err)
	}
	return result, err
}

// apply validates a change, and returns a copy of a layer with the change made. present has the values in force.
func apply(change types.SettingsChange, before manifest.Layer, present *manifest.Manifest) (manifest.Layer, error) {
	keys := slices.Concat(slices.Sorted(maps.Keys(change.Set)), slices.Sorted(maps.Keys(change.Add)), slices.Compact(slices.Sorted(slices.Values(change.Unset))))
	if len(keys) == 0 {
		return nil, fault.Invalid.Errorf("name at least one key")
	}
	after := make(manifest.Layer)
	maps.Copy(after, before)
	for n, key := range keys {
		_, err := manifest.ParseSetting(string(key))
		typed, isSet := change.Set[key]
		more, isAdded := change.Add[key]
		switch {
		case err != nil && (isSet || isAdded || before[key] == ""): // What a later version has stored can be unset.
			return nil, err
		case slices.Contains(keys[:n], key):
			return nil, fault.Invalid.Errorf("%s is named twice: keep one", key)
		case isSet:
			after[key], err = key.ParseValue(typed)
		case isAdded:
			after[key], err = key.Extend(present.Value(key), more)
		default:
			delete(after, key)
			err = nil
		}
		if err != nil {
			return nil, err
		}
	}
	return after, nil
}

// Begin gives a new catalog the node's first defaults. It does nothing to a catalog that has ever been written.
func (c *Controller) Begin(ctx context.Context, defaults manifest.Layer) error {
	if len(defaults) == 0 || !c.cfg.Catalog.IsNew() {
		return nil
	}
	return c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		tx.PutSettings(catalog.NodeScope, defaults)
		return nil
	})
}
