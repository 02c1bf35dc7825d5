package etcd

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// rereadPause is the wait before a failed read is repeated, as during a leader election.
const rereadPause = 50 * time.Millisecond

// outcome is the answer to a transaction whose conditions held.
type outcome struct{ *clientv3.TxnResponse }

func (o outcome) revision() catalog.Revision { return catalog.Revision(o.Header.Revision) }

// all returns what operation n has read.
func (o outcome) all(n int) []*mvccpb.KeyValue { return o.Responses[n].GetResponseRange().Kvs }

// one returns the single key that operation n has read, or nil if the key is
// absent. The getters of a nil result return zero values.
func (o outcome) one(n int) *mvccpb.KeyValue {
	if kvs := o.all(n); len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}

func (c *Client) get(key string, opts ...clientv3.OpOption) clientv3.Op {
	return clientv3.OpGet(c.prefix+key, opts...)
}

func (c *Client) put(key string, value []byte, opts ...clientv3.OpOption) clientv3.Op {
	return clientv3.OpPut(c.prefix+key, string(value), opts...)
}

func (c *Client) delete(key string, opts ...clientv3.OpOption) clientv3.Op {
	return clientv3.OpDelete(c.prefix+key, opts...)
}

// isAt is the condition that a key was last written at that revision. With
// revision zero, it is that the key is absent.
func (c *Client) isAt(key string, revision catalog.Revision) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(c.prefix+key), "=", int64(revision))
}

// read makes several reads at one revision, linearizably.
func (c *Client) read(ctx context.Context, reads ...clientv3.Op) (outcome, error) {
	return c.transact(ctx, nil, reads, true)
}

// write runs ops if the conditions hold, and otherwise returns
// [catalog.ErrStale]. It sends the request at most once.
func (c *Client) write(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (outcome, error) {
	return c.transact(ctx, conditions, ops, false)
}

func (c *Client) transact(ctx context.Context, conditions []clientv3.Cmp, ops []clientv3.Op, repeatable bool) (outcome, error) {
	ours := clientv3.Compare(clientv3.Value(c.prefix+clusterKey), "=", string(encode(identity{Format: format, ID: c.cluster})))
	resp, err := call(ctx, c, func(ctx context.Context, conn *clientv3.Client) (*clientv3.TxnResponse, error) {
		for {
			resp, err := conn.Txn(ctx).If(append(slices.Clip(conditions), ours)...).Then(ops...).Else(c.get(clusterKey)).Commit()
			if !repeatable || codeOf(err) != codes.Unavailable {
				return resp, err
			}
			if wait.For(ctx, rereadPause) != nil {
				return nil, err
			}
		}
	})
	if err != nil || resp.Succeeded {
		return outcome{resp}, err
	}
	if err := c.checkIdentity(outcome{resp}.one(0)); err != nil {
		return outcome{}, err
	}
	return outcome{}, catalog.ErrStale
}

func codeOf(err error) codes.Code {
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		return known.Code()
	}
	return status.Code(err)
}

// doubt wraps the error of a write in [catalog.ErrUnknown], unless etcd is known to have refused the write.
func doubt(err error) error {
	refusals := []codes.Code{codes.InvalidArgument, codes.PermissionDenied, codes.ResourceExhausted, codes.Unauthenticated}
	if err == nil || errors.Is(err, catalog.ErrStale) || errors.Is(err, catalog.ErrDiverged) || slices.Contains(refusals, codeOf(err)) {
		return err
	}
	return fault.Unavailable.Errorf("%w; %w", err, catalog.ErrUnknown)
}

// scan calls fn for each key in a directory as it was at one revision. It reads page keys at a time.
func (c *Client) scan(ctx context.Context, dir string, at catalog.Revision, page int64, fn func(key string, kv *mvccpb.KeyValue) error) error {
	end := clientv3.WithRange(clientv3.GetPrefixRangeEnd(c.prefix + dir))
	for from := dir; ; {
		found, err := c.read(ctx, c.get(from, end, clientv3.WithRev(int64(at)), clientv3.WithLimit(page)))
		if err != nil {
			return err
		}
		for _, kv := range found.all(0) {
			key := string(kv.Key[len(c.prefix):])
			if err := fn(key[len(dir):], kv); err != nil {
				return err
			}
			from = key + "\x00"
		}
		if int64(len(found.all(0))) < page {
			return nil
		}
	}
}
