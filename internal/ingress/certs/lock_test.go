package certs

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// revisions is records in memory, since a real etcd cannot run on fake time.
type revisions struct {
	Records
	mu   sync.Mutex
	last catalog.Revision
	of   map[string]catalog.Revision
}

func (r *revisions) Get(_ context.Context, key string) ([]byte, catalog.Revision, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return nil, r.of[key], nil
}

func (r *revisions) Put(_ context.Context, key string, _ []byte, ifRevision catalog.Revision) (catalog.Revision, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.of[key] != ifRevision {
		return 0, catalog.ErrStale
	}
	r.last++
	r.of[key] = r.last
	return r.last, nil
}

func (r *revisions) Delete(_ context.Context, key string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.of, key)
	return nil
}

func TestLockIsTakenFromADeadNodeButNotFromASlowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &shared{records: &revisions{last: 1, of: map[string]catalog.Revision{lockRecord + "a.test": 1}}}
		take := func(least time.Duration) (unlock func()) {
			began := time.Now()
			unlock, err := s.lock(t.Context(), "a.test")
			if waited := time.Since(began); err != nil || waited < least || waited > least+lockPoll {
				t.Fatalf("waited %s with error %v, want %s", waited, err, least)
			}
			return unlock
		}
		time.AfterFunc(5*time.Minute, take(lockTimeout))
		take(5 * time.Minute)()
		take(0)()
	})
}
