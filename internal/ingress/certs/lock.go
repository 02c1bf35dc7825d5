package certs

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// The node that holds a subject's lock rewrites a record every lockRenewal. A node that sees no
// change for lockTimeout takes the holder for dead, so no two clocks are compared.
const (
	lockRenewal = 3 * time.Second
	lockTimeout = 15 * time.Second
	lockPoll    = 250 * time.Millisecond
)

// lock waits until no other node is ordering a certificate for a subject, and takes the subject's lock.
func (s *shared) lock(ctx context.Context, subject name.Host) (unlock func(), _ error) {
	key := s.prefix + lockRecord + string(subject)
	var seen catalog.Revision
	for since := time.Now(); ; {
		_, revision, err := s.records.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		if revision != seen {
			seen, since = revision, time.Now()
		}
		if revision == 0 || time.Since(since) >= lockTimeout {
			if own, err := s.records.Put(ctx, key, nil, revision); err == nil {
				return s.renewLock(ctx, key, own), nil
			} else if !errors.Is(err, catalog.ErrStale) {
				return nil, err
			}
		}
		if wait.For(ctx, lockPoll) != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// renewLock keeps a lock alive until unlock. Losing the lock is harmless: at
// worst, two certificates are ordered.
func (s *shared) renewLock(ctx context.Context, key string, own catalog.Revision) (unlock func()) {
	lasting := context.WithoutCancel(ctx) // Each request has its own timeout, and its outcome must be known.
	ctx, cancel := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for wait.For(ctx, lockRenewal) == nil {
			if next, err := s.records.Put(lasting, key, nil, own); err == nil {
				own = next
			}
		}
		if _, revision, err := s.records.Get(lasting, key); err == nil && revision == own {
			_ = s.records.Delete(lasting, key) // If the record stays, the next node waits for lockTimeout.
		}
	})
	return func() { cancel(); renewer.Wait() }
}
