package docker

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// applyOptions passes on the manifest's table [container]. The manifest has been validated.
func applyOptions(o manifest.Options, config *container.Config, host *container.HostConfig) {
	config.Hostname = o.Hostname
	config.Domainname = o.Domainname
	config.Labels = pairs(o.Labels, "=")
	host.ExtraHosts = append(host.ExtraHosts, o.ExtraHosts...)
	for _, server := range o.DNS {
		address, _ := netip.ParseAddr(server)
		host.DNS = append(host.DNS, address)
	}
	host.DNSSearch = o.DNSSearch
	host.DNSOptions = o.DNSOptions
	host.Tmpfs = pairs(o.Tmpfs, ":")
	for _, text := range o.Ulimits {
		limit, _ := manifest.ParseUlimit(text)
		host.Ulimits = append(host.Ulimits, &container.Ulimit{Name: limit.Name, Soft: limit.Soft, Hard: limit.Hard})
	}
	host.GroupAdd = o.GroupAdd
	host.CapDrop = o.CapDrop
	host.CapAdd = o.CapAdd
	host.ReadonlyRootfs = o.ReadOnly
	host.Privileged = o.Privileged
	host.Sysctls = pairs(o.Sysctls, "=")
	host.SecurityOpt = o.SecurityOpt
	if o.NoNewPrivileges {
		host.SecurityOpt = append(slices.Clip(o.SecurityOpt), "no-new-privileges:true")
	}
	if o.Init {
		host.Init = new(true)
	}
}

// pairs splits each item at its first separator. It returns nil if there is no item.
func pairs(items []string, separator string) (byName map[string]string) {
	for _, item := range items {
		if byName == nil {
			byName = make(map[string]string)
		}
		key, value, _ := strings.Cut(item, separator)
		byName[key] = value
	}
	return byName
}

// publishUDP has the engine publish a container's UDP ports.
func publishUDP(ports []manifest.UDP, config *container.Config, host *container.HostConfig) {
	if len(ports) == 0 {
		return
	}
	config.ExposedPorts, host.PortBindings = make(network.PortSet), make(network.PortMap)
	for _, u := range ports {
		port, _ := network.PortFrom(uint16(u.Port), network.UDP)
		config.ExposedPorts[port] = struct{}{}
		binding := network.PortBinding{HostIP: u.Address().Addr(), HostPort: strconv.Itoa(int(u.Address().Port()))}
		host.PortBindings[port] = append(host.PortBindings[port], binding)
	}
}
