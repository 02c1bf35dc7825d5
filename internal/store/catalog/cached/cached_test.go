package cached_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/cached"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// world is a store that is being watched behind a proxy, and another writer.
type world struct {
	*testing.T
	server *etcdtest.Server
	proxy  *etcdtest.Proxy
	other  *etcd.Client
	store  *cached.Store

	mu    sync.Mutex
	heard []string // as KEY=VALUE
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, server: etcdtest.Start(t)}
	w.proxy, w.other = etcdtest.StartProxy(t, w.server.Addr), w.dial(w.server.Addr, 0)
	check.OK(t, w.other.Found(t.Context(), 1, nil))
	revision, err := w.other.List(t.Context(), nil)
	path := filepath.Join(t.TempDir(), "catalog.db")
	check.OK(t, errors.Join(err, sqlite.Create(t.Context(), path)))
	local, err := sqlite.Open(t.Context(), path)
	check.OK(t, err)
	check.OK(t, local.Replace(t.Context(), revision, nil))
	root, err := keys.NewRoot()
	check.OK(t, err)
	w.store = cached.New(local, w.dial(w.proxy.Addr(), w.other.Cluster()), cached.Signer{Node: 1, Root: root}, slog.New(slog.DiscardHandler))
	var watcher sync.WaitGroup
	t.Cleanup(func() { watcher.Wait(); check.OK(t, local.Close()) })
	watcher.Go(func() {
		if err := w.store.Watch(t.Context(), revision, w.hear); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	return w
}

func (w *world) dial(address string, cluster name.ID) *etcd.Client {
	c, err := etcd.Dial(etcd.Config{URL: "etcd://" + address}, cluster)
	check.OK(w.T, err)
	w.Cleanup(func() { check.OK(w.T, c.Close()) })
	return c
}

func (w *world) hear(entries []catalog.Entry, _ catalog.Revision) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range entries {
		w.heard = append(w.heard, e.Key+"="+string(e.Value))
	}
	return nil
}

// commit sets a key, or with no value deletes it.
func (w *world) commit(to catalog.Store, key, value string) {
	w.Helper()
	write := catalog.Write{Key: key}
	if value != "" {
		write.Value = []byte(value)
	}
	_, err := to.Commit(w.Context(), catalog.Guard{}, []catalog.Write{write})
	check.OK(w.T, err)
}

func (w *world) expect(want map[string]string, heard ...string) {
	w.Helper()
	got := make(map[string]string)
	_, err := w.store.List(w.Context(), func(e catalog.Entry) error { got[e.Key] = string(e.Value); return nil })
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil || !maps.Equal(got, want) || !slices.Equal(w.heard, heard) {
		w.Errorf("the copy has %v (%v) and the watcher heard %v; want %v and %v", got, err, w.heard, want, heard)
	}
}

func (w *world) cut() {
	w.proxy.Cut()
	eventually(w.T, "the store notices", func() bool { return w.store.Trouble() != nil })
}

func TestAfterCompactionTheWatcherGetsOnlyTheDifference(t *testing.T) {
	w := newWorld(t)
	w.commit(w.store, "kept", "1")
	w.commit(w.store, "doomed", "1")
	w.cut()
	if _, err := w.store.Commit(t.Context(), catalog.Guard{}, nil); fault.KindOf(err) != fault.Unavailable || errors.Is(err, catalog.ErrUnknown) {
		t.Errorf("a commit with no origin: %v", err)
	}
	w.commit(w.other, "doomed", "")
	w.commit(w.other, "new", "1")
	w.commit(w.other, "new", "2")
	check.OK(t, w.server.Compact())
	w.expect(map[string]string{"kept": "1", "doomed": "1"}, "kept=1", "doomed=1")

	w.proxy.Heal()
	eventually(t, "it has caught up", func() bool { w.mu.Lock(); defer w.mu.Unlock(); return len(w.heard) > 2 })
	w.commit(w.store, "last", "1")
	w.expect(map[string]string{"kept": "1", "new": "2", "last": "1"}, "kept=1", "doomed=1", "doomed=", "new=2", "last=1")
}

func TestCatchUpWaitsForTheWatcherToHearOfEarlierCommits(t *testing.T) {
	w := newWorld(t)
	w.commit(w.store, "old", "1")
	w.mu.Lock() // The watcher can hear nothing now, though the store is following.
	w.commit(w.other, "new", "1")
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	err := w.store.CatchUp(brief)
	w.mu.Unlock()
	check.Equal(t, "caught up while behind", err == nil, false)

	check.OK(t, w.store.CatchUp(t.Context()))
	w.expect(map[string]string{"old": "1", "new": "1"}, "old=1", "new=1")
	w.cut()
	brief, cancel = context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	check.Equal(t, "caught up while cut off", w.store.CatchUp(brief) == nil, false)
}

func TestOriginWithAnotherHistoryIsRefusedAndNotCopied(t *testing.T) {
	wipe := func(w *world) {
		w.server.Stop()
		check.OK(w.T, errors.Join(os.RemoveAll(w.server.Data()), w.server.Start()))
	}
	rewind := func(w *world) {
		w.server.Stop()
		check.OK(w.T, errors.Join(os.RemoveAll(w.server.Data()), os.Rename(w.server.Data()+".old", w.server.Data()), w.server.Start()))
	}
	fork := func(w *world) {
		rewind(w)
		w.commit(w.other, "b", "1")
		w.commit(w.other, "b", "2")
	}
	for what, befall := range map[string]func(*world){
		"wiped":                  wipe,
		"another cluster":        func(w *world) { wipe(w); check.OK(w.T, w.dial(w.server.Addr, 0).Found(w.Context(), 2, nil)) },
		"gone back":              rewind,
		"gone back and moved on": fork,
		"and then compacted":     func(w *world) { fork(w); w.commit(w.other, "c", "1"); check.OK(w.T, w.server.Compact()) },
	} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			w.server.Stop()
			check.OK(t, errors.Join(os.CopyFS(w.server.Data()+".old", os.DirFS(w.server.Data())), os.Chmod(w.server.Data()+".old", 0o700), w.server.Start()))
			w.commit(w.other, "a", "1")
			eventually(t, "it is heard", func() bool { w.mu.Lock(); defer w.mu.Unlock(); return len(w.heard) > 0 })
			w.cut()
			befall(w)
			w.proxy.Heal()
			eventually(t, "it is refused", func() bool { return errors.Is(w.store.Trouble(), catalog.ErrDiverged) })
			if _, err := w.store.Commit(t.Context(), catalog.Guard{}, nil); err == nil {
				t.Error("it took a commit")
			}
			w.expect(map[string]string{"a": "1"}, "a=1")
		})
	}
}
