// Package route says which instance a host name belongs to.
package route

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Table maps hosts to instances. It is derived from the catalog and the node's
// domain, and nothing of it is stored.
type Table struct {
	site    Site
	catalog *catalog.Catalog

	// applied holds the manifests that the maps were made from. Only Apply uses it.
	applied map[name.App]map[name.Channel]*manifest.Manifest

	mu     sync.RWMutex // guards the maps
	owners map[name.Host]name.Instance
	hosts  map[name.Instance][]name.Host
}

// NewTable builds the table for what the catalog holds. It fails if the domain
// makes two instances claim one host.
func NewTable(site Site, c *catalog.Catalog) (*Table, error) {
	t := &Table{
		site: site, catalog: c, applied: make(map[name.App]map[name.Channel]*manifest.Manifest),
		owners: make(map[name.Host]name.Instance), hosts: make(map[name.Instance][]name.Host),
	}
	for _, app := range c.Apps() {
		t.hostsChanged(app)
		for _, i := range c.Instances(app) {
			hosts := t.current(i.Name)
			for _, h := range hosts {
				if owner, taken := t.owners[h]; taken {
					return nil, fmt.Errorf("with --domain %s, host %s would belong to both %s and %s: "+
						"start with the earlier domain and change one of them", site.Domain, h, owner, i.Name)
				}
			}
			t.set(i.Name, hosts)
		}
	}
	return t, nil
}

// Apply brings the table into line with a change. Calls must not overlap.
func (t *Table) Apply(change catalog.Change) {
	for _, n := range change.Instances {
		t.set(n, t.current(n))
	}
	for _, app := range change.Apps {
		if !t.hostsChanged(app) {
			continue
		}
		for _, i := range t.catalog.Instances(app) {
			t.set(i.Name, t.current(i.Name))
		}
	}
}

// hostsChanged records an app's installed manifests, and reports whether any of
// them gives different hosts than before.
func (t *Table) hostsChanged(app name.App) (changed bool) {
	before, now := t.applied[app], make(map[name.Channel]*manifest.Manifest)
	for channel := range t.catalog.Channels(app) {
		if r := t.catalog.Installed(app, channel); r != nil {
			now[channel] = r.Manifest
			changed = changed || before[channel] != nil && !before[channel].SameHosts(r.Manifest)
		}
	}
	t.applied[app] = now
	if len(now) == 0 {
		delete(t.applied, app)
	}
	return changed
}

func (t *Table) current(n name.Instance) []name.Host {
	r, ok := t.catalog.Resolve(n)
	if !ok {
		return nil
	}
	return t.site.Hosts(r.Instance, r.Release.Manifest)
}

func (t *Table) set(n name.Instance, hosts []name.Host) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.Equal(t.hosts[n], hosts) {
		return
	}
	for _, h := range t.hosts[n] {
		if t.owners[h] == n { // The same change may have given the host to another instance.
			delete(t.owners, h)
		}
	}
	for _, h := range hosts {
		t.owners[h] = n
	}
	t.hosts[n] = hosts
	if len(hosts) == 0 {
		delete(t.hosts, n)
	}
}

// Owner returns the instance that has claimed exactly this host or wildcard.
func (t *Table) Owner(host name.Host) (name.Instance, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	owner, ok := t.owners[host]
	return owner, ok
}

// Lookup returns the instance that serves a host, and its installed manifest.
// An exact name wins over a wildcard, and a longer wildcard over a shorter.
func (t *Table) Lookup(host name.Host) (name.Instance, *manifest.Manifest, bool) {
	owner, ok := t.Owner(host)
	for rest := string(host); !ok && len(host) <= name.MaxHost; {
		var dotted bool
		_, rest, dotted = strings.Cut(rest, ".")
		if !dotted {
			owner, _ = t.Owner(name.AnyHost)
			break
		}
		owner, ok = t.Owner(name.Host("*." + rest))
	}
	r, ok := t.catalog.Resolve(owner)
	if !ok {
		return "", nil, false
	}
	return owner, r.Release.Manifest, true
}
