package etcd

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Records is a small key-value store beside the catalog. Unlike the catalog, no node keeps a copy of it.
type Records struct{ client *Client }

// Records returns the cluster's records.
func (c *Client) Records() Records { return Records{c} }

// Get reads linearizably. An absent key has a nil value and revision zero.
func (r Records) Get(ctx context.Context, key string) ([]byte, catalog.Revision, error) {
	found, err := r.client.read(ctx, r.client.get(recordDir+key))
	if err != nil {
		return nil, 0, err
	}
	return found.one(0).GetValue(), catalog.Revision(found.one(0).GetModRevision()), nil
}

// Put writes a key if it is still at ifRevision, and returns its new revision.
// Otherwise it returns [catalog.ErrStale].
func (r Records) Put(ctx context.Context, key string, value []byte, ifRevision catalog.Revision) (catalog.Revision, error) {
	done, err := r.client.write(ctx, []clientv3.Cmp{r.client.isAt(recordDir+key, ifRevision)}, r.client.put(recordDir+key, value))
	if err != nil {
		return 0, doubt(err)
	}
	return done.revision(), nil
}

// Delete removes a key, which need not exist.
func (r Records) Delete(ctx context.Context, key string) error {
	_, err := r.client.write(ctx, nil, r.client.delete(recordDir+key))
	return doubt(err)
}
