package deploy

import (
	"context"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Channels returns an app's channels, by name.
func (c *Controller) Channels(ctx context.Context, app name.App) ([]types.Channel, error) {
	if len(c.cfg.Catalog.Releases(app)) == 0 {
		return nil, lookup.ErrNoApp(app)
	}
	pointers, followers := c.cfg.Catalog.Channels(app), make(map[name.Channel][]*catalog.Instance)
	for _, i := range c.cfg.Catalog.Instances(app) {
		followers[i.Channel] = append(followers[i.Channel], i)
	}
	all, view := []types.Channel{}, c.cfg.Views.Gather(ctx, app)
	for _, channel := range slices.Sorted(maps.Keys(pointers)) {
		p := pointers[channel]
		all = append(all, types.Channel{Channel: channel, Release: p.Release, Previous: c.rollbackTarget(view, app, followers[channel], p), Instances: len(followers[channel])})
	}
	return all, nil
}

// RemoveChannel removes a channel that no instance follows.
func (c *Controller) RemoveChannel(ctx context.Context, app name.App, channel name.Channel) (removed types.Channel, err error) {
	defer c.cfg.Releases.PruneSoon(app)
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		p, err := c.cfg.Lookup.Channel(app, channel)
		if followers := c.cfg.Lookup.Followers(app, channel); len(followers) > 0 {
			return fault.Conflict.Errorf("%s follows channel %s: move it with `torpor instance set %[1]s --channel`, or remove it", followers[0].Name, channel)
		}
		removed = types.Channel{Channel: channel, Release: p.Release}
		tx.DeleteChannel(app, channel)
		return err
	})
	return removed, err
}
