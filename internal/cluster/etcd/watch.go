package etcd

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	// probeEvery is how often a watch checks that etcd still answers. Otherwise a
	// dead connection would look like no changes.
	probeEvery = time.Second
	// maxEvents is the size in bytes of the thousand commits that etcd may send at
	// once to a watch that is behind.
	maxEvents = 1000 * 2 * batchBytes
)

// watch calls fn for each change, after a revision, to the keys that begin with prefix. It uses the gRPC stream
// directly. The library's watch would reconnect silently, perhaps to an etcd with another history.
func (c *Client) watch(ctx context.Context, prefix string, after catalog.Revision, fn func(*mvccpb.Event) error) error {
	watching, end := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	var prober sync.WaitGroup
	defer prober.Wait()
	defer end(nil)
	prober.Go(func() { end(c.probe(watching)) })

	stream, err := c.openWatch(watching, prefix, after)
	for err == nil {
		var resp *etcdserverpb.WatchResponse
		resp, err = stream.Recv()
		switch {
		case err != nil:
		case resp.CompactRevision != 0:
			return catalog.ErrCompacted
		case resp.Canceled:
			err = errors.New("it ended a watch: " + resp.CancelReason)
		}
		for _, event := range resp.GetEvents() {
			if err := fn(event); err != nil {
				return err
			}
		}
	}
	if cause := context.Cause(watching); cause != nil {
		return cause
	}
	return c.explain(err)
}

func (c *Client) openWatch(ctx context.Context, prefix string, after catalog.Revision) (etcdserverpb.Watch_WatchClient, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := etcdserverpb.NewWatchClient(conn.ActiveConnection()).Watch(ctx, grpc.MaxCallRecvMsgSize(maxEvents))
	if err != nil {
		return nil, err
	}
	create := &etcdserverpb.WatchCreateRequest{
		Key: []byte(c.prefix + prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(c.prefix + prefix)), StartRevision: int64(after) + 1,
	}
	return stream, stream.Send(&etcdserverpb.WatchRequest{RequestUnion: &etcdserverpb.WatchRequest_CreateRequest{CreateRequest: create}})
}

// probe returns once etcd no longer answers for this cluster.
func (c *Client) probe(ctx context.Context) error {
	for tick := time.Tick(probeEvery); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
		}
		if _, err := c.read(ctx); err != nil {
			return err
		}
	}
}
