package route

import (
	"net"
	"slices"
	"strconv"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Site is how visitors address a node.
type Site struct {
	Domain name.Host
	Port   int
	HTTPS  bool
	// APIHost, unless empty, belongs to the API, and so to no instance.
	APIHost name.Host
	// Solo gives every host name to the node's only instance.
	Solo bool
}

// Hosts returns an instance's hosts under a manifest: first the automatic host, and then the custom ones.
func (s Site) Hosts(i *catalog.Instance, m *manifest.Manifest) []name.Host {
	if !m.HasHosts() {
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

// Authority returns the Host header that an instance's visitors send. That is its first
// custom host that is not a wildcard, or else its automatic host.
func (s Site) Authority(r catalog.Resolved) string {
	hosts := s.Hosts(r.Instance, r.Release.Manifest)
	if len(hosts) == 0 {
		return "localhost"
	}
	host := hosts[slices.IndexFunc(hosts[1:], func(h name.Host) bool { return !h.IsWildcard() })+1]
	return s.AuthorityOf(host)
}

// AuthorityOf returns a host with the port that visitors use, unless their scheme implies it.
func (s Site) AuthorityOf(host name.Host) string {
	if s.Port == 80 && !s.HTTPS || s.Port == 443 && s.HTTPS {
		return string(host)
	}
	return net.JoinHostPort(string(host), strconv.Itoa(s.Port))
}

// Scheme returns the scheme that visitors use.
func (s Site) Scheme() string {
	if s.HTTPS {
		return "https"
	}
	return "http"
}

// URL returns an instance's public address, or nil if it has none.
func (s Site) URL(r catalog.Resolved) *string {
	if r.Release.Manifest.HasHosts() {
		return new(s.Scheme() + "://" + s.Authority(r))
	}
	return nil
}
