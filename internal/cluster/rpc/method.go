package rpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

const (
	// readTimeout bounds a call that only reads.
	readTimeout  = 5 * time.Second
	callPath     = "/call/"
	maxMessage   = 256 << 20
	statusBehind = http.StatusPreconditionFailed
)

// CallKind says how long a call may take, and whether the answering node must have the caller's catalog.
type CallKind int

// The kinds of call.
const (
	StaleRead CallKind = iota // only reads, and a node whose catalog is behind may answer
	Read                      // only reads, but the node's catalog must be as new as the caller's
	Write                     // may change things, and has no time limit for as long as the node answers at all
)

// None is the question of a call that takes no argument, or the answer of one that only succeeds or fails.
type None struct{}

// Method is a call that every node answers. Its question Q and its answer A travel as JSON.
type Method[Q, A any] struct {
	network *Network
	path    string
	kind    CallKind
	answer  func(context.Context, Q) (A, error)
}

// Define makes a method, and has the network answer it. The name is part of the protocol between nodes, which
// may run different versions. With a nil network the method can be called only on this node.
func Define[Q, A any](n *Network, called string, kind CallKind, answer func(context.Context, Q) (A, error)) Method[Q, A] {
	m := Method[Q, A]{network: n, path: callPath + called, kind: kind, answer: answer}
	if n != nil {
		n.mux.HandleFunc("POST "+Prefix+m.path, m.serve)
	}
	return m
}

func (m Method[Q, A]) serve(w http.ResponseWriter, r *http.Request) {
	var q Q
	// Read the body to its end, or net/http would not notice a caller who hangs up.
	text, err := io.ReadAll(io.LimitReader(r.Body, maxMessage))
	if err = cmp.Or(err, json.Unmarshal(text, &q)); err != nil {
		problem.Of(fault.Invalid.Errorf("read the call %s: %w", m.path, err)).Write(w)
		return
	}
	if !m.network.catchUpWith(r.Context(), r.Header) && m.kind != StaleRead {
		w.WriteHeader(statusBehind)
		return
	}
	a, err := m.answer(r.Context(), q)
	m.network.stamp(w.Header())
	if err != nil {
		problem.Of(err).Write(w)
		return
	}
	_ = json.NewEncoder(w).Encode(a) // It fails only if the caller has gone.
}

// Call asks a node, which may be this one.
func (m Method[Q, A]) Call(ctx context.Context, node name.ID, q Q) (a A, _ error) {
	if node == m.network.Self() {
		return m.answer(ctx, q)
	}
	if m.kind != Write {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, readTimeout, ErrSilent)
		defer cancel()
	}
	text, err := json.Marshal(q)
	if err != nil {
		return a, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, m.path, bytes.NewReader(text))
	if err != nil {
		return a, err
	}
	resp, err := m.network.Send(node, r)
	if err != nil {
		return a, err
	}
	defer func() { _ = resp.Body.Close() }()
	if m.kind == Write {
		m.network.catchUpWith(ctx, resp.Header)
	}
	return m.decode(resp, m.network.cluster.NameOf(node))
}

func (m Method[Q, A]) decode(resp *http.Response, node string) (a A, err error) {
	var p problem.Problem
	switch dec := json.NewDecoder(io.LimitReader(resp.Body, maxMessage)); {
	case resp.StatusCode == http.StatusOK:
		err = dec.Decode(&a)
	case resp.StatusCode == statusBehind:
		err = fault.Unavailable.Errorf("node %s is behind the catalog, and so %w", node, ErrSilent)
	case dec.Decode(&p) == nil:
		err = p.Err()
	default:
		err = fault.Unavailable.Errorf("node %s does not know the call %s: upgrade it", node, m.path)
	}
	return a, err
}

// Reply is one node's answer, or why there is none.
type Reply[A any] struct {
	Node   name.ID
	Answer A
	Err    error
}

// CallEach asks several nodes at once, and returns their replies in the same order.
func (m Method[Q, A]) CallEach(ctx context.Context, nodes []name.ID, question func(node name.ID) Q) []Reply[A] {
	replies := make([]Reply[A], len(nodes))
	var all sync.WaitGroup
	for n, node := range nodes {
		call := func() {
			replies[n].Node = node
			replies[n].Answer, replies[n].Err = m.Call(ctx, node, question(node))
		}
		if n < len(nodes)-1 {
			all.Go(call)
		} else {
			call()
		}
	}
	all.Wait()
	return replies
}

// CallAll is [Method.CallEach] with the same question for every node.
func (m Method[Q, A]) CallAll(ctx context.Context, nodes []name.ID, q Q) []Reply[A] {
	return m.CallEach(ctx, nodes, func(name.ID) Q { return q })
}
