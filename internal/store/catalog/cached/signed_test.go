package cached_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/cached"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// signedWorld is a cluster whose catalog is signed. Its own client stands for anyone who can write to etcd.
type signedWorld struct {
	*testing.T
	server *etcdtest.Server
	other  *etcd.Client
	root   *keys.Root
	public []byte
	nodes  name.ID
}

// node is a copy that follows etcd through a proxy.
type node struct {
	*cached.Store
	world *signedWorld
	proxy *etcdtest.Proxy
	local *sqlite.Store

	mu    sync.Mutex // guards heard
	heard []string   // as KEY=VALUE, without the signature and the handover
}

// newSignedWorld founds a cluster that has the record a=1. With signed false, it is as an earlier version left it.
func newSignedWorld(t *testing.T, signed bool) *signedWorld {
	t.Parallel()
	w := &signedWorld{T: t, server: etcdtest.Start(t)}
	private, public, err := keys.GenerateRoot()
	check.OK(t, err)
	w.public = public
	w.root = w.publicRoot()
	check.OK(t, w.root.SignWith(private))
	w.other = (&world{T: t}).dial(w.server.Addr, 0)
	writes := []catalog.Write{{Key: "a", Value: []byte("1")}}
	if signed {
		writes, err = cached.Signer{Node: 1, Root: w.root}.SignFounding(writes)
		check.OK(t, err)
	}
	check.OK(t, w.other.Found(t.Context(), 1, writes))
	return w
}

func (w *signedWorld) publicRoot() *keys.Root {
	root, err := keys.ParseRoot(w.public)
	check.OK(w.T, err)
	return root
}

func (w *signedWorld) list() (entries []catalog.Entry, revision catalog.Revision) {
	revision, err := w.other.List(w.Context(), func(e catalog.Entry) error { entries = append(entries, e); return nil })
	check.OK(w.T, err)
	return entries, revision
}

// snapshot returns the writes that would put etcd's entries back as they are now.
func (w *signedWorld) snapshot() (writes []catalog.Write) {
	entries, _ := w.list()
	for _, e := range entries {
		writes = append(writes, e.Write)
	}
	return writes
}

func (w *signedWorld) start(root *keys.Root) *node {
	w.nodes++
	n := &node{world: w, proxy: etcdtest.StartProxy(w.T, w.server.Addr)}
	path := filepath.Join(w.TempDir(), "catalog.db")
	check.OK(w.T, sqlite.Create(w.Context(), path))
	var err error
	n.local, err = sqlite.Open(w.Context(), path)
	check.OK(w.T, err)
	entries, revision := w.list()
	check.OK(w.T, n.local.Replace(w.Context(), revision, entries))
	origin := (&world{T: w.T}).dial(n.proxy.Addr(), w.other.Cluster())
	n.Store = cached.New(n.local, origin, cached.Signer{Node: w.nodes, Root: root, Adopt: func([]byte) {}}, slog.New(slog.DiscardHandler))
	var watcher sync.WaitGroup
	w.Cleanup(func() { watcher.Wait(); check.OK(w.T, n.local.Close()) })
	watcher.Go(func() {
		if err := n.Watch(w.Context(), revision, n.hear); !errors.Is(err, context.Canceled) {
			w.Error(err)
		}
	})
	eventually(w.T, "it follows", func() bool { return n.Trouble() == nil })
	return n
}

func (n *node) hear(entries []catalog.Entry, _ catalog.Revision) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range entries {
		if e.Key != catalog.SignatureKey && e.Key != catalog.HandoverKey {
			n.heard = append(n.heard, e.Key+"="+string(e.Value))
		}
	}
	return nil
}

func set(key, value string) catalog.Write { return catalog.Write{Key: key, Value: []byte(value)} }

func (n *node) commit(writes ...catalog.Write) {
	n.world.Helper()
	_, err := n.Commit(n.world.Context(), catalog.Guard{}, writes)
	check.OK(n.world.T, err)
}

// write commits to etcd directly, as a worker could.
func (w *signedWorld) write(writes ...catalog.Write) {
	w.Helper()
	_, err := w.other.Commit(w.Context(), catalog.Guard{}, writes)
	check.OK(w.T, err)
}

// put sets one of etcd's own keys, with no commit.
func (w *signedWorld) put(key, value string) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{w.server.Addr}, Logger: zap.NewNop()})
	check.OK(w.T, err)
	_, err = client.Put(w.Context(), "/torpor/"+key, value)
	check.OK(w.T, errors.Join(err, client.Close()))
}

// assertHeard waits until the node has seen etcd's latest commit, and checks all that it has passed on.
func (n *node) assertHeard(want ...string) {
	w := n.world
	w.Helper()
	_, latest := w.list()
	eventually(w.T, "it has caught up", func() bool {
		at, err := n.local.List(w.Context(), func(catalog.Entry) error { return nil })
		n.mu.Lock()
		defer n.mu.Unlock()
		return err == nil && at >= latest && len(n.heard) >= len(want) || errors.Is(n.Trouble(), catalog.ErrDiverged)
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Equal(n.heard, want) || errors.Is(n.Trouble(), catalog.ErrDiverged) {
		w.Fatalf("it passed on %q, want %q; its trouble is %v", n.heard, want, n.Trouble())
	}
}

// awaitRefusal waits until the node has that trouble, and checks that its record a keeps its value meanwhile.
func (n *node) awaitRefusal(trouble error, value string) {
	w := n.world
	w.Helper()
	eventually(w.T, "it says what is wrong", func() bool {
		refuses := errors.Is(n.Trouble(), trouble)
		if e, err := n.local.Get(w.Context(), "a"); err != nil || string(e.Value) != value {
			w.Fatalf("the copy has %q (%v), want %q", e.Value, err, value)
		}
		return refuses
	})
}

func (n *node) cut() {
	n.proxy.Cut()
	eventually(n.world.T, "the store notices", func() bool { return n.Trouble() != nil })
}

func (w *signedWorld) awaitEtcdHas(want map[string]string) {
	w.Helper()
	eventually(w.T, "etcd has been repaired", func() bool {
		got := make(map[string]string)
		for _, write := range w.snapshot() {
			got[write.Key] = string(write.Value)
		}
		delete(got, catalog.SignatureKey)
		return maps.Equal(got, want)
	})
}

func TestWhatNoSigningNodeWroteIsIgnoredAndUndone(t *testing.T) {
	for what, forge := range map[string]func(w *signedWorld, old []catalog.Write){
		"a new value":  func(w *signedWorld, _ []catalog.Write) { w.write(set("a", "forged")) },
		"a new record": func(w *signedWorld, _ []catalog.Write) { w.write(set("gadget", "{")) },
		"a deletion":   func(w *signedWorld, _ []catalog.Write) { w.write(catalog.Write{Key: "a"}) },
		"no signature": func(w *signedWorld, _ []catalog.Write) {
			w.write(set("a", "forged"), catalog.Write{Key: catalog.SignatureKey})
		},
		"a replay": func(w *signedWorld, old []catalog.Write) { w.write(old...) },
		"garbled keys": func(w *signedWorld, _ []catalog.Write) {
			w.put("entry/a", "x")
			w.put("entry/", "")
			w.put("commit", "{")
		},
		"another key's": func(w *signedWorld, _ []catalog.Write) { w.write(w.signedAnew(newRoot(w.T), set("a", "forged"))...) },
	} {
		t.Run(what, func(t *testing.T) {
			w := newSignedWorld(t, true)
			signer, worker := w.start(w.root), w.start(w.publicRoot())
			old := w.snapshot()
			signer.commit(set("a", "2"))
			worker.assertHeard("a=2")
			forge(w, old)
			signer.assertHeard("a=2")
			w.awaitEtcdHas(map[string]string{"a": "2"})
			signer.commit(set("b", "1"))
			signer.assertHeard("a=2", "b=1")
			worker.assertHeard("a=2", "b=1")
		})
	}
}

func newRoot(t *testing.T) *keys.Root {
	root, err := keys.NewRoot()
	check.OK(t, err)
	return root
}

// signedAnew returns the whole catalog with some changes, and a signature of it that is later than etcd's.
func (w *signedWorld) signedAnew(root *keys.Root, changes ...catalog.Write) []catalog.Write {
	writes, err := cached.Signer{Node: 99, Root: root}.SignFounding(append(w.snapshot(), changes...))
	check.OK(w.T, err)
	return writes
}

func TestNodeThatWasAwayWaitsForARepairOfWhatItCannotVerify(t *testing.T) {
	w := newSignedWorld(t, true)
	signer, away := w.start(w.root), w.start(w.publicRoot())
	away.cut()
	signer.commit(set("b", "1"))
	signer.commit(set("b", "2"))
	w.put("entry/a", "\x00\x00\x00\x00\x00\x00\x00\x00forged")
	check.OK(t, w.server.Compact())
	away.proxy.Heal()
	away.awaitRefusal(cached.ErrTampered, "1")
	signer.Repair()
	away.assertHeard("b=2")
}

func TestWritesThatADigestWouldNotShowAreDropped(t *testing.T) {
	w := newSignedWorld(t, true)
	worker := w.start(w.publicRoot())
	w.write(append(w.signedAnew(w.root, set("b", "1")), catalog.Write{Key: "gadget"})...)
	worker.assertHeard("b=1")
}

func TestForkedHistoryIsRefused(t *testing.T) {
	w := newSignedWorld(t, true)
	signer := w.start(w.root)
	fork := w.signedAnew(w.root, set("a", "fork"))
	signer.commit(set("a", "2"))
	w.write(fork...)
	signer.awaitRefusal(catalog.ErrDiverged, "2")
}

func TestUnsignedChangesCountOnlyUntilTheFirstSignature(t *testing.T) {
	w := newSignedWorld(t, false)
	signer, behind := w.start(w.root), w.start(w.root)
	behind.cut()
	w.write(set("b", "1"))
	signer.assertHeard("b=1")
	unsigned := w.snapshot()
	check.OK(t, signer.BeginSigning(t.Context()))
	check.OK(t, w.server.Compact())
	behind.proxy.Heal()
	behind.assertHeard("b=1")
	w.write(append(unsigned, set("b", "forged"), catalog.Write{Key: catalog.SignatureKey})...)
	behind.commit(set("c", "1"))
	signer.assertHeard("b=1", "c=1")
	behind.assertHeard("b=1", "c=1")
}

func TestReplacedKeySignsNothingMore(t *testing.T) {
	w := newSignedWorld(t, true)
	signer, present, away := w.start(w.root), w.start(w.publicRoot()), w.start(w.publicRoot())
	away.cut()
	file, err := keys.Generate()
	check.OK(t, err)
	sealing, err := keys.Parse(file)
	check.OK(t, err)
	next := keys.Successors{Root: w.root}
	for range 2 {
		before, err := keys.ParseHandover(next.Handover)
		check.OK(t, err)
		next, err = before.Succeed(next.Root, sealing, false, []ed25519.PublicKey{w.root.Public()})
		check.OK(t, err)
		rotating := cached.SigningWith(t.Context(), func() *keys.Root { return next.Root })
		_, err = signer.Commit(rotating, catalog.Guard{}, []catalog.Write{{Key: catalog.HandoverKey, Value: next.Handover}})
		check.OK(t, err)
	}
	check.OK(t, w.server.Compact())
	away.proxy.Heal()
	away.assertHeard()
	present.assertHeard()

	_, err = signer.Commit(t.Context(), catalog.Guard{}, []catalog.Write{set("a", "old key")})
	check.Contains(t, fmt.Sprint(err), "not the one that the cluster signs with")
	genuine := w.signedAnew(next.Root, set("b", "1"))
	w.write(w.signedAnew(w.root, set("a", "old key"))...)
	w.write(genuine...)
	away.assertHeard("b=1")
	present.assertHeard("b=1")
}

func TestLargeCommitIsVerified(t *testing.T) {
	w := newSignedWorld(t, true)
	signer, worker := w.start(w.root), w.start(w.publicRoot())
	writes, want := []catalog.Write{set("a", "2")}, []string{"a=2"}
	for n := range 2500 {
		writes = append(writes, set(fmt.Sprintf("k%04d", n), "v"))
		want = append(want, fmt.Sprintf("k%04d=v", n))
	}
	signer.commit(writes...)
	worker.assertHeard(want...)
	entries, revision := w.list()
	check.OK(t, cached.Signer{Root: w.root}.VerifyEntry(t.Context(), worker.local, entries, revision))
	entries[0].Value = []byte("forged")
	check.Contains(t, fmt.Sprint(cached.Signer{Root: w.root}.VerifyEntry(t.Context(), worker.local, entries, revision)), "not as a key")
}
