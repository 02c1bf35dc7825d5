package keys

import (
	"cmp"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"filippo.io/age"
)

// maxChain is how many rotations a node may miss, and still catch up.
const maxChain = 1000

// Handover carries new keys to every node of a cluster. It is stored in the catalog, in the commit that
// first uses those keys. So a node has the keys as soon as it has anything that needs them.
type Handover struct {
	// Chain lists the root keys that the cluster has had, oldest first.
	Chain []Endorsement `json:"chain"`
	// Trusted is the content of every node's file of public keys.
	Trusted []byte `json:"trusted"`
	// Sealed has the private keys. Only the signing nodes that were members at the time can open it.
	Sealed []byte `json:"sealed"`
}

// Endorsement is a root key, signed by the key that it replaced.
type Endorsement struct {
	Key       ed25519.PublicKey `json:"key"`
	Signature []byte            `json:"signature,omitempty"`
}

// privateKeys is the content of [Handover.Sealed].
type privateKeys struct {
	Root    []byte `json:"root"` // as PEM
	Sealing string `json:"sealing"`
}

func endorsementOf(key ed25519.PublicKey) []byte {
	return slices.Concat([]byte("torpor successor\x00"), key)
}

// ParseHandover reads a handover. Empty input gives the zero value, which stands for keys that have never been replaced.
func ParseHandover(text []byte) (h Handover, _ error) {
	if len(text) == 0 {
		return h, nil
	}
	if err := json.Unmarshal(text, &h); err != nil {
		return h, fmt.Errorf("read the cluster's keys: %w", err)
	}
	return h, nil
}

// Current returns the newest root key, or nil if there is none.
func (h Handover) Current() ed25519.PublicKey {
	if len(h.Chain) == 0 {
		return nil
	}
	return h.Chain[len(h.Chain)-1].Key
}

// DescendsFrom reports whether an unbroken line of endorsements leads from a known key to [Handover.Current].
func (h Handover) DescendsFrom(isKnown func(ed25519.PublicKey) bool) bool {
	chain := h.Chain[max(0, len(h.Chain)-maxChain):]
	for n, link := range slices.Backward(chain) {
		if isKnown(link.Key) {
			return true
		}
		if n == 0 || len(chain[n-1].Key) != ed25519.PublicKeySize || !ed25519.Verify(chain[n-1].Key, endorsementOf(link.Key), link.Signature) {
			break
		}
	}
	return false
}

// Successors are new keys for a cluster, which no node uses yet.
type Successors struct {
	Root     *Root
	Keys     *Keys
	Handover []byte
}

// Succeed makes successors to the root key and the sealing key, and addresses them to the nodes
// whose keys are in signers. With distrust, the old root keys no longer verify. It changes nothing.
func (h Handover) Succeed(root *Root, k *Keys, distrust bool, signers []ed25519.PublicKey) (next Successors, err error) {
	next = Successors{Root: newRoot(*root.keys.Load()), Keys: &Keys{token: k.token, handshake: k.handshake}}
	next.Keys.sealing.Store(k.sealing.Load())
	var private privateKeys
	err = cmp.Or(
		next.Root.Rotate(func(text []byte) error { h.Trusted = text; return nil }, func(text []byte) error { private.Root = text; return nil }),
		next.Keys.RotateSealing(func([]byte) error { return nil }))
	if err != nil {
		return next, err
	}
	if distrust {
		h.Trusted = encodePublic(next.Root.Public())
	}
	endorsed := Endorsement{Key: next.Root.Public()}
	if endorsed.Signature, err = root.Sign(endorsementOf(endorsed.Key)); err != nil {
		return next, err
	}
	if len(h.Chain) == 0 {
		h.Chain = []Endorsement{{Key: root.Public()}}
	}
	h.Chain = append(slices.Clip(h.Chain[max(0, len(h.Chain)+1-maxChain):]), endorsed)
	private.Sealing = next.Keys.identities()[0].String()
	plain, _ := json.Marshal(private) // It cannot fail.
	if h.Sealed, err = encrypt(plain, signers); err != nil {
		return next, fmt.Errorf("seal the new keys: %w", err)
	}
	next.Handover, err = json.Marshal(h)
	return next, err
}

// Files is what a node's key files must hold after [Handover.Adopt]. A nil field means no change.
type Files struct {
	Trusted, Root, Keys []byte
}

// Adopt makes root and k use the handover's keys. node is this node's own key. A worker gets only the public
// keys. So does a signing node that joined later, which has had the private keys since. Adopt is safe to repeat.
func (h Handover) Adopt(root *Root, k *Keys, node ed25519.PrivateKey) (Files, error) {
	next, err := ParseRoot(h.Trusted)
	if err != nil {
		return Files{}, fmt.Errorf("read the cluster's public keys: %w", err)
	}
	adopted := *next.keys.Load()
	files := Files{Trusted: h.Trusted}
	private, err := h.open(node)
	switch {
	case err != nil:
		return Files{}, fmt.Errorf("open the cluster's keys: %w", err)
	case private != nil:
		files.Root = private.Root
		if adopted.private, err = parsePrivate(private.Root); err != nil {
			return Files{}, fmt.Errorf("read the cluster's root key: %w", err)
		}
		if files.Keys, err = k.adopt(private.Sealing); err != nil {
			return Files{}, fmt.Errorf("read the cluster's sealing key: %w", err)
		}
	case h.Current().Equal(root.Public()):
		adopted.private = root.keys.Load().private
	}
	root.keys.Store(&adopted)
	return files, nil
}

// open returns the private keys, or nil if they are not addressed to the node.
func (h Handover) open(node ed25519.PrivateKey) (private *privateKeys, _ error) {
	identity, err := identityOf(node)
	if err != nil {
		return nil, err
	}
	plain, err := decrypt(h.Sealed, identity)
	if _, foreign := errors.AsType[*age.NoIdentityMatchError](err); foreign {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(plain, &private)
	}
	return private, err
}

// adopt seals with the given key from now on, and returns a key file that has no earlier one.
func (k *Keys) adopt(sealing string) (file []byte, _ error) {
	identity, err := age.ParseX25519Identity(sealing)
	if err != nil {
		return nil, err
	}
	if k.identities()[0].String() != sealing {
		k.sealing.Store(new(append([]*age.X25519Identity{identity}, k.identities()...)))
	}
	err = k.DropRetired(func(content []byte) error { file = content; return nil })
	return file, err
}
