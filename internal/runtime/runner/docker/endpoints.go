package docker

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/moby/moby/api/types/network"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// wiring is how a container is connected.
type wiring struct {
	// Endpoints is empty if the container has the machine's network, or none. The node dials the container on the first.
	Endpoints  []endpoint
	ExtraHosts []string
	gateway    netip.Addr // the machine's address on the first endpoint's network
}

// endpoint is a container's place on one network.
type endpoint struct {
	Network  string
	Settings *network.EndpointSettings
}

// wire returns a container's wiring, and makes the networks that it needs. A container
// joins its own networks, and those of the containers that it depends on.
func (r *Runner) wire(ctx context.Context, spec runner.Spec, afresh bool) (w wiring, err error) {
	c := spec.Container
	if spec.Offline || c.Options.Network == manifest.NoNetwork {
		return w, nil
	}
	networks := slices.Clone(c.Networks)
	if len(networks) == 0 && c.Options.Network == "" {
		networks = []runner.Network{{}}
	}
	peers := slices.SortedFunc(slices.Values(c.Peers), func(a, b runner.Peer) int { return cmp.Compare(a.Name, b.Name) })
	for _, peer := range peers {
		if peer.Instance == 0 {
			node, err := r.gateway(ctx, runner.Network{}, afresh)
			if err != nil {
				return w, err
			}
			w.ExtraHosts = append(w.ExtraHosts, peer.Name+":"+node.String())
		} else if !slices.ContainsFunc(networks, peer.Network.Is) {
			networks = append(networks, peer.Network.Visited())
		}
	}
	for i, n := range networks {
		gateway, err := r.gateway(ctx, n, afresh)
		if err == nil && c.IsAlone && i < len(c.Networks) && n.Address == "" && spec.Label.Role == lifecycle.RoleServer {
			n.Address, err = r.stableAddress(ctx, n, gateway, spec.Label.Instance)
		}
		if err != nil {
			return w, err
		}
		w.gateway = cmp.Or(w.gateway, gateway)
		w.Endpoints = append(w.Endpoints, endpoint{Network: r.networkName(n), Settings: settingsOn(n, spec.Label, peers)})
	}
	return w, nil
}

// settingsOn returns a container's settings on one network. Only a server has names there, or a fixed address.
func settingsOn(n runner.Network, label runner.Label, peers []runner.Peer) *network.EndpointSettings {
	settings := new(network.EndpointSettings)
	if label.Role == lifecycle.RoleServer {
		settings.Aliases = append([]string{aliasOf(label.InstanceID)}, n.Aliases...)
		if address, err := netip.ParseAddr(n.Address); err == nil {
			settings.IPAMConfig = &network.EndpointIPAMConfig{IPv4Address: address}
		}
	}
	for _, peer := range peers {
		if peer.Instance != 0 && peer.Network.Is(n) {
			settings.Links = append(settings.Links, aliasOf(peer.Instance)+":"+peer.Name)
		}
	}
	return settings
}
