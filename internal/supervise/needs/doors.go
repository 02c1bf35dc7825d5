package needs

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"net/netip"
	"strconv"
	"sync"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Doors' ports lie below apps' own, and below those of outgoing connections,
// so that a successor is likely to get the same ones again.
const (
	firstPort = 12000
	portCount = 8000
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// doors are the listeners by which launches reach their dependencies' gates.
type doors struct {
	node   name.ID // keeps two nodes on a machine from choosing the same ports
	server *tcp.Server
	guard  *portguard.Guard // nil if nothing keeps other apps from a door

	mu   sync.Mutex
	open map[way]*door
}

// way is where a door leads, and the address that it is on, unless that is loopback.
type way struct {
	tcp.Target
	host netip.Addr
}

type door struct {
	*tcp.Listener
	port, users int
	unguarded   bool // it was inherited and takes no filter, so no new launch is sent to it
}

// use returns a door to a target: on a port, unless that is zero.
func (d *doors) use(target way, port int) (_ runner.Link, release func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	used := d.open[target]
	if used == nil || port != 0 && port != used.port || port == 0 && used.unguarded {
		if used, err = d.listen(target, port); err != nil {
			return runner.Link{}, nil, fmt.Errorf("open a way to %s: %w", target.Instance, err)
		}
		d.open[target] = used
	}
	used.users++
	return runner.Link{Instance: target.Instance, Index: target.Index, Port: used.port, Host: target.host}, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		used.users--
		if used.users > 0 {
			return
		}
		used.Close()
		if d.open[target] == used {
			delete(d.open, target)
		}
	}, nil
}

func (d *doors) listen(target way, port int) (_ *door, err error) {
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, d.node, target.Target) // A hash takes anything.
	for n := range portCount {
		tried := cmp.Or(port, firstPort+(int(hash.Sum32()%portCount)+n)%portCount)
		var l *tcp.Listener
		if l, err = d.server.Listen(netip.AddrPortFrom(cmp.Or(target.host, loopback), uint16(tried)), target.Target); err == nil {
			return d.protect(&door{Listener: l, port: tried}, target.Instance)
		}
		if port != 0 || !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return nil, err
}

// protect keeps out of a door whoever could not connect to its instance directly.
func (d *doors) protect(opened *door, instance name.Instance) (*door, error) {
	if d.guard == nil {
		return opened, nil
	}
	// A listener that takes no filter was inherited from an older node, and launches depend on it.
	err := d.guard.ProtectListener(opened, instance)
	opened.unguarded = errors.Is(err, syscall.EOPNOTSUPP) || errors.Is(err, syscall.ENOPROTOOPT)
	if err != nil && !opened.unguarded {
		opened.Close()
		return nil, err
	}
	return opened, nil
}

func targetsOf(r catalog.Resolved) (targets []tcp.Target) {
	m := r.Release.Manifest
	for index := range m.TCP {
		targets = append(targets, tcp.Target{Instance: r.Name, Index: index})
	}
	if m.Serves() {
		targets = append(targets, tcp.Target{Instance: r.Name, Index: tcp.HTTP})
	}
	return targets
}

// variables returns those that lead to one port of a dependency. The first of
// its ports also gives the plain ones.
func variables(prefix string, m *manifest.Manifest, index int, host string, number int) (env []string) {
	port := strconv.Itoa(number)
	if index == 0 || len(m.TCP) == 0 {
		env = append(env, prefix+"HOST="+host, prefix+"PORT="+port)
	}
	if index == tcp.HTTP {
		return append(env, prefix+"URL=http://"+host+":"+port)
	}
	if own := m.TCP[index].Port; own != 0 {
		return append(env, prefix+"PORT_"+strconv.Itoa(own)+"="+port)
	}
	return env
}

func ownPort(m *manifest.Manifest, index int) int {
	if index == tcp.HTTP {
		return m.Port
	}
	return m.TCP[index].Port
}
