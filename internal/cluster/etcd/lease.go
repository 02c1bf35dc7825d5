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

// Lease shows other nodes that a node is alive. Its methods must not be called concurrently.
type Lease struct {
	client *Client
	key    string
	id     clientv3.LeaseID

	// The stream is reused, because the library logs in again for each new stream, and etcd logs every login.
	stream etcdserverpb.Lease_LeaseKeepAliveClient
	hangUp context.CancelFunc
}

// Renewal is the result of renewing a lease.
type Renewal struct {
	TTL     time.Duration    // how long the lease lasts from when the renewal was sent
	Catalog catalog.Revision // the catalog's revision at a moment when the lease was valid
}

// Lease returns the node's existing lease, which an earlier process may have left, or else a new one.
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
	// A renewal needs no quorum, so it proves nothing if the leader has been cut off. A read does need one.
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

// Close closes the stream that renewals use. The lease stays valid until it runs out, and may be renewed again.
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

// WatchLeases calls fn with the nodes that have a lease, now and after each
// change. It returns when the watch fails.
func (c *Client) WatchLeases(ctx context.Context, fn func(live map[name.ID]bool)) error {
	found, err := c.read(ctx, c.get(leaseDir, clientv3.WithPrefix()))
	if err != nil {
		return err
	}
	live := make(map[name.ID]bool)
	nodeOf := func(kv *mvccpb.KeyValue) name.ID {
		id, _ := name.ParseID(string(kv.Key[len(c.prefix+leaseDir):])) // A malformed key gives the zero id, which no node has.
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
