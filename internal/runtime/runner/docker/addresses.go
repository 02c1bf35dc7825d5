package docker

import (
	"context"
	"net/netip"
	"os"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// A proxy such as nginx looks a service up once, and uses that address for as long as it runs. So a service that never has two
// servers gets the same address in each. Those addresses are the lower half of a network's /24, and the engine assigns the upper.

const (
	addressesDir = "addresses"

	firstStable = 2 // The first address is the machine's.
	firstEngine = 128
)

// addressees lists the instances that have had a stable address on a network, in the order of those addresses.
type addressees []name.Instance

// engineHalf returns the part of a /24 from which the engine assigns addresses.
func engineHalf(subnet netip.Prefix) netip.Prefix {
	return netip.PrefixFrom(withLastByte(subnet.Addr(), firstEngine), 25)
}

func withLastByte(address netip.Addr, last int) netip.Addr {
	bytes := address.As4()
	bytes[3] = byte(last)
	return netip.AddrFrom4(bytes)
}

// stableAddress returns an instance's own address on a network, given the machine's there. It
// returns "" if the node did not choose the network's addresses, or has none left.
func (r *Runner) stableAddress(ctx context.Context, n runner.Network, gateway netip.Addr, instance name.Instance) (string, error) {
	if n.Project == "" || n.Subnet.IsValid() || !projectRange.Contains(gateway) {
		return "", nil
	}
	leave, err := r.bridges.enter(ctx)
	if err != nil {
		return "", err
	}
	defer leave()
	path := r.path(addressesDir, r.networkName(n))
	all, err := load[addressees](path)
	if err != nil {
		return "", err
	}
	if !slices.Contains(all, instance) {
		if firstStable+len(all) == firstEngine {
			return "", nil
		}
		all = append(all, instance)
		if err := os.MkdirAll(r.path(addressesDir), 0o700); err != nil {
			return "", err
		}
		if err := save(path, all); err != nil {
			return "", err
		}
	}
	return withLastByte(gateway, firstStable+slices.Index(all, instance)).String(), nil
}
