package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// A commit that is too large for one request is first staged in parts. The parts mean nothing until a
// commit names them. From then on readers lay them over the entries, until each part has been turned
// into entries and deleted. No other commit is made before that is done.

const (
	partsPerRead = 8
	// finishers is how many requests write entries at once, so that they share etcd's disk syncs.
	finishers = 8
)

// stage writes a commit's parts. It returns [catalog.ErrStale] if another
// commit is made meanwhile, because that deletes the parts.
func (c *Client) stage(ctx context.Context, follows catalog.Revision, writes []write) (name.ID, error) {
	id, n := name.NewID(), 0
	for part := range c.batches(writes) {
		key := fmt.Sprintf("%s%08d", stageOf(id), n)
		if _, err := c.write(ctx, []clientv3.Cmp{c.isAt(commitKey, follows)}, c.put(key, encode(part))); err != nil {
			return 0, err
		}
		n++
	}
	return id, nil
}

func (c *Client) sweepAllBut(id name.ID) []clientv3.Op {
	after := clientv3.GetPrefixRangeEnd
	return []clientv3.Op{
		c.delete(stageDir, clientv3.WithRange(c.prefix+stageOf(id))),
		c.delete(after(stageOf(id)), clientv3.WithRange(c.prefix+after(stageDir))),
	}
}

// eachPart reads the parts that a stage had at a revision. Revision zero means now.
func (c *Client) eachPart(ctx context.Context, id name.ID, at catalog.Revision, fn func(key string, part []write) error) error {
	return c.scan(ctx, stageOf(id), at, partsPerRead, func(key string, kv *mvccpb.KeyValue) error {
		part, err := decode[[]write](kv)
		if err != nil { // The commit then lacks these writes, and its signature shows that.
			part = nil
		}
		return fn(stageOf(id)+key, part)
	})
}

// finish turns what is left of a commit's stage into entries. Several nodes may safely do so at once.
func (c *Client) finish(ctx context.Context, last commit) error {
	stillLast := []clientv3.Cmp{c.isAt(commitKey, last.revision)}
	err := c.eachPart(ctx, last.Stage, 0, func(key string, part []write) error {
		requests, failed := errgroup.WithContext(ctx)
		requests.SetLimit(finishers)
		for batch := range slices.Chunk(part, maxOps) {
			requests.Go(func() error {
				_, err := c.write(failed, stillLast, c.entryOps(batch, last.revision)...)
				return err
			})
		}
		if err := requests.Wait(); err != nil {
			return err
		}
		_, err := c.write(ctx, stillLast, c.delete(key))
		return err
	})
	if errors.Is(err, catalog.ErrStale) { // Whoever made the next commit has finished this one.
		return nil
	}
	return err
}
