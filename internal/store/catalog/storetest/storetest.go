// Package storetest tests an implementation of [catalog.Store] against the contract.
package storetest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Run tests the stores that open makes. Each must be empty.
func Run(t *testing.T, open func(*testing.T) catalog.Store) {
	for what, test := range map[string]func(suite){
		"lists the latest values":                 listsLatest,
		"a stale guard changes nothing":           refusesStale,
		"one of many racing writers wins":         picksOneWinner,
		"a large commit is whole":                 commitsLarge,
		"a watch sees the past, then what is new": watches,
	} {
		t.Run(what, func(t *testing.T) { test(suite{T: t, store: open(t)}) })
	}
}

// Faults injects the failures that a remote store can have.
type Faults struct {
	Compact func()   // makes the store forget its history
	Breaks  []func() // each breaks every watch, and returns once the store is back
}

// RunFaults tests how a remote store behaves under [Faults].
func RunFaults(t *testing.T, open func(*testing.T) (catalog.Store, Faults)) {
	for what, test := range map[string]func(suite, Faults){
		"a watch of what is forgotten says so":      reportsCompaction,
		"a broken watch resumes and misses nothing": resumesWatches,
	} {
		t.Run(what, func(t *testing.T) {
			store, faults := open(t)
			test(suite{T: t, store: store}, faults)
		})
	}
}

type suite struct {
	*testing.T
	store catalog.Store
}

var unguarded = catalog.Guard{Key: "never written"}

func set(key, value string) catalog.Write { return catalog.Write{Key: key, Value: []byte(value)} }

func (s suite) commit(writes ...catalog.Write) catalog.Revision {
	s.Helper()
	revision, err := s.store.Commit(s.Context(), unguarded, writes)
	if err != nil {
		s.Fatal(err)
	}
	return revision
}

func (s suite) expect(revision catalog.Revision, want map[string]string) {
	s.Helper()
	got := make(map[string]string)
	at, err := s.store.List(s.Context(), func(e catalog.Entry) error {
		got[e.Key] = string(e.Value)
		return nil
	})
	if err != nil || at != revision || !maps.Equal(got, want) {
		s.Fatalf("got %.200v at revision %d (%v), want %.200v at %d", got, at, err, want, revision)
	}
}

func listsLatest(s suite) {
	s.commit(set("a", "1"), set("b", "1"), set("c", "1"))
	s.expect(s.commit(set("a", "2"), set("a", "3"), catalog.Write{Key: "b"}), map[string]string{"a": "3", "c": "1"})
}

func refusesStale(s suite) {
	first, second := s.commit(set("a", "1")), s.commit(set("a", "2"))
	for _, stale := range []catalog.Revision{0, first, second + 1} {
		_, err := s.store.Commit(s.Context(), catalog.Guard{Key: "a", Revision: stale}, []catalog.Write{set("b", "1")})
		if !errors.Is(err, catalog.ErrStale) {
			s.Errorf("guard %d: got %v, want %v", stale, err, catalog.ErrStale)
		}
	}
	s.expect(second, map[string]string{"a": "2"})

	s.commit(catalog.Write{Key: "a"})
	if _, err := s.store.Commit(s.Context(), catalog.Guard{Key: "a"}, []catalog.Write{set("b", "1")}); err != nil {
		s.Errorf("a deleted key does not count as absent: %v", err)
	}
}

func picksOneWinner(s suite) {
	guard := catalog.Guard{Key: "a", Revision: s.commit(set("a", "1"))}
	var wins atomic.Int32
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			if _, err := s.store.Commit(s.Context(), guard, []catalog.Write{set("a", "2")}); err == nil {
				wins.Add(1)
			}
		})
	}
	writers.Wait()
	if wins.Load() != 1 {
		s.Errorf("%d writers won", wins.Load())
	}
}

func commitsLarge(s suite) {
	want := make(map[string]string)
	var writes []catalog.Write
	for n := range 1000 {
		key := strconv.Itoa(n)
		want[key], writes = key, append(writes, set(key, key))
	}
	s.expect(s.commit(writes...), want)
}

func watches(s suite) {
	from := s.commit(set("old", "1"), set("doomed", "1"))
	past := s.commit(set("a", "1"), catalog.Write{Key: "doomed"})
	got := make(map[string]string)
	done := errors.New("done")
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	err := s.store.Watch(ctx, from, func(entries []catalog.Entry, revision catalog.Revision) error {
		for _, e := range entries {
			got[e.Key] = string(e.Value)
			if e.Value == nil {
				got[e.Key] = "deleted"
			}
		}
		if revision > past {
			return done
		}
		s.commit(set("b", "2"), set("c", "2"))
		return nil
	})
	if want := map[string]string{"a": "1", "doomed": "deleted", "b": "2", "c": "2"}; !errors.Is(err, done) || !maps.Equal(got, want) {
		s.Errorf("got %v (%v), want %v", got, err, want)
	}
}

func reportsCompaction(s suite, faults Faults) {
	old, latest := s.commit(set("a", "1")), s.commit(catalog.Write{Key: "a"}, set("b", "1"))
	faults.Compact()
	delivered := errors.New("a change was delivered")
	deliver := func([]catalog.Entry, catalog.Revision) error { return delivered }
	if err := s.store.Watch(s.Context(), old, deliver); !errors.Is(err, catalog.ErrCompacted) {
		s.Errorf("got %v, want %v", err, catalog.ErrCompacted)
	}
	s.expect(latest, map[string]string{"b": "1"})
}

func resumesWatches(s suite, faults Faults) {
	at := s.commit(set("a", "0"))
	s.commit(set("a", "1"))
	var got, want []string
	done := errors.New("done")
	for err := error(nil); !errors.Is(err, done); {
		err = s.store.Watch(s.Context(), at, func(entries []catalog.Entry, revision catalog.Revision) error {
			at = revision
			got = append(got, string(entries[0].Value))
			want = append(want, strconv.Itoa(len(want)+1))
			if len(got) > len(faults.Breaks) {
				return done
			}
			faults.Breaks[len(got)-1]()
			s.commit(set("a", strconv.Itoa(len(got)+1)))
			return nil
		})
		if errors.Is(err, catalog.ErrCompacted) || errors.Is(err, catalog.ErrDiverged) {
			s.Fatal(err)
		}
	}
	if !slices.Equal(got, want) {
		s.Errorf("got %v, want %v", got, want)
	}
}
