package edge

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
)

// originOf returns where a request comes from. Its X-Forwarded headers count
// only if the connection is from a trusted proxy or a relay.
func originOf(c *connection, r *http.Request, trusted manifest.Networks) (proxy.Origin, netip.Addr) {
	origin := proxy.OriginOf(r)
	switch {
	case c.kind == relay:
		return proxy.Origin{
			Client: r.Header.Get(proxy.ForwardedFor), Trusted: true,
			Host:   cmp.Or(r.Header.Get(proxy.ForwardedHost), origin.Host),
			Scheme: cmp.Or(r.Header.Get(proxy.ForwardedProto), origin.Scheme),
		}, netip.Addr{}
	case !trusted.Contains(c.address):
		return origin, c.address
	}
	if scheme := strings.ToLower(lastEntry(r.Header[proxy.ForwardedProto])); scheme == "http" || scheme == "https" {
		origin.Scheme = scheme
	}
	if host := lastEntry(r.Header[proxy.ForwardedHost]); host != "" && httpguts.ValidHostHeader(host) {
		origin.Host = host
	}
	client := clientBehind(c.address, r.Header[proxy.ForwardedFor], trusted)
	origin.Client, origin.Trusted = "", true
	if client.IsValid() {
		origin.Client = client.String()
	}
	return origin, client
}

// clientBehind follows X-Forwarded-For from its right end, for as long as each entry was written by a trusted
// proxy. If such an entry is not an address, the client is unknown, and must not be taken for the proxy.
func clientBehind(hop netip.Addr, lines []string, trusted manifest.Networks) netip.Addr {
	for _, line := range slices.Backward(lines) {
		for line != "" && trusted.Contains(hop) {
			var entry string
			line, entry = cutLast(line)
			if entry != "" {
				hop = parseHop(entry)
			}
		}
	}
	return hop
}

// parseHop reads an address, to which some proxies add the port.
func parseHop(entry string) netip.Addr {
	address, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(entry, "["), "]"))
	if err != nil {
		withPort, _ := netip.ParseAddrPort(entry) // After an error the address is invalid, which means unknown.
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}

// lastEntry returns the nearest proxy's entry in a header to which each proxy appends.
func lastEntry(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	_, entry := cutLast(lines[len(lines)-1])
	return entry
}

func cutLast(list string) (rest, last string) {
	comma := strings.LastIndexByte(list, ',')
	return list[:max(comma, 0)], strings.TrimSpace(list[comma+1:])
}
