package instances

import (
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/route"
)

// Claims checks that one catalog transaction leaves each host with one owner.
type Claims struct {
	site    route.Site
	routes  *route.Table
	claimed map[name.Host]name.Instance
	freed   map[name.Instance]bool
	// deployed returns the manifests that the channels of all apps point to, without those of previews.
	deployed func() []*manifest.Manifest
	// covers reports whether the caller may take hosts from an instance. It is nil if the caller has no limit.
	covers func(name.Instance) bool
}

// NewClaims returns an empty set of claims, for one change to the catalog.
func (c *Controller) NewClaims() Claims {
	return Claims{
		site: c.cfg.Site, routes: c.cfg.Routes, deployed: sync.OnceValue(c.deployedManifests),
		claimed: make(map[name.Host]name.Instance), freed: make(map[name.Instance]bool),
	}
}

func (c *Controller) deployedManifests() (all []*manifest.Manifest) {
	previews := c.cfg.Catalog.Previews()
	for _, app := range c.cfg.Catalog.Apps() {
		channels := c.cfg.Catalog.Channels(app)
		for _, preview := range previews {
			if preview.Name.App() == app {
				delete(channels, preview.Channel)
			}
		}
		for channel := range channels {
			if release := c.cfg.Catalog.Installed(app, channel); release != nil {
				all = append(all, release.Manifest)
			}
		}
	}
	return all
}

// ClaimsOf returns the claims for a change that the holder of a grant asks for.
func (c *Controller) ClaimsOf(grant token.Grant) Claims {
	claims := c.NewClaims()
	if grant.Limited() {
		claims.covers = func(n name.Instance) bool { return c.cfg.Lookup.Covers(grant, n) }
	}
	return claims
}

// Free gives up the hosts that an instance has now. The instance must then claim its hosts again.
func (c Claims) Free(n name.Instance) { c.freed[n] = true }

// Claim takes the hosts that the instance would have under the manifest, or says why it cannot.
func (c Claims) Claim(i *catalog.Instance, m *manifest.Manifest) error {
	if _, err := name.ParseHost(string(m.HostOf(i.Name, c.site.Domain))); err != nil {
		return fault.Invalid.Errorf("%s needs a shorter name or another instance_host: %w", i.Name, err)
	}
	for _, host := range c.site.Hosts(i, m) {
		if host == c.site.APIHost {
			return fault.Conflict.Errorf("%s cannot have the host %s, which is the node's --api-host", i.Name, host)
		}
		if c.isOutOfReach(host) {
			return fault.Forbidden.Errorf("%s cannot have the host %s, which is served by an instance that this token does not cover", i.Name, host)
		}
		owner, taken := c.claimed[host]
		if !taken {
			owner, taken = c.routes.Owner(host)
			taken = taken && !c.freed[owner]
		}
		if taken && owner != i.Name {
			return fault.Conflict.Errorf("%s cannot have the host %s, which belongs to %s", i.Name, host, owner)
		}
		if err := c.checkUnreserved(i, m, host); err != nil {
			return err
		}
		c.claimed[host] = i.Name
	}
	return nil
}

// checkUnreserved keeps a tenant or a preview from choosing a host that an app has for itself, or would give to
// a later tenant. A default instance speaks for its app, and is exempt. So is a host that the instance has already.
func (c Claims) checkUnreserved(i *catalog.Instance, m *manifest.Manifest, host name.Host) error {
	if owner, _ := c.routes.Owner(host); i.Name.IsDefault() || owner == i.Name {
		return nil
	}
	// An automatic host is the app's choice, unless it comes from an instance_host that only a preview has.
	isOwnTemplate := func(other *manifest.Manifest) bool {
		return other.Name == m.Name && other.InstanceHost == m.InstanceHost
	}
	if host == m.HostOf(i.Name, c.site.Domain) && (!i.OwnsChannel() || slices.ContainsFunc(c.deployed(), isOwnTemplate)) {
		return nil
	}
	for _, other := range c.deployed() {
		if !other.ReservesHost(host, i.Name, c.site.Domain) {
			continue
		}
		app := "its app"
		if other.Name != m.Name { // The caller's token may not cover that app, so it is not named.
			app = "another app"
		}
		return fault.Conflict.Errorf("%s cannot have the host %s, which is reserved for %s and that app's future instances", i.Name, host, app)
	}
	return nil
}

// isOutOfReach reports whether an instance that the caller may not touch serves
// the host now, even if only through a wildcard.
func (c Claims) isOutOfReach(host name.Host) bool {
	if c.covers == nil {
		return false
	}
	server, _, served := c.routes.Lookup(host)
	return served && !c.covers(server)
}
