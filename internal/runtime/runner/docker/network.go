package docker

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/name"
)

// bridge caches what is known of the node's Docker network.
type bridge struct {
	lock    chan struct{} // lock guards gateway. It is a channel, so that a caller can stop waiting.
	gateway netip.Addr    // not valid until the network has been found
}

func (r *Runner) networkName() string { return "torpor-" + r.owner }

// aliasOf returns the name of an instance's servers on the network.
func aliasOf(instance name.ID) string { return "instance-" + instance.String() }

// Gateway returns the node's address as its containers see it, and makes their network if need be.
func (r *Runner) Gateway(ctx context.Context) (netip.Addr, error) { return r.gateway(ctx, false) }

// gateway returns the cached address. It asks the engine if there is none, or if afresh is true.
func (r *Runner) gateway(ctx context.Context, afresh bool) (_ netip.Addr, err error) {
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	select {
	case r.bridge.lock <- struct{}{}:
		defer func() { <-r.bridge.lock }()
	case <-ctx.Done():
		return netip.Addr{}, r.explain(ctx.Err())
	}
	if afresh || !r.bridge.gateway.IsValid() {
		r.bridge.gateway, err = r.findNetwork(ctx)
	}
	return r.bridge.gateway, r.explain(err)
}

func (r *Runner) findNetwork(ctx context.Context) (netip.Addr, error) {
	if err := r.makeDirs(); err != nil {
		return netip.Addr{}, err
	}
	found, err := r.engine.NetworkInspect(ctx, r.networkName(), client.NetworkInspectOptions{})
	if errdefs.IsNotFound(err) {
		_, err = r.engine.NetworkCreate(ctx, r.networkName(), client.NetworkCreateOptions{Driver: "bridge", Labels: map[string]string{OwnerLabel: r.owner}})
		if err == nil {
			found, err = r.engine.NetworkInspect(ctx, r.networkName(), client.NetworkInspectOptions{})
		}
	}
	if err != nil {
		return netip.Addr{}, fmt.Errorf("make a network for containers: %w", err)
	}
	for _, subnet := range found.Network.IPAM.Config {
		if subnet.Gateway.Is4() && found.Network.Labels[OwnerLabel] == r.owner {
			return subnet.Gateway, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("the Docker network %s is not one that this node made: remove it", r.networkName())
}
