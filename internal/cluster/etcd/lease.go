package etcd

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"strings"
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
	node   name.ID
	id     clientv3.LeaseID

	// The stream is reused, because the library logs in again for each new stream, and etcd logs every login.
	stream etcdserverpb.Lease_LeaseKeepAliveClient
	hangUp context.CancelFunc
}

// LeaseState is what etcd shows of a node's lease.
//
// etcd may revoke a lease at any moment, while its holder is still counting on it. So a lease key that has
// vanished proves only that no further renewal can succeed in the same term. Others must then let Wait pass.
type LeaseState struct {
	Held bool
	// Term is the revision at which the node last took a lease or changed Wait, or zero if it never has.
	Term catalog.Revision
	// Wait is longer than the node counts on any renewal.
	Wait time.Duration
}

// term is the value of a node's term key.
type term struct {
	Wait time.Duration `json:"wait"`
}

const termSuffix = "/term"

func leaseKey(node name.ID) string { return leaseDir + node.String() }

func termKey(node name.ID) string { return leaseKey(node) + termSuffix }

// Renewal is the result of renewing a lease.
type Renewal struct {
	Wait    time.Duration    // no other node acts on a lapse until this long after the renewal was sent
	Catalog catalog.Revision // the catalog's revision at a moment when the lease was valid
}

// Lease returns the node's existing lease, which an earlier process may have left, or else
// a new one. etcd revokes the lease after ttl with no renewal, and other nodes act on that after wait.
func (c *Client) Lease(ctx context.Context, node name.ID, ttl, wait time.Duration) (*Lease, error) {
	l := &Lease{client: c, node: node}
	found, err := c.read(ctx, c.get(leaseKey(node)), c.get(termKey(node)))
	if err != nil {
		return nil, err
	}
	l.id = clientv3.LeaseID(found.one(0).GetLease())
	next := encode(term{Wait: wait})
	if l.id != clientv3.NoLease && bytes.Equal(found.one(1).GetValue(), next) {
		return l, nil
	}
	writes := []clientv3.Op{c.put(termKey(node), next)}
	if l.id == clientv3.NoLease {
		granted, err := call(ctx, c, func(ctx context.Context, conn *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
			return conn.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
		})
		if err != nil {
			return nil, err
		}
		l.id = granted.ID
		writes = append(writes, c.put(leaseKey(node), nil, clientv3.WithLease(l.id)))
	}
	asRead := c.isAt(leaseKey(node), catalog.Revision(found.one(0).GetModRevision()))
	if _, err := c.write(ctx, []clientv3.Cmp{asRead}, writes...); err != nil {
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
	found, err := c.read(ctx, c.get(leaseKey(l.node)), c.get(termKey(l.node)), c.get(commitKey, clientv3.WithKeysOnly()))
	if err != nil {
		return Renewal{}, err
	}
	if ttl <= 0 || clientv3.LeaseID(found.one(0).GetLease()) != l.id || found.one(1) == nil {
		return Renewal{}, ErrLapsed
	}
	// During an upgrade two processes renew the lease, and the later one's settings count.
	current, err := decode[term](found.one(1))
	return Renewal{Wait: current.Wait, Catalog: catalog.Revision(found.one(2).GetModRevision())}, err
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
	found, err := c.read(ctx, c.get(leaseKey(node)))
	return err == nil && found.one(0) == nil, err
}

// WatchLeases calls fn with the state of every node that has or has had a lease, now
// and after each change. It returns when the watch fails.
func (c *Client) WatchLeases(ctx context.Context, fn func(map[name.ID]LeaseState)) error {
	found, err := c.read(ctx, c.get(leaseDir, clientv3.WithPrefix()))
	if err != nil {
		return err
	}
	states := make(map[name.ID]LeaseState)
	apply := func(kv *mvccpb.KeyValue, exists bool) {
		text, isTerm := strings.CutSuffix(string(kv.Key[len(c.prefix+leaseDir):]), termSuffix)
		node, _ := name.ParseID(text) // A malformed key gives the zero id, which no node has.
		state := states[node]
		switch {
		case !isTerm:
			state.Held = exists
		case exists:
			stored, _ := decode[term](kv) // The node cannot renew its lease with a damaged term, so that term needs no wait.
			state.Term, state.Wait = catalog.Revision(kv.ModRevision), stored.Wait
		default:
			state.Term = 0
		}
		states[node] = state
	}
	for _, kv := range found.all(0) {
		apply(kv, true)
	}
	fn(maps.Clone(states))
	return c.watch(ctx, leaseDir, found.revision(), func(event *mvccpb.Event) error {
		apply(event.Kv, event.Type != mvccpb.DELETE)
		fn(maps.Clone(states))
		return nil
	})
}

// lapse is the condition that a node has had no lease since one of its terms.
type lapse struct {
	node name.ID
	term catalog.Revision
}

type lapseKey struct{}

// WhileLapsed returns a context with which a commit succeeds only if, at the commit's own revision, the node has
// no lease and has begun no other term. Otherwise the commit fails with [catalog.ErrLive].
func WhileLapsed(ctx context.Context, node name.ID, term catalog.Revision) context.Context {
	return context.WithValue(ctx, lapseKey{}, lapse{node: node, term: term})
}

func lapseIn(ctx context.Context) (l lapse, ok bool) {
	l, ok = ctx.Value(lapseKey{}).(lapse)
	return l, ok
}
