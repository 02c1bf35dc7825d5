package instances

import (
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
	// covers reports whether the caller may take hosts from an instance. It is nil if the caller has no limit.
	covers func(name.Instance) bool
}

// NewClaims returns an empty set of claims, for one change to the catalog.
func (c *Controller) NewClaims() Claims {
	return Claims{
		site: c.cfg.Site, routes: c.cfg.Routes,
		claimed: make(map[name.Host]name.Instance), freed: make(map[name.Instance]bool),
	}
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
		c.claimed[host] = i.Name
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
