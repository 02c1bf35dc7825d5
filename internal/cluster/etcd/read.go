package etcd

import (
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

const entriesPerRead = 10_000

// latest returns the latest commit, and etcd's revision at the time of the read.
func (c *Client) latest(ctx context.Context) (last commit, now catalog.Revision, err error) {
	found, err := c.read(ctx, c.get(commitKey))
	if err != nil {
		return last, 0, err
	}
	last, err = decodeCommit(found.one(0))
	return last, found.revision(), err
}

// Latest returns the revision of the latest commit.
func (c *Client) Latest(ctx context.Context) (catalog.Revision, error) {
	last, _, err := c.latest(ctx)
	return last.revision, err
}

// List implements [catalog.Store].
func (c *Client) List(ctx context.Context, fn func(catalog.Entry) error) (catalog.Revision, error) {
	last, now, err := c.latest(ctx)
	if err != nil {
		return 0, err
	}
	unfinished := make(map[string]bool)
	err = c.eachStaged(ctx, last, now, func(e catalog.Entry) error {
		unfinished[e.Key] = true
		if e.Value == nil {
			return nil
		}
		return fn(e)
	})
	if err != nil {
		return 0, err
	}
	return last.revision, c.scan(ctx, entryDir, now, entriesPerRead, func(key string, kv *mvccpb.KeyValue) error {
		if unfinished[key] {
			return nil
		}
		return fn(decodeEntry(key, kv))
	})
}

// eachStaged calls fn for each write in a commit's stage, as the stage was at a
// revision. It does nothing for a commit with no stage.
func (c *Client) eachStaged(ctx context.Context, of commit, at catalog.Revision, fn func(catalog.Entry) error) error {
	if of.Stage == 0 {
		return nil
	}
	return c.eachPart(ctx, of.Stage, at, func(_ string, part []write) error {
		for _, e := range entriesOf(part, of.revision) {
			if err := fn(e); err != nil {
				return err
			}
		}
		return nil
	})
}

func entriesOf(writes []write, revision catalog.Revision) []catalog.Entry {
	entries := make([]catalog.Entry, len(writes))
	for n, w := range writes {
		entries[n] = catalog.Entry{Write: catalog.Write(w), Revision: revision}
	}
	return entries
}

// Watch implements [catalog.Store]. It fails when the connection breaks, or etcd stops answering.
func (c *Client) Watch(ctx context.Context, after catalog.Revision, fn func([]catalog.Entry, catalog.Revision) error) error {
	last, from, err := c.latest(ctx)
	switch {
	case err != nil:
		return err
	case last.revision < after:
		return c.errRewound()
	case last.revision > after: // With no commit to catch up on, watch from now, so that compacted history does not matter.
		from = after
	}
	return c.watch(ctx, commitKey, from, func(event *mvccpb.Event) error {
		next, err := decodeCommit(event.Kv)
		if err != nil {
			return err
		}
		if next.Follows != after {
			return c.errRewound()
		}
		after = next.revision
		entries := entriesOf(next.Writes, after)
		if err := c.eachStaged(ctx, next, after, func(e catalog.Entry) error { entries = append(entries, e); return nil }); err != nil {
			return err
		}
		return fn(entries, after)
	})
}
