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

// A lease is renewed after a third of its time. The last eighth is not counted
// on, in case etcd's clock runs faster than the node's.
const (
	renewalShare = 3
	marginShare  = 8
)

// lease is what this process knows of the node's lease. Only KeepLease writes until and term.
type lease struct {
	until   atomic.Int64 // by uptime
	term    atomic.Uint64
	retired atomic.Bool // the mirror has stopped, so a lapse is for good
}

// uptime goes on while the process is stopped or the machine suspended, which Go's own clock need not.
func uptime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(steadyClock, &now); err != nil {
		panic("cluster: read the clock: " + err.Error()) // Every supported system has it.
	}
	return time.Duration(now.Nano())
}

// Leased reports whether this node's lease certainly still stands. If so, the
// catalog and its follower have every change that was made while it had none.
func (c *Cluster) Leased() bool { return c.lease.left() > 0 }

func (l *lease) left() time.Duration {
	until := time.Duration(l.until.Load())
	return until - uptime()
}

// Term rises each time that Leased becomes true, just before it does. It counts from 1 in each process.
func (c *Cluster) Term() uint64 { return c.lease.term.Load() }

// Lapsed asks etcd, linearizably, whether a node has no lease.
func (c *Cluster) Lapsed(ctx context.Context, node name.ID) (bool, error) {
	return c.cfg.Etcd.Lapsed(ctx, node)
}

// WhileLapsed returns a context with which [catalog.Catalog.Update] commits only
// if the node has no lease at that very revision, and else returns [catalog.ErrLive].
func (c *Cluster) WhileLapsed(ctx context.Context, node name.ID) context.Context {
	return etcd.WhileLapsed(ctx, node)
}

// KeepLease holds the node's lease until ctx ends or the node is removed, and
// leaves it standing for the next process. It may outlast [Cluster.Run], as
// requests do a handover, but then only renews.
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

// keeper is one call of KeepLease.
type keeper struct {
	*Cluster
	held   *etcd.Lease   // nil if none
	ttl    time.Duration // as granted
	expiry *time.Timer   // announces that Leased has become false
}

// renew makes one attempt, short enough to leave time for another.
func (k *keeper) renew(ctx context.Context) (err error) {
	if k.held == nil { // This may take a login.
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
		if before := k.extend(sent); uptime() >= before { // It ran out just now, and somebody may have seen that.
			k.lease.term.Add(1)
			wait.Notify(k.changed)
		}
		return nil
	}
	// Whatever was committed for want of a lease came before the renewal's revision.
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

// extend counts the lease from when a renewal was sent, and returns when it would have ended.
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
