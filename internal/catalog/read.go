package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/name"
)

// noApp stands in for an app that has no records. It is never written.
var noApp app

// app returns an app's records. The caller holds c.mu.
func (c *Catalog) app(n name.App) *app { return cmp.Or(c.apps[n], &noApp) }

// Apps returns, in order, the apps that have any record.
func (c *Catalog) Apps() []name.App {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.apps))
}

// Resolve returns an instance and what it is to run.
func (c *Catalog) Resolve(n name.Instance) (Resolved, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.app(n.App()).resolve(n)
}

// Instances returns an app's instances in no particular order.
func (c *Catalog) Instances(app name.App) []*Instance {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.app(app).instances))
}

// CountInstances returns how many instances an app has.
func (c *Catalog) CountInstances(app name.App) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.app(app).instances)
}

// Release returns a release, or nil if there is none of that number.
func (c *Catalog) Release(app name.App, number name.Release) *Release {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.app(app).releases[number]
}

// Releases returns an app's releases, oldest first.
func (c *Catalog) Releases(app name.App) []*Release {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.SortedFunc(maps.Values(c.app(app).releases), func(a, b *Release) int {
		return cmp.Compare(a.Number, b.Number)
	})
}

// Installed returns the release that a channel names, or nil if there is no such channel.
func (c *Catalog) Installed(app name.App, channel name.Channel) *Release {
	c.mu.RLock()
	defer c.mu.RUnlock()
	a := c.app(app)
	return a.releases[a.channels[channel].Release]
}

// Channels returns an app's channels.
func (c *Catalog) Channels(app name.App) map[name.Channel]Channel {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.app(app).channels)
}

// Secrets returns the secrets of a scope. The name of a default instance
// stands for the whole app, and any other for that instance alone.
func (c *Catalog) Secrets(scope name.Instance) Secrets {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.app(scope.App()).secrets[scope]
}

// AllSecrets returns the secrets of an app and of its instances, by scope.
func (c *Catalog) AllSecrets(app name.App) map[name.Instance]Secrets {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.app(app).secrets)
}

// Leftovers returns the data of an app's removed instances, oldest first.
func (c *Catalog) Leftovers(app name.App) []Leftover {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.SortedFunc(maps.Values(c.app(app).leftovers), func(a, b Leftover) int {
		return a.Removed.Compare(b.Removed)
	})
}
