package ownership

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

var errUnleased = errors.New("the node has no lease, so another may have taken the instance over")

// mayRun reports whether a launch of r may act now. A node gets a new lease only once its catalog
// has any takeover from before that, so the order of the two checks matters.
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

// confirm returns nil if r has not been taken over. It waits a little for the lease that proves it.
func (s *Service) confirm(ctx context.Context, r catalog.Resolved) error {
	ctx, cancel := context.WithTimeout(ctx, leaseGrace)
	defer cancel()
	return s.awaitLease(ctx, r)
}

func (s *Service) awaitLease(ctx context.Context, r catalog.Resolved) error {
	for {
		raised := s.news.next()
		if may, err := s.mayRun(r); may || err != nil {
			return err
		}
		select {
		case <-raised:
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

// guarded is a connection to a fenced launch. What it has read counts only if the lease stands afterwards.
type guarded struct {
	net.Conn
	service *Service
	launch  catalog.Resolved
}

func (g *guarded) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if may, _ := g.service.mayRun(g.launch); may || n == 0 {
		return n, err
	}
	if refusal := g.service.confirm(context.Background(), g.launch); refusal != nil {
		_ = g.Close() // The refusal is what matters.
		return 0, refusal
	}
	return n, err
}

// NetConn returns the connection below, which must not be read.
func (g *guarded) NetConn() net.Conn { return g.Conn }

func (g *guarded) CloseWrite() error {
	if half, ok := g.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return g.Close()
}
