package proxy

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
)

// balance is an upstream's load, and its replicas if it has any.
type balance struct {
	inFlight, requests atomic.Int64

	replicas atomic.Pointer[[]*Upstream] // nil for a launch's own upstream
	rotation atomic.Uint32
}

// NewBalanced returns an upstream with no launch of its own. It sends each request
// to the least loaded of the replicas that [Upstream.Route] sets.
func NewBalanced(unreachable func()) *Upstream {
	u := &Upstream{cfg: Config{Unreachable: unreachable}}
	u.Route(nil)
	return u
}

// IsBalanced reports whether the upstream comes from [NewBalanced].
func (u *Upstream) IsBalanced() bool { return u.replicas.Load() != nil }

// Route replaces the replicas. Once Route has returned, a removed replica's
// [Upstream.Load] counts every request that the replica will still get.
func (u *Upstream) Route(replicas []*Upstream) { u.replicas.Store(new(slices.Clone(replicas))) }

// Load returns how many requests and connections a replica has now, and how many it has ever had.
func (u *Upstream) Load() (inFlight, total int64) { return u.inFlight.Load(), u.requests.Load() }

// acquire returns the upstream to send to, or nil if there are no replicas. The
// caller must pass the result to finish.
func (u *Upstream) acquire() *Upstream {
	for {
		routed := u.replicas.Load()
		if routed == nil {
			return u
		}
		var best *Upstream
		first := int(u.rotation.Add(1)) // Rotate among replicas with equal load.
		for n := range *routed {
			if next := (*routed)[(first+n)%len(*routed)]; best == nil || next.inFlight.Load() < best.inFlight.Load() {
				best = next
			}
		}
		if best == nil {
			u.cfg.Unreachable()
			return nil
		}
		best.inFlight.Add(1)
		if u.replicas.Load() == routed {
			best.requests.Add(1)
			return best
		}
		best.inFlight.Add(-1)
	}
}

func (u *Upstream) finish(acquired *Upstream) {
	if acquired != u {
		acquired.inFlight.Add(-1)
	}
}

// Adopt wraps a dependent's connection to the app, which another process made, as [Upstream.Splice] would have.
func (u *Upstream) Adopt(conn net.Conn) net.Conn {
	if u.cfg.Guard == nil {
		return conn
	}
	return u.cfg.Guard(conn, false)
}

// Splice connects to one of the app's ports, or for zero to its main listener,
// and passes the connection to use. It fails as [Exchange.Send] does. See [Config.Guard] for forVisitor.
func (u *Upstream) Splice(ctx context.Context, port int, forVisitor bool, use func(net.Conn)) error {
	to := u.acquire()
	if to == nil {
		return ErrUnreachable
	}
	defer u.finish(to)
	conn, err := to.connectTo(ctx, port, forVisitor)
	if err != nil {
		if port == 0 && errors.Is(err, ErrUnreachable) { // A refusal on another port says nothing about the app's readiness.
			to.cfg.Unreachable()
		}
		return err
	}
	defer func() { _ = conn.Close() }()
	use(conn)
	return nil
}
