package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

const (
	// A node deletes only if it was confirmed as the owner within deleteLease. A
	// restore waits that long before it reads any data.
	deleteLease = 2 * time.Second
	// A write can rely on an older confirmation, because the epoch in each
	// instance's head makes a late write harmless.
	writeLease = 10 * time.Second
)

// ErrShutOut means that another node has been restored from the bucket in this one's place.
var ErrShutOut = errors.New("this node is shut out of the bucket")

// Guard wraps a bucket, and refuses every write and deletion once the node is no longer the bucket's owner.
type Guard struct {
	bucket.Bucket
	state *statedir.State

	mu      sync.Mutex // guards the rest
	ownedAt time.Time  // when the node was last known to be the owner
	shutOut error      // nil until another node is known to be the owner
}

// NewGuard returns a guard without contacting the bucket. The state must have a recovery key.
func NewGuard(b bucket.Bucket, s *statedir.State) *Guard { return &Guard{Bucket: b, state: s} }

// Put implements [bucket.Bucket].
func (g *Guard) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (bucket.Version, error) {
	if err := g.confirm(ctx, writeLease); err != nil {
		return "", err
	}
	return g.Bucket.Put(ctx, key, content, size, only)
}

// Delete implements [bucket.Bucket].
func (g *Guard) Delete(ctx context.Context, key string) error {
	if err := g.confirm(ctx, deleteLease); err != nil {
		return err
	}
	return g.Bucket.Delete(ctx, key)
}

// Tidy implements [bucket.Bucket].
func (g *Guard) Tidy(ctx context.Context, prefix string, spare time.Duration) error {
	if err := g.confirm(ctx, deleteLease); err != nil {
		return err
	}
	return g.Bucket.Tidy(ctx, prefix, spare)
}

// confirm returns nil if the node was the owner within the lease. It reads the
// head if its last confirmation is older.
func (g *Guard) confirm(ctx context.Context, lease time.Duration) error {
	asked := time.Now()
	g.mu.Lock()
	ownedAt, shutOut := g.ownedAt, g.shutOut
	g.mu.Unlock()
	if shutOut != nil || asked.Sub(ownedAt) < lease {
		return shutOut
	}
	h, _, err := placeOf(g.Bucket, g.state.Recovery().Key).readHead(ctx)
	if err != nil && !errors.Is(err, errDamaged) { // Nobody can have been restored from a damaged head.
		return err
	}
	return g.learn(h, asked)
}

// learn notes the owner in a head that was current at the given time, and returns
// [ErrShutOut] if the owner is another node. A zero head has no owner.
func (g *Guard) learn(h head, at time.Time) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if h.Owner != 0 && h.Owner != g.state.Node {
		g.shutOut = fmt.Errorf("%w, since `torpor restore` put a node on %q in its place at %s: what its apps write is no longer copied, so stop it",
			ErrShutOut, h.Host, h.Since.Format(time.RFC3339))
	} else if at.After(g.ownedAt) {
		g.ownedAt = at
	}
	return g.shutOut
}
