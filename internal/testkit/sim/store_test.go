package sim

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// commits is the catalog's file. It outlives a node.
type commits struct {
	mu  sync.Mutex
	log [][]catalog.Entry // revision n is at n-1
}

func (c *commits) after(revision catalog.Revision) ([]catalog.Entry, catalog.Revision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	latest := make(map[string]catalog.Entry)
	for _, e := range slices.Concat(c.log[revision:]...) {
		latest[e.Key] = e
	}
	var entries []catalog.Entry
	for _, key := range slices.Sorted(maps.Keys(latest)) {
		entries = append(entries, latest[key])
	}
	return entries, catalog.Revision(len(c.log))
}

// store is one node's [catalog.Store]. The scheduler decides when the node hears of a commit.
type store struct {
	*commits
	node      *node
	committed chan struct{}    // has a token when Watch has work
	followed  catalog.Revision // followed is the revision that the node has acted on. It is guarded by mu.
}

// behind reports whether the node has yet to finish with a commit.
func (s *store) behind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int(s.followed) < len(s.log)
}

func (s *store) List(_ context.Context, fn func(catalog.Entry) error) (catalog.Revision, error) {
	var entries []catalog.Entry
	entries, s.followed = s.after(0)
	for _, e := range entries {
		if e.Value == nil {
			continue
		}
		if err := fn(e); err != nil {
			return 0, err
		}
	}
	return s.followed, nil
}

// Commit needs no guard, as the node is the only writer.
func (s *store) Commit(_ context.Context, _ catalog.Guard, writes []catalog.Write) (catalog.Revision, error) {
	if s.node.alive.Err() != nil {
		return 0, errCrashed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	revision := catalog.Revision(len(s.log) + 1)
	var entries []catalog.Entry
	for _, w := range writes {
		entries = append(entries, catalog.Entry{Write: w, Revision: revision})
	}
	s.log = append(s.log, entries)
	select {
	case s.committed <- struct{}{}:
	default:
	}
	return revision, nil
}

func (s *store) Watch(ctx context.Context, after catalog.Revision, fn func([]catalog.Entry, catalog.Revision) error) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.committed:
		}
		s.node.park("catalog")
		entries, revision := s.after(after)
		if err := fn(entries, revision); err != nil {
			return err
		}
		s.mu.Lock()
		s.followed, after = revision, revision
		s.mu.Unlock()
	}
}
