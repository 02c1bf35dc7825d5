package compose

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// notHTTP lists the usual ports of other protocols, and of HTTP under TLS.
var notHTTP = []uint32{
	21, 22, 25, 53, 110, 143, 389, 443, 445, 465, 587, 636, 993, 995, 1025, 1433, 1521, 1883, 2181, 2222, 3306,
	4222, 5222, 5432, 5672, 6379, 6432, 7687, 8443, 8883, 9042, 9092, 11211, 22000, 25565, 26257, 27017,
}

// setPorts makes one port the app's HTTP port, and publishes the others as TCP ports.
func (c *conversion) setPorts() {
	ports := slices.DeleteFunc(slices.Clone(c.service.Ports), func(p types.ServicePortConfig) bool {
		other := cmp.Or(p.Protocol, "tcp") != "tcp"
		if other {
			c.warnf("ports: %d/%s cannot be honoured: only TCP is carried", p.Target, p.Protocol)
		}
		return other
	})
	c.doc.Port = httpPort(ports)
	for _, p := range ports {
		if int(p.Target) == c.doc.Port {
			c.noteHTTP(p)
		} else {
			c.addTCP(int(p.Target), c.address(p))
		}
	}
	for _, exposed := range c.service.Expose {
		if port, err := strconv.Atoi(strings.TrimSuffix(exposed, "/tcp")); err != nil {
			c.warnf("expose: %s cannot be honoured: list single TCP ports", exposed)
		} else if port != c.doc.Port {
			c.addTCP(port, "")
		}
	}
	if c.doc.Port == 0 {
		c.doc.Public, c.doc.Listen = new(false), string(manifest.ListenNone)
	}
}

// httpPort returns the port that is declared as HTTP, or else the first port that could be HTTP, or zero.
func httpPort(ports []types.ServicePortConfig) int {
	var guess uint32
	for _, p := range ports {
		if strings.EqualFold(p.AppProtocol, "http") {
			return int(p.Target)
		}
		if p.AppProtocol == "" && !slices.Contains(notHTTP, p.Target) {
			guess = cmp.Or(guess, p.Target)
		}
	}
	return int(guess)
}

func (c *conversion) noteHTTP(p types.ServicePortConfig) {
	if p.Published != "" {
		c.warnf("ports: %d is served as HTTP at the app's host name, and not on port %s; if it is not HTTP, give it app_protocol: tcp", p.Target, p.Published)
	}
	if ip, err := netip.ParseAddr(p.HostIP); err == nil && !ip.IsUnspecified() {
		c.warnf("ports: %d is not kept to %s: whoever can reach the node can reach it", p.Target, ip)
	}
}

// address returns the address on which to publish a port, or "" if it cannot be published.
func (c *conversion) address(p types.ServicePortConfig) string {
	if port, err := strconv.Atoi(p.Published); err != nil || port == 0 {
		c.warnf("ports: %d is not published, as it names no single port of the machine's: write %[1]d:%[1]d", p.Target)
		return ""
	}
	return net.JoinHostPort(cmp.Or(strings.Trim(p.HostIP, "[]"), "127.0.0.1"), p.Published)
}

func (c *conversion) addTCP(port int, publish string) {
	switch i := slices.IndexFunc(c.doc.TCP, func(t tcp) bool { return t.Port == port }); {
	case i < 0:
		c.doc.TCP = append(c.doc.TCP, tcp{Port: port, Publish: publish})
	case c.doc.TCP[i].Publish == "":
		c.doc.TCP[i].Publish = publish
	case publish != "":
		c.warnf("ports: %d is published at %s alone, and not at %s", port, c.doc.TCP[i].Publish, publish)
	}
}
