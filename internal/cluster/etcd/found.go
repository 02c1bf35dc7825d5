package etcd

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Cluster returns the id of the client's cluster.
func (c *Client) Cluster() name.ID { return c.cluster }

// Discover looks for a cluster under the prefix, and makes it the client's if there is one. It writes nothing.
// vacant means that the node may found a cluster there: either there is none, or this same node began to found
// one that has never been used. Discover must not run concurrently with other calls.
func (c *Client) Discover(ctx context.Context, founder name.ID) (vacant bool, err error) {
	resp, err := call(ctx, c, func(ctx context.Context, conn *clientv3.Client) (*clientv3.TxnResponse, error) {
		return conn.Txn(ctx).Then(c.get(clusterKey), c.get(commitKey), c.get("", clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))).Commit()
	})
	found := outcome{resp}
	switch {
	case err != nil:
		return false, err
	case found.one(2) == nil:
		return true, nil
	case found.one(0) == nil:
		return false, fault.Conflict.Errorf("%s has other keys under %s, such as %q: choose another prefix", c, c.prefix, found.one(2).Key)
	}
	id, err := c.decodeIdentity(found.one(0))
	if err != nil {
		return false, err
	}
	c.cluster = id.ID
	last, err := decodeCommit(found.one(1))
	return last.Founder == founder, err
}

// Found makes a cluster whose catalog is exactly those writes. Call it after [Client.Discover] has
// reported a vacancy. It is safe to repeat, but must not run concurrently with other calls.
func (c *Client) Found(ctx context.Context, founder name.ID, writes []catalog.Write) error {
	if c.cluster == 0 {
		if err := c.claim(ctx, founder); err != nil {
			return err
		}
	}
	last, err := c.prepare(ctx, catalog.Guard{})
	if err != nil {
		return err
	}
	if last.Founder != founder {
		return c.errTaken()
	}
	var earlier []catalog.Write
	if _, err := c.List(ctx, func(e catalog.Entry) error { earlier = append(earlier, catalog.Write{Key: e.Key}); return nil }); err != nil {
		return err
	}
	distinct, err := lastOfEach(append(earlier, writes...))
	if err != nil {
		return err
	}
	next := last.then(distinct)
	next.Founder = founder
	_, err = c.append(ctx, next)
	return err
}

func (c *Client) claim(ctx context.Context, founder name.ID) error {
	id := identity{Format: format, ID: name.NewID()}
	resp, err := call(ctx, c, func(ctx context.Context, conn *clientv3.Client) (*clientv3.TxnResponse, error) {
		return conn.Txn(ctx).If(c.isAt(clusterKey, 0)).Then(c.put(clusterKey, encode(id)), c.put(commitKey, encode(commit{Founder: founder}))).Commit()
	})
	if err != nil {
		return err
	}
	if !resp.Succeeded {
		return c.errTaken()
	}
	c.cluster = id.ID
	return nil
}

func (c *Client) errTaken() error {
	return fault.Conflict.Errorf("another node has just founded a cluster under %s in %s: use `torpor node join`, or choose another prefix", c.prefix, c)
}
