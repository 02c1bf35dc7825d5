package ownership

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

var errUnleased = errors.New("the node has no lease, so another may have taken the instance over")

// mayRun reports whether a launch of r may act now. The lease must be checked before the epoch. A node counts
// as leased again only once its catalog shows any takeover that happened while it had no lease.
func (s *Service) mayRun(r catalog.Resolved) (bool, error) {
	if !s.cfg.Cluster.Leased() {
		return false, nil
	}
	if now, ok := s.cfg.Catalog.Resolve(r.Name); ok && now.ID == r.ID && now.Epoch != r.Epoch {
		return false, errSuperseded
	}
	return true, nil
}

// AwaitLease implements [launcher.Fence].
func (s *Service) AwaitLease(ctx context.Context, r catalog.Resolved) error {
	if !failsOver(r.Release) {
		return nil
	}
	return s.awaitLease(ctx, r)
}

// CheckNotTakenOver returns an error if another node may have taken an instance over. It does not wait.
// With no lease that is so even of an instance without failover, since this node may have been removed by force.
func (s *Service) CheckNotTakenOver(r catalog.Resolved) error {
	if may, err := s.mayRun(r); may || err != nil {
		return err
	}
	return errUnleased
}

// confirm returns nil if r has not been taken over. It waits briefly for the lease that proves this.
func (s *Service) confirm(ctx context.Context, r catalog.Resolved) error {
	ctx, cancel := context.WithTimeout(ctx, leaseGrace)
	defer cancel()
	return s.awaitLease(ctx, r)
}

func (s *Service) awaitLease(ctx context.Context, r catalog.Resolved) error {
	for {
		notified := s.changes.Next()
		if may, err := s.mayRun(r); may || err != nil {
			return err
		}
		select {
		case <-notified:
		case <-time.After(leasePoll):
		case <-ctx.Done():
			return errUnleased
		}
	}
}

// Guard implements [launcher.Fence].
func (s *Service) Guard(r catalog.Resolved, conn net.Conn) net.Conn {
	if !failsOver(r.Release) {
		return conn
	}
	return &guarded{Conn: conn, service: s, launch: r}
}

// guarded is a connection to a fenced launch. It passes on what it has read only if the node's lease is still
// valid after the read. So a node that has been taken over acknowledges no more requests.
type guarded struct {
	net.Conn
	service *Service
	launch  catalog.Resolved
}

func (g *guarded) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	isAnswer := n > 0 || errors.Is(err, io.EOF) // The end of a stream can be an acknowledgement too.
	if may, _ := g.service.mayRun(g.launch); may || !isAnswer {
		return n, err
	}
	if refusal := g.service.confirm(context.Background(), g.launch); refusal != nil {
		_ = g.Close() // The refusal is the error to report.
		return 0, refusal
	}
	return n, err
}

// NetConn returns the underlying connection, for inspection only. Reading it would bypass the fence.
func (g *guarded) NetConn() net.Conn { return g.Conn }

func (g *guarded) CloseWrite() error {
	if half, ok := g.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return g.Close()
}

// WhyPaused returns why an instance with failover may not run on this node now, or "" if it may.
func (s *Service) WhyPaused(r catalog.Resolved) string {
	if !failsOver(r.Release) || s.cfg.Cluster.Leased() {
		return ""
	}
	return "its node cannot reach etcd, so another node may have taken it over; it runs again once etcd is back"
}
