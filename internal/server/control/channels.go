package control

import (
	"context"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Channel is a named pointer to a release, which instances follow.
type Channel struct {
	Channel   name.Channel `json:"channel"`
	Release   name.Release `json:"release"`
	Previous  name.Release `json:"previous"`  // the release that a rollback would go to
	Instances int          `json:"instances"` // how many instances follow the channel
}

// Channels returns an app's channels, by name.
func (c *Control) Channels(ctx context.Context, app name.App) ([]Channel, error) {
	if len(c.cfg.Catalog.Releases(app)) == 0 {
		return nil, errNoApp(app)
	}
	pointers, followers := c.cfg.Catalog.Channels(app), make(map[name.Channel][]*catalog.Instance)
	for _, i := range c.cfg.Catalog.Instances(app) {
		followers[i.Channel] = append(followers[i.Channel], i)
	}
	all, view := []Channel{}, c.gatherView(ctx, app)
	for _, channel := range slices.Sorted(maps.Keys(pointers)) {
		p := pointers[channel]
		all = append(all, Channel{Channel: channel, Release: p.Release, Previous: c.rollbackTarget(view, app, followers[channel], p), Instances: len(followers[channel])})
	}
	return all, nil
}

// RemoveChannel removes a channel that no instance follows.
func (c *Control) RemoveChannel(ctx context.Context, app name.App, channel name.Channel) (removed Channel, err error) {
	defer c.pruneSoon(app)
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		p, err := c.channel(app, channel)
		if followers := c.followers(app, channel); len(followers) > 0 {
			return fault.Conflict.Errorf("%s follows channel %s: move it with `torpor instance set %[1]s --channel`, or remove it", followers[0].Name, channel)
		}
		removed = Channel{Channel: channel, Release: p.Release}
		tx.DeleteChannel(app, channel)
		return err
	})
	return removed, err
}

func (c *Control) channel(app name.App, channel name.Channel) (rollout.Pointer, error) {
	switch p, exists := c.cfg.Catalog.Channels(app)[channel]; {
	case exists:
		return p, nil
	case len(c.cfg.Catalog.Releases(app)) == 0:
		return p, errNoApp(app)
	default:
		return p, fault.NotFound.Errorf("%s has no channel %s; `torpor deploy%s` or `torpor promote` makes it", app, channel, channelFlag(channel))
	}
}

// channelFlag returns what a suggested command needs to name a channel.
func channelFlag(channel name.Channel) string {
	if channel == name.Stable || channel == "" {
		return ""
	}
	return " --channel " + string(channel)
}
