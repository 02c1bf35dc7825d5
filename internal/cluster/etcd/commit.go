package etcd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// By default etcd accepts at most 128 operations and 1.5 MiB in one request.
const (
	maxOps     = 120
	batchBytes = 384 << 10 // a small commit sends its writes twice, once as base64
	maxValue   = 1 << 20
	// writeBytes is what a write adds to a request, besides its key and value.
	writeBytes = 64

	// maxAttempts is how often a commit is tried again when other commits get in
	// first, but its guard still holds.
	maxAttempts = 100
)

// Commit implements [catalog.Store]. It also obeys [WhileLapsed].
func (c *Client) Commit(ctx context.Context, guard catalog.Guard, writes []catalog.Write) (catalog.Revision, error) {
	return c.commit(ctx, guard, writes, func(commit) bool { return true })
}

// CommitAfter is like [Client.Commit], on the condition that the latest commit has the given revision.
func (c *Client) CommitAfter(ctx context.Context, latest catalog.Revision, writes []catalog.Write) (catalog.Revision, error) {
	return c.commit(ctx, catalog.Guard{}, writes, func(last commit) bool { return last.revision == latest })
}

func (c *Client) commit(ctx context.Context, guard catalog.Guard, writes []catalog.Write, mayFollow func(commit) bool) (catalog.Revision, error) {
	distinct, err := lastOfEach(writes)
	if err != nil {
		return 0, err
	}
	for range maxAttempts {
		last, err := c.prepare(ctx, guard)
		if err != nil {
			return 0, err
		}
		if !mayFollow(last) {
			break
		}
		if revision, err := c.append(ctx, last.then(distinct)); !errors.Is(err, catalog.ErrStale) {
			return revision, err
		}
	}
	return 0, catalog.ErrStale
}

// prepare returns the latest commit, after finishing it if it was staged. It
// fails unless the guard holds at that commit.
func (c *Client) prepare(ctx context.Context, guard catalog.Guard) (commit, error) {
	reads := []clientv3.Op{c.get(commitKey), c.get(entryDir + guard.Key), c.get(stageDir, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))}
	lapsed, needsLapse := lapseIn(ctx)
	if needsLapse {
		reads = append(reads, c.get(leaseKey(lapsed.node)), c.get(termKey(lapsed.node)))
	}
	for finished := catalog.Revision(0); ; {
		found, err := c.read(ctx, reads...)
		if err != nil {
			return commit{}, unchanged(err)
		}
		last, err := decodeCommit(found.one(0))
		switch {
		case err != nil:
			return last, err
		case last.Stage != 0 && found.one(2) != nil && last.revision != finished:
			finished, err = last.revision, c.finish(ctx, last)
			if err != nil {
				return last, unchanged(err)
			}
		case needsLapse && (found.one(3) != nil || catalog.Revision(found.one(4).GetModRevision()) != lapsed.term):
			return last, catalog.ErrLive
		case guard.Key != "" && decodeEntry(guard.Key, found.one(1)).Revision != guard.Revision:
			return last, catalog.ErrStale
		default:
			return last, nil
		}
	}
}

func unchanged(err error) error { return fmt.Errorf("%w; nothing was changed", err) }

// append makes next the latest commit, provided that the commit which it follows is still the
// latest. It also deletes every other stage, since none of them can be committed now.
func (c *Client) append(ctx context.Context, next commit) (catalog.Revision, error) {
	ops := []clientv3.Op{c.putFingerprint(next)}
	if len(next.Writes) <= maxOps && c.sizeOf(next.Writes...) <= batchBytes {
		ops = append(append(ops, c.entryOps(next.Writes, 0)...), c.delete(stageDir, clientv3.WithPrefix()))
	} else {
		id, err := c.stage(ctx, next.Follows, next.Writes)
		if err != nil {
			return 0, unchanged(err)
		}
		next.Stage = id
		next.Writes = nil
		ops = append(ops, c.sweepAllBut(id)...)
	}
	conditions := []clientv3.Cmp{c.isAt(commitKey, next.Follows)}
	if lapsed, ok := lapseIn(ctx); ok {
		conditions = append(conditions, c.isAt(leaseKey(lapsed.node), 0), c.isAt(termKey(lapsed.node), lapsed.term))
	}
	if err := context.Cause(ctx); err != nil {
		return 0, err
	}
	// Once the write is sent, wait for it even if ctx ends, so that its outcome is known if at all possible.
	done, err := c.write(context.WithoutCancel(ctx), conditions, append(ops, c.put(commitKey, encode(next)))...)
	if err != nil {
		return 0, doubt(err)
	}
	next.revision = done.revision()
	if next.Stage != 0 {
		_ = c.finish(ctx, next) // The commit is made either way. If this fails, the next committer finishes it.
	}
	return next.revision, nil
}

func (c *Client) entryOps(writes []write, revision catalog.Revision) []clientv3.Op {
	ops := make([]clientv3.Op, len(writes))
	for n, w := range writes {
		if w.Value == nil {
			ops[n] = c.delete(entryDir + w.Key)
		} else {
			ops[n] = c.put(entryDir+w.Key, encodeEntry(w.Value, revision))
		}
	}
	return ops
}

// lastOfEach keeps only the last write to each key, because etcd refuses two in one transaction.
func lastOfEach(writes []catalog.Write) ([]write, error) {
	distinct, seen := make([]write, 0, len(writes)), make(map[string]bool, len(writes))
	for _, w := range slices.Backward(writes) {
		if len(w.Value) > maxValue {
			return nil, fault.TooMany.Errorf("the record %s would have %d KiB, and a cluster's may have %d: make it smaller", w.Key, len(w.Value)>>10, maxValue>>10)
		}
		if !seen[w.Key] {
			seen[w.Key], distinct = true, append(distinct, write(w))
		}
	}
	slices.Reverse(distinct)
	return distinct, nil
}

func (c *Client) sizeOf(writes ...write) (size int) {
	for _, w := range writes {
		size += len(c.prefix) + len(w.Key) + len(w.Value) + writeBytes
	}
	return size
}

// batches splits writes into lists of at most [batchBytes], or of one write.
func (c *Client) batches(writes []write) iter.Seq[[]write] {
	return func(yield func([]write) bool) {
		start, size := 0, 0
		for n, w := range writes {
			size += c.sizeOf(w)
			if size > batchBytes && n > start {
				if !yield(writes[start:n]) {
					return
				}
				start, size = n, c.sizeOf(w)
			}
		}
		yield(writes[start:])
	}
}
