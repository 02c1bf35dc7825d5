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

// The links' ports are below the range for apps and the range for outgoing connections,
// so that the next node process is likely to get the same ports again.
const (
	firstPort = 12000
	portCount = 8000
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// listeners are the node's ports through which launches connect to their dependencies. A connection
// to one goes through the dependency's gate, so it waits during a wake or a swap.
type listeners struct {
	node   name.ID // node keeps two nodes on one machine from choosing the same ports.
	server *tcp.Server
	guard  *portguard.Guard // guard keeps other apps from connecting. It may be nil.

	mu   sync.Mutex
	open map[route]*listener
}

// route is a listener's target, with the address to listen on. A zero host means loopback.
type route struct {
	tcp.Target
	host netip.Addr
}

type listener struct {
	*tcp.Listener
	port, users int
	unguarded   bool // unguarded means that the listener was inherited and cannot be guarded. No new launch is sent to it.
}

// use returns a link to a target, which stays open until drop is called. The
// link is on the given port, or on any port if that is zero.
func (d *listeners) use(target route, port int) (_ runner.Link, drop func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	used := d.open[target]
	if used == nil || port != 0 && port != used.port || port == 0 && used.unguarded {
		if used, err = d.listen(target, port); err != nil {
			return runner.Link{}, nil, fmt.Errorf("open a link to %s: %w", target.Instance, err)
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

func (d *listeners) listen(target route, port int) (_ *listener, err error) {
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, d.node, target.Target) // Writing to a hash cannot fail.
	for n := range portCount {
		tried := cmp.Or(port, firstPort+(int(hash.Sum32()%portCount)+n)%portCount)
		var l *tcp.Listener
		if l, err = d.server.Listen(netip.AddrPortFrom(cmp.Or(target.host, loopback), uint16(tried)), target.Target); err == nil {
			return d.protect(&listener{Listener: l, port: tried}, target.Instance)
		}
		if port != 0 || !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return nil, err
}

// protect refuses the listener to any app that may not connect to the instance directly.
func (d *listeners) protect(opened *listener, instance name.Instance) (*listener, error) {
	if d.guard == nil {
		return opened, nil
	}
	// A listener that cannot be guarded was inherited from an older node. It stays
	// open, because running launches use it.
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

// variables returns the environment variables for one port of a dependency. The
// dependency's first port also sets the plain HOST and PORT variables.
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
