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

// A node that falls silent is lost after [Config.Lease]. That time has two parts. In the first quarter, etcd
// notices the silence and revokes the lease. For the rest, the other nodes wait on their own clocks, while the
// silent node counts on its last renewal by its own. Only the second part matters for safety.
const (
	etcdShare = 4
	minTTL    = 2 * time.Second // the least that etcd grants by default
	// The node does not rely on the last eighth of the others' wait, in case their clocks run faster than its own.
	marginShare = 8
	// A lease is renewed renewalShare times in each Config.Lease, and one attempt may take a third of that time.
	renewalShare = 12
	attemptShare = 3
)

// MaxLease is the longest [Config.Lease].
const MaxLease = time.Hour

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

// Leased reports whether it is certain that no other node counts this one as lost. If so, this node's catalog has every
// change that was made while the node had no lease, and the rest of the node has been told of them.
func (c *Cluster) Leased() bool { return c.lease.left() > 0 }

func (l *lease) left() time.Duration {
	until := time.Duration(l.until.Load())
	return until - uptime()
}

// Term counts how often this process has gained the lease. It rises just before Leased becomes true.
func (c *Cluster) Term() uint64 { return c.lease.term.Load() }

// Lapsed reports whether a node is lost, and etcd confirms that it has no lease.
func (c *Cluster) Lapsed(ctx context.Context, node name.ID) (bool, error) {
	if c.view.liveness.IsLive(node) {
		return false, nil
	}
	return c.cfg.Etcd.Lapsed(ctx, node)
}

// WhileLapsed returns a context with which [catalog.Catalog.Update] commits only if the node is lost
// now, and has taken no lease by the commit's own revision. Otherwise the update returns [catalog.ErrLive].
func (c *Cluster) WhileLapsed(ctx context.Context, node name.ID) context.Context {
	const noTerm = -1 // No commit can find the node in this term.
	last, lost := c.view.liveness.Lost(node)
	if !lost {
		last = noTerm
	}
	return etcd.WhileLapsed(ctx, node, last)
}

// KeepLease renews the node's lease until ctx ends or the node is removed. It
// leaves the lease valid for the next process.
//
// It may run for longer than [Cluster.Run], because requests outlast a handover. It
// then renews the lease, but does not regain one that has lapsed.
func (c *Cluster) KeepLease(ctx context.Context) {
	r := renewer{Cluster: c, expiry: time.AfterFunc(c.cfg.Lease, func() { wait.Notify(c.changed) })}
	defer r.expiry.Stop()
	defer r.drop()
	for !c.Removed() && (c.Leased() || !c.lease.retired.Load()) {
		began, pause := uptime(), retryPause
		switch err := r.renew(ctx); {
		case err == nil:
			pause = c.cfg.Lease/renewalShare - (uptime() - began)
		case errors.Is(err, etcd.ErrLapsed):
			if !c.Leased() {
				c.cfg.Log.Warn("the node's lease has lapsed, so others may have taken over some of its instances")
			}
			r.forget() // The last renewal still counts, since the other nodes wait for it to run out.
			pause = 0
		}
		if wait.For(ctx, pause) != nil {
			return
		}
	}
}

// renewer is the state of one call of KeepLease.
type renewer struct {
	*Cluster
	current *etcd.Lease // nil if the node has no lease
	expiry  *time.Timer // fires when Leased becomes false
}

// renew makes one attempt to renew the lease. Its timeout leaves time for another attempt.
func (r *renewer) renew(ctx context.Context) (err error) {
	ttl := r.cfg.Lease / etcdShare
	if r.current == nil { // This may need a login, so it is outside the timeout.
		if r.current, err = r.cfg.Etcd.Lease(ctx, r.Self(), max(ttl, minTTL), r.cfg.Lease-ttl); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.cfg.Lease/attemptShare)
	defer cancel()
	mirrored, sent := r.cfg.Catalog.Revision(), uptime()
	renewal, err := r.current.Renew(ctx)
	if err != nil {
		return err
	}
	granted := min(renewal.Wait, r.cfg.Lease-ttl) // Any node can write the wait that etcd has.
	until := sent + granted - granted/marginShare
	if r.Leased() {
		if before := r.extend(until); uptime() >= before { // The lease ran out just now, and another goroutine may have seen that.
			r.lease.term.Add(1)
			wait.Notify(r.changed)
		}
		return nil
	}
	// The lease is being regained. Any takeover was committed before the renewal's
	// revision, so wait for the catalog to reach that.
	if renewal.Catalog < mirrored || errors.Is(r.cfg.Trouble(), catalog.ErrDiverged) {
		return catalog.ErrDiverged
	}
	if err := r.cfg.Catalog.Await(ctx, renewal.Catalog); err != nil || r.Removed() {
		return err
	}
	r.lease.term.Add(1)
	r.extend(until)
	wait.Notify(r.changed)
	return nil
}

// extend makes the lease last until a value of uptime. It returns when the lease would otherwise have ended.
func (r *renewer) extend(until time.Duration) time.Duration {
	before := r.lease.until.Swap(int64(until))
	r.expiry.Reset(r.lease.left() + time.Millisecond)
	return time.Duration(before)
}

// forget makes the next renewal take a new lease.
func (r *renewer) forget() {
	if r.current != nil {
		r.current.Close()
	}
	r.current = nil
}

func (r *renewer) drop() {
	r.forget()
	r.lease.until.Store(0)
	wait.Notify(r.changed)
}
