package cached

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// statement is what a signing node says about the catalog with each commit.
type statement struct {
	Key    ed25519.PublicKey `json:"key"` // the root key that signs it
	Digest digest            `json:"digest"`
	// Commits counts, for each node, the commits that it has signed. It is a version vector: it orders two
	// statements of one history, and shows when two are of histories that have forked.
	Commits map[name.ID]uint64 `json:"commits"`
}

// signed is the value of [catalog.SignatureKey].
type signed struct {
	Statement json.RawMessage `json:"statement"`
	Signature []byte          `json:"signature"`
}

var errOtherKey = fault.Unavailable.Errorf("this node's root key is not the one that the cluster signs with, so nothing was changed: " +
	"run `torpor keys rotate` on another signing node, which gives this one the new key")

func messageOf(statement []byte) []byte {
	return slices.Concat([]byte("torpor catalog statement\x00"), statement)
}

// parseStatement returns the statement in a value, or nil unless the key that it names has signed it.
// Whether that key is to be trusted is for the caller to decide.
func parseStatement(value []byte) *statement {
	var outer signed
	var s statement
	if json.Unmarshal(value, &outer) != nil || json.Unmarshal(outer.Statement, &s) != nil || len(s.Key) != ed25519.PublicKeySize {
		return nil
	}
	if !ed25519.Verify(s.Key, messageOf(outer.Statement), outer.Signature) {
		return nil
	}
	return &s
}

// signatureIn returns a copy's statement, or nil if the copy is not signed.
func signatureIn(ctx context.Context, local Copy) (*statement, error) {
	e, err := local.Get(ctx, catalog.SignatureKey)
	if err != nil || e.Value == nil {
		return nil, err
	}
	if s := parseStatement(e.Value); s != nil {
		return s, nil
	}
	return nil, fault.Unavailable.Errorf("the signature in this node's copy of the catalog is damaged: restore the node from a backup, or let it join anew")
}

// includes reports whether s is the same statement as other, or a later one of the same history.
func (s *statement) includes(other *statement) bool {
	for node, count := range other.Commits {
		if s.Commits[node] < count {
			return false
		}
	}
	return true
}

// nextStatement returns the statement that follows before, which may be nil, and the write that stores it.
func nextStatement(before *statement, d digest, node name.ID, root *keys.Root) (*statement, catalog.Write, error) {
	next := &statement{Key: root.Public(), Digest: d, Commits: make(map[name.ID]uint64)}
	if before != nil {
		maps.Copy(next.Commits, before.Commits)
	}
	next.Commits[node]++
	text, _ := json.Marshal(next) // It cannot fail.
	signature, err := root.Sign(messageOf(text))
	value, _ := json.Marshal(signed{Statement: text, Signature: signature}) // It cannot fail.
	return next, catalog.Write{Key: catalog.SignatureKey, Value: value}, err
}

type successorKey struct{}

// SigningWith returns a context with which a commit is signed by the key that root returns at that time. It is
// for the commit that replaces the root key, which must also write the handover that endorses the new one.
func SigningWith(ctx context.Context, root func() *keys.Root) context.Context {
	return context.WithValue(ctx, successorKey{}, root)
}

// sign returns writes with a signature of the catalog that they lead to. ours is the copy's statement, or nil.
func (s *Store) sign(ctx context.Context, ours *statement, writes []catalog.Write) (*statement, []catalog.Write, error) {
	root := s.signer.Root
	if successor, ok := ctx.Value(successorKey{}).(func() *keys.Root); ok {
		root = successor()
	}
	if err := root.CanSign(); err != nil {
		return nil, nil, err
	}
	changes, err := changesTo(ctx, s.copy, writes)
	if err != nil {
		return nil, nil, err
	}
	d, err := digestAfter(ctx, s.copy, ours, changes)
	if err != nil {
		return nil, nil, err
	}
	next, signature, err := nextStatement(ours, d, s.signer.Node, root)
	if err != nil {
		return nil, nil, err
	}
	if !s.signer.trusts(ours, next.Key, valueIn(changes, catalog.HandoverKey)) {
		return nil, nil, errOtherKey
	}
	// The signature comes first, because the origin knows a commit by its first write.
	return next, append([]catalog.Write{signature}, writes...), nil
}

// BeginSigning signs the catalog as this node's copy has it, unless it is signed already. From then
// on no node accepts an unsigned change, so every node must be of a version that signs.
func (s *Store) BeginSigning(ctx context.Context) error {
	for range maxAttempts {
		if err := s.admit(ctx); err != nil {
			return err
		}
		now, _ := s.current()
		if ours, err := signatureIn(ctx, s.copy); ours != nil || err != nil {
			return err
		}
		if _, err := s.commitAfter(ctx, now.delivered, nil, true); !errors.Is(err, catalog.ErrStale) {
			return err
		}
	}
	return catalog.ErrStale
}

// SignFounding returns the writes that found a cluster, with their signature. They may
// come from the copy of an earlier cluster, whose nodes then accept them as its continuation.
func (s Signer) SignFounding(writes []catalog.Write) ([]catalog.Write, error) {
	values := make(map[string][]byte, len(writes))
	for _, w := range writes {
		values[w.Key] = w.Value
	}
	before := parseStatement(values[catalog.SignatureKey])
	delete(values, catalog.SignatureKey)
	// The node may have stood alone since, and replaced its keys. It must not adopt the older ones again.
	if h, err := keys.ParseHandover(values[catalog.HandoverKey]); err != nil || !h.Current().Equal(s.Root.Public()) {
		delete(values, catalog.HandoverKey)
	}
	var d digest
	founding := make([]catalog.Write, 0, len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		w := catalog.Write{Key: key, Value: values[key]}
		d.add(w)
		founding = append(founding, w)
	}
	_, signature, err := nextStatement(before, d, s.Node, s.Root)
	return append([]catalog.Write{signature}, founding...), err
}
