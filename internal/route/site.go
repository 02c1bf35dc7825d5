package route

import (
	"net"
	"slices"
	"strconv"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
)

// Site is how visitors address a node.
type Site struct {
	Domain name.Host
	Port   int
	// Solo gives every host name to the node's only instance.
	Solo bool
}

// Hosts returns an instance's hosts under a manifest: the one that follows
// from its name, and then the custom ones.
func (s Site) Hosts(i *catalog.Instance, m *manifest.Manifest) []name.Host {
	if m.Listen == manifest.ListenNone {
		return []name.Host{}
	}
	if s.Solo {
		return []name.Host{s.Domain, name.AnyHost}
	}
	hosts := []name.Host{m.HostOf(i.Name, s.Domain)}
	custom := i.Hosts
	if i.Name.IsDefault() {
		custom = slices.Concat(m.Hosts, i.Hosts)
	}
	for _, h := range custom {
		if !slices.Contains(hosts, h) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// Authority returns the Host header that an instance's visitors send: its
// first custom host, if it has one that is no wildcard.
func (s Site) Authority(r catalog.Resolved) string {
	hosts := s.Hosts(r.Instance, r.Release.Manifest)
	if len(hosts) == 0 {
		return ""
	}
	host := hosts[slices.IndexFunc(hosts[1:], func(h name.Host) bool { return !h.IsWildcard() })+1]
	if s.Port == 80 {
		return string(host)
	}
	return net.JoinHostPort(string(host), strconv.Itoa(s.Port))
}

// Scheme returns the scheme that visitors use.
func (s Site) Scheme() string { return "http" }

// URL returns an instance's public address, or nil if it takes no requests.
func (s Site) URL(r catalog.Resolved) *string {
	if authority := s.Authority(r); authority != "" {
		return new(s.Scheme() + "://" + authority)
	}
	return nil
}
