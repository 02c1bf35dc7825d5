package catalog

import (
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
)

// A worker can open an instance's token and secrets because they are sealed for it too. The commit that gives
// it an instance also does that sealing, so its own copy of the catalog is all that it needs for a wake.

// Sealer encrypts for the nodes that may read. See [keys.Keys].
type Sealer interface {
	Reseal(sealed []byte, readers []ed25519.PublicKey) ([]byte, error)
	SealToken(worker name.ID, instance name.Instance, id name.ID) [32]byte
}

// SealedToken is a result of [Sealer.SealToken].
type SealedToken [32]byte

// MarshalText implements [encoding.TextMarshaler].
func (t SealedToken) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, t[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *SealedToken) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(t)) {
		return fmt.Errorf("a sealed token has %d characters", len(text))
	}
	_, err := hex.Decode(t[:], text)
	return err
}

// workers returns the workers, or nil if there are none. The caller holds c.mu.
func (c *Catalog) workers() (all map[name.ID]*Node) {
	for id, node := range c.nodes {
		if !node.Worker {
			continue
		}
		if all == nil {
			all = make(map[name.ID]*Node)
		}
		all[id] = node
	}
	return all
}

// withToken returns an instance with the sealed token that its owner needs, or with none.
func (tx *Tx) withToken(i *Instance) *Instance {
	if tx.proposed || tx.workers[i.Node] == nil && i.SealedToken == nil {
		return i
	}
	changed := *i
	changed.SealedToken = nil
	if tx.workers[i.Node] != nil {
		changed.SealedToken = new(SealedToken(tx.trust.Sealer.SealToken(i.Node, i.Name, i.ID)))
	}
	return &changed
}

func (tx *Tx) noteInstance(n name.Instance, i *Instance) {
	if tx.workers == nil {
		return
	}
	if tx.instances == nil {
		tx.instances = make(map[name.Instance]*Instance)
	}
	tx.instances[n] = i
}

func (tx *Tx) noteSecrets(scope name.Instance, s *Secrets) {
	if tx.workers == nil {
		return
	}
	if tx.secrets == nil {
		tx.secrets = make(map[name.Instance]*Secrets)
	}
	tx.secrets[scope] = s
}

// SharedScope returns the scope of the secrets that an instance has in common with others.
func (i *Instance) SharedScope() name.Instance {
	if i.IsPreview() {
		return i.Name.App().Previews()
	}
	return i.Name.App().Default()
}

// shareSecrets adds to a transaction, so that afterwards a worker can open exactly the
// secrets of the instances that it owns. No secret's version changes, so nothing restarts.
func (c *Catalog) shareSecrets(tx *Tx) error {
	for _, scope := range c.scopesToShare(tx) {
		s, written := tx.secrets[scope]
		if !written {
			s = new(c.Secrets(scope))
		}
		if s == nil || len(s.Live)+len(s.Staged)+len(s.Earlier) == 0 {
			continue
		}
		readers := c.readersOf(tx, scope)
		// Values that the transaction has written are not sealed for any worker yet.
		if slices.Equal(readers, s.Readers) && (!written || len(readers) == 0) {
			continue
		}
		shared, err := tx.sealFor(*s, readers)
		if err != nil {
			return fmt.Errorf("share the secrets of %s: %w", scope, err)
		}
		tx.PutSecrets(scope, shared)
	}
	return nil
}

// scopesToShare returns, in order, the scopes whose values or readers a transaction may have changed.
func (c *Catalog) scopesToShare(tx *Tx) []name.Instance {
	c.mu.RLock()
	defer c.mu.RUnlock()
	scopes := slices.Collect(maps.Keys(tx.secrets))
	for n, after := range tx.instances {
		for _, i := range []*Instance{c.app(n.App()).instances[n], after} {
			if i != nil && tx.workers[i.Node] != nil {
				scopes = append(scopes, n, i.SharedScope())
			}
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// readersOf returns, in order, the workers that own an instance in a scope once a transaction is committed.
func (c *Catalog) readersOf(tx *Tx, scope name.Instance) []name.ID {
	c.mu.RLock()
	defer c.mu.RUnlock()
	readers := make(map[name.ID]bool)
	stored := c.app(scope.App()).instances
	consider := func(n name.Instance) {
		i, written := tx.instances[n]
		if !written {
			i = stored[n]
		}
		if i != nil && tx.workers[i.Node] != nil && (!scope.IsShared() || i.SharedScope() == scope) {
			readers[i.Node] = true
		}
	}
	consider(scope)
	if scope.IsShared() {
		for n := range stored {
			consider(n)
		}
		for n := range tx.instances {
			consider(n)
		}
	}
	return slices.Sorted(maps.Keys(readers))
}

// sealFor returns secrets that the given workers can open, and no other worker can.
func (tx *Tx) sealFor(s Secrets, readers []name.ID) (_ Secrets, err error) {
	var keys []ed25519.PublicKey
	for _, id := range readers {
		keys = append(keys, tx.workers[id].Key)
	}
	s.Readers = readers
	s.Earlier = slices.Clone(s.Earlier)
	for n := range s.Earlier {
		if s.Earlier[n].Sealed, err = tx.trust.Sealer.Reseal(s.Earlier[n].Sealed, keys); err != nil {
			return s, err
		}
	}
	if s.Staged, err = tx.trust.Sealer.Reseal(s.Staged, keys); err != nil {
		return s, err
	}
	s.Live, err = tx.trust.Sealer.Reseal(s.Live, keys)
	return s, err
}

// MayRun reports whether a node owns an instance that could run a release. A build may have put secrets
// in a release's files, so a worker that has only previews gets only what those previews have run.
func (c *Catalog) MayRun(node name.ID, r *Release) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	a := c.app(r.App)
	for _, i := range a.instances {
		if i.Node != node {
			continue
		}
		p := a.channels[i.Channel]
		if p.Release == r.Number || slices.Contains(p.Earlier, r.Number) || r.Preview == i.Name || r.Preview == "" && !i.IsPreview() {
			return true
		}
	}
	return false
}
