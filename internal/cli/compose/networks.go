package compose

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/cli/detect"
	"github.com/torpor-host/torpor/internal/core/manifest"
)

// checkNetworks refuses what the project's networks cannot be given.
func (pl *planner) checkNetworks() {
	for _, key := range slices.Sorted(maps.Keys(pl.spec.Networks)) {
		n := pl.spec.Networks[key]
		var users []types.ServiceConfig
		for _, service := range pl.ordered {
			if _, joins := pl.spec.Services[service].Networks[key]; joins {
				users = append(users, pl.spec.Services[service])
			}
		}
		refuseIf := func(applies bool, child, reason string) {
			if applies && len(users) > 0 {
				pl.refuse(Obstacle{Key: "networks." + key + "." + child, Reason: reason})
			}
		}
		// Such a network is there for Traefik to reach the services, which the node does without it.
		isForProxy := slices.ContainsFunc(users, hasTraefikLabels)
		refuseIf(bool(n.External) && !isForProxy, "external", "a project has only networks of its own, on which it reaches no other container; "+
			"to reach another app, name it in the needs of x-torpor")
		refuseIf(cmp.Or(n.Driver, "bridge") != "bridge", "driver", "is "+n.Driver+", and a project's networks are bridges")
		refuseIf(len(n.DriverOpts) > 0, "driver_opts", "cannot be honoured")
		refuseIf(n.EnableIPv6 != nil && *n.EnableIPv6 || n.EnableIPv4 != nil && !*n.EnableIPv4, "enable_ipv6", "a project's networks have IPv4 alone")
		_, isPlain := subnetOf(n)
		refuseIf(!isPlain, "ipam", "only one IPv4 subnet can be honoured, with its first address as the gateway")
		refuseIf(pl.opts.IsPreview && len(n.Ipam.Config) > 0, "ipam", "a preview cannot have the same subnet as the project")
	}
}

// subnetOf returns a network's subnet, or "". It reports false if the network asks for more than that.
func subnetOf(n types.NetworkConfig) (subnet string, isPlain bool) {
	if len(n.Ipam.Config) == 0 {
		return "", cmp.Or(n.Ipam.Driver, "default") == "default"
	}
	pool := n.Ipam.Config[0]
	prefix, err := netip.ParsePrefix(pool.Subnet)
	if err != nil || !prefix.Addr().Is4() {
		return "", false
	}
	first := prefix.Masked().Addr().Next().String()
	return pool.Subnet, len(n.Ipam.Config) == 1 && cmp.Or(n.Ipam.Driver, "default") == "default" &&
		cmp.Or(pool.Gateway, first) == first && pool.IPRange == "" && len(pool.AuxiliaryAddresses) == 0
}

func (c *conversion) setNetworks() {
	switch mode := c.service.NetworkMode; mode {
	case "":
	case string(manifest.HostNetwork), string(manifest.NoNetwork):
		c.doc.Container.Network = manifest.ContainerNetwork(mode)
		if c.opts.IsPreview && mode == string(manifest.HostNetwork) {
			c.refusef("", "network_mode is host, where a preview would meet the project itself")
		}
		return
	default:
		if mode != "bridge" && mode != "default" {
			c.refusef("network_mode", "is %s, and a service cannot share another container's network", mode)
		}
		c.doc.Networks = []network{{Name: "bridge"}} // On Docker's own bridge, a container has no name.
		return
	}
	for _, key := range slices.Sorted(maps.Keys(c.service.Networks)) {
		config, exists := c.spec.Networks[key]
		if !exists {
			c.refusef("", "it joins the network %s, which the project does not declare: add it under networks", key)
		}
		own := cmp.Or(c.service.Networks[key], new(types.ServiceNetworkConfig))
		if own.Ipv6Address+own.MacAddress+own.InterfaceName != "" || len(own.DriverOpts)+len(own.LinkLocalIPs) > 0 || own.GatewayPriority != 0 {
			c.refusef("networks."+key, "only aliases and ipv4_address can be honoured")
		}
		joined := network{Name: key, Internal: config.Internal, Aliases: c.namesOn(own)}
		if subnet, _ := subnetOf(config); subnet != "" && !c.opts.IsPreview {
			joined.Subnet, joined.Address = subnet, own.Ipv4Address
		} else if own.Ipv4Address != "" && !c.opts.IsPreview {
			c.refusef("networks."+key+".ipv4_address", "the network has no subnet in this file")
		}
		c.doc.Networks = append(c.doc.Networks, joined)
	}
}

// namesOn returns the names by which the other services on a network reach this one.
func (c *conversion) namesOn(own *types.ServiceNetworkConfig) []string {
	s := c.service
	names := append([]string{s.ContainerName, s.Hostname, c.spec.Name + "-" + s.Name + "-1"}, own.Aliases...)
	if own.UseServiceNameAlias == nil || *own.UseServiceNameAlias {
		names = append(names, s.Name, string(detect.Name(s.Name))) // The second is in the variables of its dependents.
	}
	for _, other := range c.spec.Services {
		for _, link := range other.Links {
			if alias, isOwn := strings.CutPrefix(link, s.Name+":"); isOwn {
				names = append(names, alias)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(n string) bool { return n == "" })
}

func (c *conversion) sharesNetworkWith(other *conversion) bool {
	return slices.ContainsFunc(c.doc.Networks, func(own network) bool {
		return slices.ContainsFunc(other.doc.Networks, func(n network) bool { return n.Name == own.Name })
	})
}
