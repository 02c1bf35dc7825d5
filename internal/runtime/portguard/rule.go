package portguard

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"structs"
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// reachable lists the instances that a launch may connect to: its own instance or its project,
// and then its dependencies. Unused entries are zero.
type reachable [1 + manifest.MaxNeeds]uint64

// admission says who may connect to a listener, in the layout that the programs read.
type admission struct {
	_        structs.HostLayout
	Instance uint64 // the instance that the listener belongs to
	// An IPv4 address is on a container's bridge if, with Mask applied, it equals Bridge. Both are in network order.
	Bridge, Mask [4]byte
	Open         uint64 // 1 to admit anyone
	Project      uint64 // the instance's project, or the instance again if it has none
}

// rule has a launch's settings, in the layout that the programs read.
type rule struct {
	_         structs.HostLayout
	Admission admission
	Reachable reachable
}

// These are the offsets at which the programs find the fields. A rule begins with its admission.
const (
	instanceOffset  = int16(unsafe.Offsetof(admission{}.Instance))
	bridgeOffset    = int16(unsafe.Offsetof(admission{}.Bridge))
	maskOffset      = int16(unsafe.Offsetof(admission{}.Mask))
	openOffset      = int16(unsafe.Offsetof(admission{}.Open))
	projectOffset   = int16(unsafe.Offsetof(admission{}.Project))
	reachableOffset = int32(unsafe.Offsetof(rule{}.Reachable))
)

// newRules creates the map that has a rule for each cgroup. A rule is freed with its cgroup.
func newRules() (*ebpf.Map, error) {
	return ebpf.NewMap(&ebpf.MapSpec{Name: "torpor_rules", Type: ebpf.CGroupStorage, KeySize: 8, ValueSize: uint32(unsafe.Sizeof(rule{}))})
}

func (g *Guard) ruleFor(r runner.Reach, gateway netip.Addr) (rule, error) {
	if len(r.Needs) > manifest.MaxNeeds {
		return rule{}, fmt.Errorf("it needs %d instances, and a rule holds %d", len(r.Needs), manifest.MaxNeeds)
	}
	var made rule
	made.Admission.Instance = g.identify(r.Instance)
	made.Admission.Bridge = [4]byte{255, 255, 255, 255} // With a mask of zeros, no address matches.
	made.Admission.Project = made.Admission.Instance
	if r.Project != "" {
		made.Admission.Project = g.identify(r.Project)
	}
	made.Reachable[0] = made.Admission.Project
	for i, needed := range r.Needs {
		made.Reachable[1+i] = g.identify(needed)
	}
	if r.Open {
		made.Admission.Open = 1
	}
	if !gateway.IsValid() {
		return made, nil
	}
	bridge, err := networkOf(gateway)
	if err != nil {
		return rule{}, err
	}
	made.Admission.Bridge = bridge.Addr().As4()
	made.Admission.Mask = [4]byte(net.CIDRMask(bridge.Bits(), 32))
	return made, nil
}

// identify returns the non-zero number that stands for an instance. For an
// empty name it returns a new random number.
func (g *Guard) identify(instance name.Instance) uint64 {
	if instance == "" {
		return uint64(name.NewID()) | 1
	}
	sum := sha256.Sum256([]byte(g.scope + "\x00" + string(instance)))
	return binary.LittleEndian.Uint64(sum[:]) | 1
}

// networkOf returns the IPv4 network of this machine that contains an address.
func networkOf(address netip.Addr) (netip.Prefix, error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return netip.Prefix{}, err
	}
	for _, own := range all {
		if network, err := netip.ParsePrefix(own.String()); err == nil && address.Is4() && network.Contains(address) {
			return network.Masked(), nil
		}
	}
	return netip.Prefix{}, fmt.Errorf("no interface of this machine is on the network of %s", address)
}
