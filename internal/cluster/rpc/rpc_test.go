package rpc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/sys/wait"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// node is one of two nodes that are connected in memory. It is its own [Members] and [net.Listener].
type node struct {
	*Network
	net.Listener
	id      name.ID
	peer    *node
	conns   chan net.Conn
	silent  atomic.Bool  // it misses its heartbeats
	refuses atomic.Int32 // how many more connections it refuses
}

func (n *node) Self() name.ID          { return n.id }
func (*node) NameOf(id name.ID) string { return fmt.Sprint("n", int(id)) }
func (n *node) Answers(name.ID) bool   { return !n.peer.silent.Load() }
func (*node) Trouble() error           { return nil }
func (n *node) Close() error           { close(n.conns); return nil }

func (n *node) Dial(context.Context, name.ID, membership.Service) (net.Conn, error) {
	if n.peer.refuses.Add(-1) >= 0 {
		return nil, net.ErrClosed
	}
	near, far := net.Pipe()
	n.peer.conns <- far
	return near, nil
}

func (n *node) Accept() (net.Conn, error) {
	if conn, open := <-n.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// follow lets the node's catalog take changes. Until then it stays as it was opened.
func (n *node) follow(t *testing.T) {
	done := make(chan error)
	go func() { done <- n.catalog.Follow(t.Context(), func(catalog.Change) {}) }()
	t.Cleanup(func() { check.OK(t, <-done) })
}

func (n *node) change(ctx context.Context) error {
	return n.catalog.Update(ctx, func(tx *catalog.Tx) error {
		tx.PutNumbering("blog", catalog.Numbering{Last: 1})
		return nil
	})
}

// run runs a test on fake time, with the nodes 1 and 2, whose catalogs share a store.
func run(t *testing.T, test func(t *testing.T, a, b *node)) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "catalog.db")
		check.OK(t, sqlite.Create(t.Context(), path))
		store, err := sqlite.Open(t.Context(), path)
		check.OK(t, err)
		t.Cleanup(func() { check.OK(t, store.Close()) })
		a, b := &node{id: 1}, &node{id: 2}
		a.peer, b.peer = b, a
		for _, n := range []*node{a, b} {
			c, err := catalog.Open(t.Context(), store, catalog.Trust{Log: slog.New(slog.DiscardHandler)})
			check.OK(t, err)
			n.Network, n.conns = Among(c, n), make(chan net.Conn, 1)
			server := &http.Server{Handler: n.Network}
			go func() { _ = server.Serve(n) }() // Serve always ends with an error.
			t.Cleanup(func() { check.OK(t, server.Close()) })
		}
		test(t, a, b)
	})
}

// define has both nodes answer a method, and returns a function that calls it from a to b.
func define[A any](t *testing.T, a *node, kind CallKind, answer func(context.Context) (A, error)) func() (A, error) {
	called, serve := fmt.Sprint("kind", kind), func(ctx context.Context, _ None) (A, error) { return answer(ctx) }
	Define(a.peer.Network, called, kind, serve)
	method := Define(a.Network, called, kind, serve)
	return func() (A, error) { return method.Call(t.Context(), a.peer.id, None{}) }
}

func assertSilent(t *testing.T, err error, message string) {
	t.Helper()
	check.Equal(t, "the error is ErrSilent", errors.Is(err, ErrSilent), true)
	check.Equal(t, "kind", fault.KindOf(err), fault.Unavailable)
	check.Contains(t, fmt.Sprint(err), message)
}

func TestEachNodeGivesItsOwnAnswerOrErrorInTheOrderAsked(t *testing.T) {
	run(t, func(t *testing.T, a, b *node) {
		Define(b.Network, "greet", Read, func(_ context.Context, q string) (string, error) { return "", fault.NotFound.Errorf("no %s", q) })
		greet := Define(a.Network, "greet", Read, func(_ context.Context, q string) (string, error) { return "hello " + q, nil })
		replies := greet.CallEach(t.Context(), []name.ID{2, 1}, a.NameOf)
		check.Equal(t, "replies", replies, []Reply[string]{{Node: 2, Err: fault.NotFound.Errorf("no n2")}, {Node: 1, Answer: "hello n1"}})
	})
}

func TestNodeThatLacksACallIsToBeUpgraded(t *testing.T) {
	run(t, func(t *testing.T, a, b *node) {
		_, err := Define[None, None](a.Network, "new", Read, nil).Call(t.Context(), b.id, None{})
		check.Contains(t, fmt.Sprint(err), "node n2 does not know the call /call/new: upgrade it")
	})
}

func TestOnlyAStaleReadIsAnsweredFromAnOlderCatalog(t *testing.T) {
	run(t, func(t *testing.T, a, b *node) {
		revision := func(context.Context) (catalog.Revision, error) { return b.catalog.Revision(), nil }
		stale, read, write := define(t, a, StaleRead, revision), define(t, a, Read, revision), define(t, a, Write, revision)
		a.follow(t)
		check.OK(t, a.change(t.Context()))
		_, err := stale()
		check.OK(t, err)
		for _, call := range []func() (catalog.Revision, error){read, write} {
			_, err = call()
			assertSilent(t, err, "node n2 is behind the catalog")
		}

		time.AfterFunc(catchUp/2, func() { b.follow(t) })
		got, err := read()
		check.OK(t, err)
		check.Equal(t, "revision of a node that catches up in time", got, a.catalog.Revision())
	})
}

func TestCallerOfAWriteSeesWhatItChanged(t *testing.T) {
	run(t, func(t *testing.T, a, b *node) {
		b.follow(t)
		time.AfterFunc(catchUp/2, func() { a.follow(t) })
		_, err := define(t, a, Write, func(ctx context.Context) (None, error) { return None{}, b.change(ctx) })()
		check.OK(t, err)
		check.Equal(t, "last release", a.catalog.Numbering("blog").Last, 1)
	})
}

func TestReadHasATimeLimitAndAWriteLastsWhileItsNodeAnswers(t *testing.T) {
	run(t, func(t *testing.T, a, b *node) {
		slow := func(ctx context.Context) (None, error) { return None{}, wait.For(ctx, time.Minute) }
		_, err := define(t, a, Read, slow)()
		assertSilent(t, err, "node n2 does not answer")

		write := define(t, a, Write, slow)
		for _, at := range []time.Duration{silenceCheck / 2, 10*silenceCheck + silenceCheck/2} { // Each time, the node misses one check.
			time.AfterFunc(at, func() { b.silent.Store(true) })
			time.AfterFunc(at+silenceCheck, func() { b.silent.Store(false) })
		}
		_, err = write()
		check.OK(t, err)

		b.silent.Store(true)
		_, err = write()
		assertSilent(t, err, "node n2 does not answer")
	})
}

func TestOnlyANodeThatHasBeenAnsweringIsDialledAgain(t *testing.T) {
	run(t, func(t *testing.T, a, b *node) {
		call := define(t, a, Read, func(context.Context) (None, error) { return None{}, nil })
		b.refuses.Store(int32(2 * time.Second / redialPause))
		_, err := call()
		check.OK(t, err)

		b.silent.Store(true)
		b.refuses.Store(1)
		_, err = call()
		assertSilent(t, err, "node n2 does not answer")
	})
}
