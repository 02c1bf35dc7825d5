package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// stagedPoll is the pause before a node is asked again about a restore that it has not heard of yet.
const stagedPoll = 10 * time.Millisecond

// rollBackData restores the data of the followers that a later release has run on, and then repoints the
// channel before any of them runs again. In the other order, a crash would leave the old release on migrated
// data. A follower that no snapshot can restore, such as one that was made since the deploy, stays where it is.
//
// This node leads, and every node with a follower does its part (restorepart.go). No node replaces any data until all
// have staged theirs. A part lasts as long as the call that opened it, so if this node dies, the instances run again.
func (c *Controller) rollBackData(ctx context.Context, req promotion) (promoted types.Promoted, err error) {
	release, err := c.verifiedRelease(ctx, req.app, req.Release)
	if err == nil {
		_, _, err = c.planPointer(req, release)
	}
	if err == nil {
		err = c.prepareOwners(ctx, req, release)
	}
	if err != nil {
		return promoted, err
	}
	lasting, hangUp := context.WithCancel(context.WithoutCancel(ctx)) // A user who hangs up must not leave the rollback half done.
	asked := dataRollback{ID: name.NewID(), App: req.app, Channel: req.channel, Release: req.Release}
	var calls sync.WaitGroup
	defer calls.Wait()
	defer hangUp()
	parts := make(map[name.ID]*openedPart)
	for _, i := range c.cfg.Lookup.Followers(req.app, req.channel) {
		if parts[i.Node] == nil {
			part := &openedPart{node: i.Node, ended: make(chan struct{})}
			parts[i.Node] = part
			calls.Go(func() {
				defer close(part.ended)
				part.restored, part.err = c.calls.openRestore.Call(lasting, part.node, asked)
			})
		}
	}
	if req.unrestored, err = c.awaitAllStaged(ctx, parts, asked.ID); err != nil {
		return promoted, fmt.Errorf("%w; nothing was changed", err)
	}
	nodes := slices.Sorted(maps.Keys(parts))
	for _, reply := range c.calls.applyRestore.CallAll(lasting, nodes, asked.ID) {
		err = errors.Join(err, reply.Err)
	}
	if err != nil {
		return promoted, errNotRolledBack(err)
	}
	req.committed = func() {
		for _, reply := range c.calls.endRestore.CallAll(lasting, nodes, asked.ID) {
			parts[reply.Node].told = reply.Err == nil // A node that was not told ends its part at the hang-up.
		}
	}
	if promoted, err = c.promote(lasting, req); err != nil {
		if slices.ContainsFunc(nodes, func(node name.ID) bool { return parts[node].count > 0 }) {
			err = errNotRolledBack(err)
		}
		return promoted, err
	}
	for _, node := range nodes {
		if part := parts[node]; part.told {
			<-part.ended
			promoted.Restored = append(promoted.Restored, part.restored...)
		}
	}
	return promoted, nil
}

// openedPart is what the leading node knows of one node's part in a rollback.
type openedPart struct {
	node  name.ID
	count int  // how many instances the node has staged data for
	told  bool // the node has been told that the channel is repointed

	ended    chan struct{} // closed when the call that opened the part has returned, with restored and err
	restored []types.Restored
	err      error
}

// awaitAllStaged waits until every node has staged its data. It returns the followers that no snapshot can restore.
func (c *Controller) awaitAllStaged(ctx context.Context, parts map[name.ID]*openedPart, id name.ID) (map[name.Instance]string, error) {
	unrestored := make(map[name.Instance]string)
	var mu sync.Mutex // guards unrestored
	all, ctx := errgroup.WithContext(ctx)
	for _, part := range parts {
		all.Go(func() error {
			staged, err := c.awaitStaged(ctx, part, id)
			mu.Lock()
			defer mu.Unlock()
			part.count = staged.Count
			for n, reason := range staged.Unrestored {
				if r, exists := c.cfg.Catalog.Resolve(n); exists && r.Node == part.node || !c.cfg.Catalog.IsWorker(part.node) {
					unrestored[n] = reason // A worker speaks only for its own instances.
				}
			}
			return err
		})
	}
	return unrestored, all.Wait()
}

func (c *Controller) awaitStaged(ctx context.Context, part *openedPart, id name.ID) (stagedRestores, error) {
	for {
		staged, err := c.calls.awaitRestore.Call(ctx, part.node, id)
		if err != nil || staged.Ready {
			return staged, err
		}
		select {
		case <-part.ended:
			return staged, part.err
		case <-ctx.Done():
			return staged, context.Cause(ctx)
		case <-time.After(stagedPoll):
		}
	}
}
