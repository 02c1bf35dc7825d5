package membership

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// A lease is renewed after a third of its time. The node does not rely on the
// last eighth, in case etcd's clock runs faster than its own.
const (
	renewalShare = 3
	marginShare  = 8
)

// lease is what this process knows of the node's lease. Only KeepLease writes until and term.
type lease struct {
	until   atomic.Int64 // when the lease ends, as a value of uptime()
	term    atomic.Uint64
	retired atomic.Bool // the catalog no longer follows etcd, so a lapsed lease must not be regained
}

// uptime reads a clock that keeps running while the process is stopped or the
// machine is suspended. Go's own monotonic clock may not.
func uptime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(steadyClock, &now); err != nil {
		panic("cluster: read the clock: " + err.Error()) // Every supported system has this clock.
	}
	return time.Duration(now.Nano())
}

// Leased reports whether this node's lease is certainly still valid. If so, this node's catalog has every
// change that was made while the node had no lease, and the rest of the node has been told of them.
func (c *Cluster) Leased() bool { return c.lease.left() > 0 }

func (l *lease) left() time.Duration {
	until := time.Duration(l.until.Load())
	return until - uptime()
}

// Term counts how often this process has gained the lease. It rises just before Leased becomes true.
func (c *Cluster) Term() uint64 { return c.lease.term.Load() }

// Lapsed asks etcd, linearizably, whether a node has no lease.
func (c *Cluster) Lapsed(ctx context.Context, node name.ID) (bool, error) {
	return c.cfg.Etcd.Lapsed(ctx, node)
}

// WhileLapsed returns a context with which [catalog.Catalog.Update] commits only if the node has no
// lease at the commit's own revision. Otherwise the update returns [catalog.ErrLive].
func (c *Cluster) WhileLapsed(ctx context.Context, node name.ID) context.Context {
	return etcd.WhileLapsed(ctx, node)
}

// KeepLease renews the node's lease until ctx ends or the node is removed. It
// leaves the lease valid for the next process.
//
// It may run for longer than [Cluster.Run], because requests outlast a handover. It
// then renews the lease, but does not regain one that has lapsed.
func (c *Cluster) KeepLease(ctx context.Context) {
	k := keeper{Cluster: c, ttl: c.cfg.Lease, expiry: time.AfterFunc(c.cfg.Lease, func() { wait.Notify(c.changed) })}
	defer k.expiry.Stop()
	defer k.drop()
	for !c.Removed() && (c.Leased() || !c.lease.retired.Load()) {
		began, pause := uptime(), retryPause
		switch err := k.renew(ctx); {
		case err == nil:
			pause = k.ttl/renewalShare - (uptime() - began)
		case errors.Is(err, etcd.ErrLapsed):
			c.cfg.Log.Warn("the node's lease has lapsed, so others may have taken over some of its instances")
			k.drop()
			pause = 0
		}
		if wait.For(ctx, pause) != nil {
			return
		}
	}
}

// renewer is the state of one call of KeepLease.
type keeper struct {
	*Cluster
	held   *etcd.Lease   // nil if the node has no lease
	ttl    time.Duration // as etcd granted it
	expiry *time.Timer   // fires when Leased becomes false
}

// renew makes one attempt to renew the lease. Its timeout leaves time for another attempt.
func (k *keeper) renew(ctx context.Context) (err error) {
	if k.held == nil { // This may need a login, so it is outside the timeout.
		if k.held, err = k.cfg.Etcd.Lease(ctx, k.Self(), k.cfg.Lease); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, k.ttl/renewalShare)
	defer cancel()
	mirrored, sent := k.cfg.Catalog.Revision(), uptime()
	renewal, err := k.held.Renew(ctx)
	if err != nil {
		return err
	}
	k.ttl = renewal.TTL
	if k.Leased() {
		if before := k.extend(sent); uptime() >= before { // The lease ran out just now, and another goroutine may have seen that.
			k.lease.term.Add(1)
			wait.Notify(k.changed)
		}
		return nil
	}
	// The lease is being regained. Any takeover was committed before the renewal's
	// revision, so wait for the catalog to reach that.
	if renewal.Catalog < mirrored || errors.Is(k.cfg.Trouble(), catalog.ErrDiverged) {
		return catalog.ErrDiverged
	}
	if err := k.cfg.Catalog.Await(ctx, renewal.Catalog); err != nil || k.Removed() {
		return err
	}
	k.lease.term.Add(1)
	k.extend(sent)
	wait.Notify(k.changed)
	return nil
}

// extend counts the lease from when a renewal was sent. It returns when the lease would otherwise have ended.
func (k *keeper) extend(sent time.Duration) time.Duration {
	before := k.lease.until.Swap(int64(sent + k.ttl - k.ttl/marginShare))
	k.expiry.Reset(k.lease.left() + time.Millisecond)
	return time.Duration(before)
}

func (k *keeper) drop() {
	if k.held != nil {
		k.held.Close()
	}
	k.held = nil
	k.lease.until.Store(0)
	wait.Notify(k.changed)
}
