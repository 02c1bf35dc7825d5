package portguard

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"structs"
	"syscall"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// Listener is a listening socket with an IPv4 address. It must be plain TCP,
// since a Multipath TCP socket cannot have a filter.
type Listener interface {
	syscall.Conn
	Addr() net.Addr
}

// endpoint is a listener's address, in network byte order.
type endpoint struct {
	_       structs.HostLayout
	Address [4]byte
	Port    [2]byte
	_       [2]byte
}

// newEndpoints creates the map from each of the node's listeners to its admission. An entry is never deleted,
// because the listener may have passed to a successor. The next listener on the same address replaces the
// entry.
func newEndpoints() (*ebpf.Map, error) {
	const (
		onDemand = 1       // BPF_F_NO_PREALLOC
		most     = 1 << 16 // more than there are ports for such listeners
	)
	return ebpf.NewMap(&ebpf.MapSpec{
		Name: "torpor_ends", Type: ebpf.Hash, Flags: onDemand, MaxEntries: most,
		KeySize: uint32(unsafe.Sizeof(endpoint{})), ValueSize: uint32(unsafe.Sizeof(admission{})),
	})
}

// ProtectListener guards a listener that the node has opened for an instance, as if a launch of that instance
// had opened it. The listener must be on loopback, or on the machine's address on a container bridge.
func (g *Guard) ProtectListener(l Listener, instance name.Instance) error {
	if err := g.protectListener(l, instance); err != nil {
		return fmt.Errorf("guard the listener at %s: %w", l.Addr(), err)
	}
	return nil
}

func (g *Guard) protectListener(l Listener, instance name.Instance) error {
	address, err := netip.ParseAddrPort(l.Addr().String())
	if err != nil || !address.Addr().Is4() {
		return syscall.EAFNOSUPPORT
	}
	var gateway netip.Addr
	if !address.Addr().IsLoopback() {
		gateway = address.Addr()
	}
	rule, err := g.ruleFor(runner.Reach{Instance: instance}, gateway)
	if err != nil {
		return err
	}
	key := endpoint{Address: address.Addr().As4()}
	binary.BigEndian.PutUint16(key.Port[:], address.Port())
	if err := g.endpoints.Put(&key, &rule.Admission); err != nil {
		return err
	}
	return link.AttachSocketFilter(l, g.filter)
}
