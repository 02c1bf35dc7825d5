package docker

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// projectLabel marks the networks of a project. Its value is the project's instance.
const projectLabel = "host.torpor.project"

// projectRange is where projects' networks get their addresses, a /24 each. The engine never chooses from this range. Its own
// ranges have room for only about 30 networks, which the node should leave to the machine's other users of the engine.
var projectRange = netip.MustParsePrefix("172.16.0.0/16")

// bridges caches what is known of the node's Docker networks.
type bridges struct {
	lock     chan struct{}         // lock guards gateways. It is a channel, so that a caller can stop waiting.
	gateways map[string]netip.Addr // by the network's name, for each network that has been found
}

func (b *bridges) enter(ctx context.Context) (leave func(), _ error) {
	select {
	case b.lock <- struct{}{}:
		return func() { <-b.lock }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// networkName returns the engine's name for a network. A network cannot be changed, so other settings give another name.
func (r *Runner) networkName(n runner.Network) string {
	if n.Project == "" {
		return "torpor-" + r.owner
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t %s", n.Project, n.Name, n.Internal, n.Subnet))
	return fmt.Sprintf("torpor-%s-%.20s-%.20s-%x", r.owner, n.Project.App(), n.Name, sum[:6])
}

// aliasOf returns the name of an instance's servers on their networks.
func aliasOf(instance name.ID) string { return "instance-" + instance.String() }

// Gateway returns the node's address as its containers see it, and makes their network if need be.
func (r *Runner) Gateway(ctx context.Context) (netip.Addr, error) {
	return r.gateway(ctx, runner.Network{}, false)
}

// gateway returns the machine's cached address on a network. It asks the engine, and
// makes the network if need be, if there is no such address or if afresh is true.
func (r *Runner) gateway(ctx context.Context, n runner.Network, afresh bool) (netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	leave, err := r.bridges.enter(ctx)
	if err != nil {
		return netip.Addr{}, r.explain(err)
	}
	defer leave()
	if n.Project != "" {
		r.hasProjects.Store(true)
	}
	key := r.networkName(n)
	if afresh || !r.bridges.gateways[key].IsValid() {
		r.bridges.gateways[key], err = r.findNetwork(ctx, n)
	}
	return r.bridges.gateways[key], r.explain(err)
}

func (r *Runner) findNetwork(ctx context.Context, n runner.Network) (netip.Addr, error) {
	if err := r.makeDirs(); err != nil {
		return netip.Addr{}, err
	}
	found, err := r.engine.NetworkInspect(ctx, r.networkName(n), client.NetworkInspectOptions{})
	if errdefs.IsNotFound(err) {
		if err = r.makeNetwork(ctx, n); err == nil {
			found, err = r.engine.NetworkInspect(ctx, r.networkName(n), client.NetworkInspectOptions{})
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
	return netip.Addr{}, fmt.Errorf("the Docker network %s is not one that this node made: remove it", r.networkName(n))
}

func (r *Runner) makeNetwork(ctx context.Context, n runner.Network) error {
	create := func(subnet netip.Prefix) error {
		options := client.NetworkCreateOptions{Driver: "bridge", Internal: n.Internal, Labels: map[string]string{OwnerLabel: r.owner}}
		if n.Project != "" {
			options.Labels[projectLabel] = string(n.Project)
		}
		if subnet.IsValid() {
			options.IPAM = &network.IPAM{Config: []network.IPAMConfig{{Subnet: subnet, Gateway: subnet.Addr().Next()}}}
		}
		if subnet.IsValid() && !n.Subnet.IsValid() {
			options.IPAM.Config[0].IPRange = engineHalf(subnet)
		}
		_, err := r.engine.NetworkCreate(ctx, r.networkName(n), options)
		return err
	}
	if n.Project == "" {
		return create(netip.Prefix{})
	}
	if n.Subnet.IsValid() {
		if slices.ContainsFunc(routedRanges(), n.Subnet.Overlaps) {
			return fault.Conflict.Errorf("this machine uses addresses in %s already: "+
				"remove the network that has them, with `docker compose down` or `torpor compose down`, or choose another subnet", n.Subnet)
		}
		return create(n.Subnet)
	}
	routed := routedRanges()
	for third := range 256 {
		address := projectRange.Addr().As4()
		address[2] = byte(third)
		subnet := netip.PrefixFrom(netip.AddrFrom4(address), 24)
		if slices.ContainsFunc(routed, subnet.Overlaps) {
			continue
		}
		if err := create(subnet); !errdefs.IsPermissionDenied(err) { // That is how the engine refuses a range that has just been taken.
			return err
		}
	}
	return create(netip.Prefix{})
}

// routedRanges returns the IPv4 ranges that the machine has a route to, other than by its default route.
func routedRanges() (ranges []netip.Prefix) {
	const destination, mask = 1, 7             // the columns
	table, _ := os.ReadFile("/proc/net/route") // Without it, the engine still refuses the ranges of its own networks.
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) <= mask {
			continue
		}
		bits, _ := net.IPMask(routeAddress(fields[mask]).AsSlice()).Size()
		if bits >= 8 { // A VPN replaces the default route with a few larger ranges.
			ranges = append(ranges, netip.PrefixFrom(routeAddress(fields[destination]), bits))
		}
	}
	return ranges
}

// routeAddress reads an address as /proc/net/route has it. It returns 0.0.0.0 for the text of the heading.
func routeAddress(hex string) netip.Addr {
	number, _ := strconv.ParseUint(hex, 16, 32)
	return netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(number))))
}

// sweepNetworks removes the networks of projects that have no container left, running or kept. If a start
// is just about to use one, it finds the network missing and makes it again. The next sweep finds any that stays.
func (r *Runner) sweepNetworks() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*quickCall)
	defer cancel()
	leave, err := r.bridges.enter(ctx)
	if err != nil {
		return
	}
	defer leave()
	own := client.Filters{}.Add("label", OwnerLabel+"="+r.owner)
	networks, err := r.engine.NetworkList(ctx, client.NetworkListOptions{Filters: own.Clone().Add("label", projectLabel)})
	if err != nil || len(networks.Items) == 0 {
		return
	}
	r.hasProjects.Store(true)
	containers, err := r.engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: own})
	if err != nil {
		return
	}
	used := make(map[string]bool)
	for _, c := range containers.Items {
		if c.NetworkSettings != nil {
			for joined := range c.NetworkSettings.Networks {
				used[joined] = true
			}
		}
	}
	for _, n := range networks.Items {
		if !used[n.Name] {
			delete(r.bridges.gateways, n.Name)
			if _, err := r.engine.NetworkRemove(ctx, n.ID, client.NetworkRemoveOptions{}); err == nil {
				_ = os.Remove(r.path(addressesDir, n.Name)) // Not every network has one.
			}
		}
	}
}
