package etcd

import (
	"context"
	"errors"
	"maps"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// ErrLapsed means that a lease has ended for good.
var ErrLapsed = errors.New("the lease has lapsed")

// Lease is a node's sign of life. Calls of its methods must not overlap.
type Lease struct {
	client *Client
	key    string
	id     clientv3.LeaseID

	// The stream is kept, as the library logs in again for each, which etcd writes to its log.
	stream etcdserverpb.Lease_LeaseKeepAliveClient
	hangUp context.CancelFunc
}

// Renewal is what a renewal has shown.
type Renewal struct {
	TTL     time.Duration    // how long the lease lasts from when the renewal was sent
	Catalog catalog.Revision // the catalog's, at a moment when the lease stood
}

// Lease returns the lease that a node has, as from a process before this one, or else a new one.
func (c *Client) Lease(ctx context.Context, node name.ID, ttl time.Duration) (*Lease, error) {
	l := &Lease{client: c, key: leaseDir + node.String()}
	found, err := c.read(ctx, c.get(l.key))
	if err != nil {
		return nil, err
	}
	l.id = clientv3.LeaseID(found.one(0).GetLease())
	if l.id != clientv3.NoLease {
		return l, nil
	}
	granted, err := call(ctx, c, func(ctx context.Context, conn *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
		return conn.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
	})
	if err != nil {
		return nil, err
	}
	l.id = granted.ID
	asRead := c.isAt(l.key, catalog.Revision(found.one(0).GetModRevision()))
	if _, err := c.write(ctx, []clientv3.Cmp{asRead}, c.put(l.key, nil, clientv3.WithLease(l.id))); err != nil {
		return nil, err
	}
	return l, nil
}

// Renew extends the lease, or returns [ErrLapsed].
func (l *Lease) Renew(ctx context.Context) (Renewal, error) {
	c := l.client
	ttl, err := call(ctx, c, l.keepAlive)
	if err != nil {
		l.Close()
		return Renewal{}, err
	}
	// A renewal involves no quorum, so one from a leader that has been cut off proves nothing. A read does.
	found, err := c.read(ctx, c.get(l.key), c.get(commitKey, clientv3.WithKeysOnly()))
	if err != nil {
		return Renewal{}, err
	}
	if ttl <= 0 || clientv3.LeaseID(found.one(0).GetLease()) != l.id {
		return Renewal{}, ErrLapsed
	}
	return Renewal{TTL: ttl, Catalog: catalog.Revision(found.one(1).GetModRevision())}, nil
}

func (l *Lease) keepAlive(ctx context.Context, conn *clientv3.Client) (_ time.Duration, err error) {
	var lasting context.Context
	if l.stream == nil {
		lasting, l.hangUp = context.WithCancel(context.WithoutCancel(ctx))
	}
	defer context.AfterFunc(ctx, l.hangUp)()
	if l.stream == nil {
		l.stream, err = etcdserverpb.NewLeaseClient(conn.ActiveConnection()).LeaseKeepAlive(lasting, grpc.WaitForReady(true))
	}
	if err == nil {
		err = l.stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(l.id)})
	}
	var resp *etcdserverpb.LeaseKeepAliveResponse
	if err == nil {
		resp, err = l.stream.Recv()
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return time.Duration(resp.GetTTL()) * time.Second, err
}

// Close frees what renewals use. The lease stands until it runs out, and may be renewed again.
func (l *Lease) Close() {
	if l.hangUp != nil {
		l.hangUp()
	}
	l.stream, l.hangUp = nil, nil
}

// Lapsed reports, linearizably, whether a node has no lease.
func (c *Client) Lapsed(ctx context.Context, node name.ID) (bool, error) {
	found, err := c.read(ctx, c.get(leaseDir+node.String()))
	return err == nil && found.one(0) == nil, err
}

// WatchLeases gives fn the nodes that have a lease, now and at each change, until it fails.
func (c *Client) WatchLeases(ctx context.Context, fn func(live map[name.ID]bool)) error {
	found, err := c.read(ctx, c.get(leaseDir, clientv3.WithPrefix()))
	if err != nil {
		return err
	}
	live := make(map[name.ID]bool)
	nodeOf := func(kv *mvccpb.KeyValue) name.ID {
		id, _ := name.ParseID(string(kv.Key[len(c.prefix+leaseDir):])) // Nonsense names no node.
		return id
	}
	for _, kv := range found.all(0) {
		live[nodeOf(kv)] = true
	}
	fn(maps.Clone(live))
	return c.watch(ctx, leaseDir, found.revision(), func(event *mvccpb.Event) error {
		live[nodeOf(event.Kv)] = true
		if event.Type == mvccpb.DELETE {
			delete(live, nodeOf(event.Kv))
		}
		fn(maps.Clone(live))
		return nil
	})
}
