package etcd

import (
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// recordsPage is how many records are read at a time.
const recordsPage = 256

// Follow calls each for every record whose key begins with dir, with dir cut from the key. It then calls
// listed, and from then on calls each whenever such a record is put. It returns the first error.
func (r Records) Follow(ctx context.Context, dir string, each func(key string, value []byte) error, listed func() error) error {
	c := r.client
	dir = recordDir + dir
	now, err := c.read(ctx, c.get(clusterKey))
	if err != nil {
		return err
	}
	if err := c.scan(ctx, dir, now.revision(), recordsPage, func(key string, kv *mvccpb.KeyValue) error { return each(key, kv.Value) }); err != nil {
		return err
	}
	if err := listed(); err != nil {
		return err
	}
	return c.watch(ctx, dir, now.revision(), func(event *mvccpb.Event) error {
		if event.Type == mvccpb.DELETE {
			return nil
		}
		return each(string(event.Kv.Key[len(c.prefix+dir):]), event.Kv.Value)
	})
}
