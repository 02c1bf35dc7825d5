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
	4222, 5044, 5222, 5432, 5672, 6379, 6432, 7687, 8443, 8883, 9042, 9092, 9300, 11211, 22000, 25565, 26257, 27017,
}

// setPorts makes one port the app's HTTP port, and publishes the others.
func (c *conversion) setPorts() {
	ports := c.service.Ports
	if !slices.ContainsFunc(c.doc.Networks, func(n network) bool { return !n.Internal }) { // Docker publishes nothing for such a service either.
		ports = nil
	}
	c.chooseHTTP(ports)
	for _, p := range ports {
		switch protocol := cmp.Or(p.Protocol, "tcp"); {
		case protocol == "tcp" && c.isHTTP && int(p.Target) == c.doc.Port:
			c.noteHTTP(p, ports)
		case protocol == "tcp":
			c.addTCP(int(p.Target), c.address(p))
		case protocol != "udp":
			c.refusef("ports", "%d/%s cannot be published", p.Target, protocol)
		default:
			if address := c.address(p); address != "" {
				c.doc.UDP = append(c.doc.UDP, port{Port: int(p.Target), Publish: address})
			}
		}
	}
	for _, exposed := range c.service.Expose { // A project's services reach all of each other's ports, so this says only which to wait for.
		if number, err := strconv.Atoi(strings.TrimSuffix(exposed, "/tcp")); err == nil && number != c.doc.Port {
			c.addTCP(number, "")
		}
	}
	switch {
	case c.isHTTP && c.doc.Port == 0:
		c.doc.Listen = string(manifest.ListenPort)
	case !c.isHTTP:
		c.doc.Public, c.doc.Listen = new(false), string(manifest.ListenNone)
	}
	if c.doc.Scale.Min > 1 && !c.isHTTP {
		c.refusef("deploy.replicas", "only a service with an HTTP port can have more than one")
		c.doc.Scale.Min = 0
	}
}

// chooseHTTP decides whether the service serves HTTP, and on which port. A port of zero leaves that to the image.
func (c *conversion) chooseHTTP(ports []types.ServicePortConfig) {
	ownPort, _ := lookUp[int](c.own, "port")
	ownListen, _ := lookUp[string](c.own, "listen")
	if c.runsOnce || ownListen == string(manifest.ListenNone) {
		return
	}
	c.doc.Port = cmp.Or(ownPort, c.routedPort(), httpPort(ports))
	c.isHTTP = c.doc.Port != 0 || c.hasOwnHosts() || hasTraefikLabels(c.service)
}

// httpPort returns the port that is declared as HTTP, or else the first port that could be HTTP, or zero.
func httpPort(ports []types.ServicePortConfig) int {
	var guess uint32
	for _, p := range ports {
		if strings.EqualFold(p.AppProtocol, "http") {
			return int(p.Target)
		}
		hasUDP := slices.ContainsFunc(ports, func(other types.ServicePortConfig) bool { return other.Target == p.Target && other.Protocol == "udp" })
		if p.AppProtocol == "" && !hasUDP && !slices.Contains(notHTTP, p.Target) {
			guess = cmp.Or(guess, p.Target)
		}
	}
	return int(guess)
}

// noteHTTP says where the HTTP port is served. If the file keeps that port to the machine itself, so does the app.
func (c *conversion) noteHTTP(p types.ServicePortConfig, all []types.ServicePortConfig) {
	if p.Published != "" && !c.hasOwnHosts() && !hasTraefikLabels(c.service) {
		c.notef("port %d is served as HTTP at the app's host name, and not on port %s; if it is not HTTP, give it app_protocol: tcp", p.Target, p.Published)
	}
	isOpen := func(other types.ServicePortConfig) bool { return other.Target == p.Target && isOnEveryAddress(other) }
	isRouted := len(traefikLabels(c.service).under("http.routers")) > 0
	switch ip, _ := netip.ParseAddr(strings.Trim(p.HostIP, "[]")); {
	case slices.ContainsFunc(all, isOpen), c.hasOwnHosts(), c.setsAccess("allow", "basic_auth", "forward_auth"), isRouted:
	case ip.IsLoopback():
		c.doc.Access.Allow = []string{"127.0.0.0/8", "::1"}
		c.notef("port %d is published on %s, so only the node's own machine is admitted; hosts or access.allow in x-torpor opens it", p.Target, ip)
	default:
		c.refusef("ports", "%d is published on %s alone, and the node serves every app on all of its addresses: set access.allow in x-torpor", p.Target, ip)
	}
}

// isOnEveryAddress reports whether Docker would publish a port on all of the machine's addresses.
func isOnEveryAddress(p types.ServicePortConfig) bool { return isEveryAddress(p.HostIP) }

func isEveryAddress(host string) bool {
	ip, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return host == "" || ip.IsUnspecified()
}

// hasOwnHosts reports whether x-torpor gives the service its hosts.
func (c *conversion) hasOwnHosts() bool {
	_, isSet := c.own["hosts"]
	return isSet
}

// setsAccess reports whether x-torpor has any of some keys of the table access.
func (c *conversion) setsAccess(keys ...string) bool {
	own, _ := lookUp[table](c.own, "access")
	return slices.ContainsFunc(keys, func(key string) bool { return own[key] != nil })
}

// address returns the address on which to publish a port, or "" if it is not published.
func (c *conversion) address(p types.ServicePortConfig) string {
	if c.opts.IsPreview {
		return ""
	}
	if number, err := strconv.Atoi(p.Published); err != nil || number == 0 {
		c.notef("port %d is not published, as it names no single port of the machine's: write %[1]d:%[1]d", p.Target)
		return ""
	}
	host := strings.Trim(p.HostIP, "[]")
	if host == "" && c.record.PublicPorts {
		host = "0.0.0.0"
	} else if host == "" {
		host = "127.0.0.1"
		c.notef("port %s/%s is published on 127.0.0.1; --public-ports opens it to other machines, as Docker does", p.Published, cmp.Or(p.Protocol, "tcp"))
	}
	return net.JoinHostPort(host, p.Published)
}

func (c *conversion) addTCP(number int, publish string) {
	switch i := slices.IndexFunc(c.doc.TCP, func(p port) bool { return p.Port == number }); {
	case i < 0:
		c.doc.TCP = append(c.doc.TCP, port{Port: number, Publish: publish})
	case c.doc.TCP[i].Publish == "":
		c.doc.TCP[i].Publish = publish
	case publish != "" && publish != c.doc.TCP[i].Publish:
		c.refusef("ports", "%d can be published at %s, and not at %s too", number, c.doc.TCP[i].Publish, publish)
	}
}
