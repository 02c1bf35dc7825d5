package keys

import (
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// ErrNoRoot means that the node can verify signed records, but cannot sign any.
var ErrNoRoot = fault.Unavailable.Errorf("the node has no root key to sign with, so nothing was changed: " +
	"restore private/root.key in its state directory and start it again, or make a new one with `torpor keys rotate`")

// Root signs and verifies the catalog records that decide which code runs.
type Root struct {
	keys atomic.Pointer[rootKeys]
	// OnWorker says that the private key is missing on purpose. Set it before the Root is shared.
	OnWorker bool
	byProxy  bool // see [Root.OrProxy]
}

type rootKeys struct {
	private ed25519.PrivateKey // nil if it is missing
	trusted []ed25519.PublicKey
}

func newRoot(keys rootKeys) *Root {
	r := new(Root)
	r.keys.Store(&keys)
	return r
}

// GenerateRoot returns a new key and its public half, both as PEM.
func GenerateRoot() (private, public []byte, err error) {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err == nil {
		private, err = x509.MarshalPKCS8PrivateKey(privateKey)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("generate the root key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), encodePublic(publicKey), nil
}

func encodePublic(keys ...ed25519.PublicKey) (text []byte) {
	for _, key := range keys {
		der, _ := x509.MarshalPKIXPublicKey(key) // It fails only for an unknown type of key.
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})...)
	}
	return text
}

// ParseRoot reads the public keys to trust, retired ones included.
func ParseRoot(public []byte) (*Root, error) {
	var trusted []ed25519.PublicKey
	for block, rest := pem.Decode(public); block != nil; block, rest = pem.Decode(rest) {
		parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
		key, ok := parsed.(ed25519.PublicKey)
		if err != nil || !ok {
			return nil, fmt.Errorf("key %d is not an Ed25519 public key", len(trusted)+1)
		}
		trusted = append(trusted, key)
	}
	if len(trusted) == 0 {
		return nil, errors.New("it holds no PEM key")
	}
	return newRoot(rootKeys{trusted: trusted}), nil
}

func parsePrivate(private []byte) (ed25519.PrivateKey, error) {
	block, _ := pem.Decode(private)
	if block == nil {
		return nil, errors.New("it holds no PEM key")
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	key, ok := parsed.(ed25519.PrivateKey)
	if err != nil || !ok {
		return nil, errors.New("it is not an Ed25519 private key")
	}
	return key, nil
}

// SignWith reads the private key, which must be one of the trusted ones.
func (r *Root) SignWith(private []byte) error {
	key, err := parsePrivate(private)
	if err != nil {
		return err
	}
	trusted := r.keys.Load().trusted
	if !slices.ContainsFunc(trusted, func(k ed25519.PublicKey) bool { return k.Equal(key.Public()) }) {
		return errors.New("its public half is not among the trusted keys")
	}
	r.keys.Store(&rootKeys{private: key, trusted: trusted})
	return nil
}

// CanSign returns [ErrWorker] or [ErrNoRoot] if the private key is missing.
func (r *Root) CanSign() error {
	if r.byProxy {
		return nil
	}
	if r.OnWorker {
		return ErrWorker
	}
	if r.keys.Load().private == nil {
		return ErrNoRoot
	}
	return nil
}

// Sign returns a message's signature.
func (r *Root) Sign(message []byte) ([]byte, error) {
	private := r.keys.Load().private
	if private == nil {
		return nil, cmp.Or(r.CanSign(), ErrWorker)
	}
	return ed25519.Sign(private, message), nil
}

// OrProxy returns a Root whose CanSign says whether a record would get signed, by this node or for it.
// On a worker that is so, because a signing node signs what it accepts from the worker.
func (r *Root) OrProxy() *Root {
	if r == nil || !r.OnWorker {
		return r
	}
	proxy := newRoot(*r.keys.Load())
	proxy.byProxy = true
	return proxy
}

// Public returns the public half of the key that signs, or nil if that key is missing.
func (r *Root) Public() ed25519.PublicKey {
	if private := r.keys.Load().private; private != nil {
		return private.Public().(ed25519.PublicKey)
	}
	return nil
}

// Trusts reports whether a key is among the trusted ones.
func (r *Root) Trusts(key ed25519.PublicKey) bool {
	return slices.ContainsFunc(r.keys.Load().trusted, func(k ed25519.PublicKey) bool { return k.Equal(key) })
}

// Verify reports whether a trusted key signed a message.
func (r *Root) Verify(message, signature []byte) bool {
	return slices.ContainsFunc(r.keys.Load().trusted, func(k ed25519.PublicKey) bool { return ed25519.Verify(k, message, signature) })
}

// NewRoot returns a root with a new key that is stored nowhere.
func NewRoot() (*Root, error) {
	public, private, err := ed25519.GenerateKey(nil)
	return newRoot(rootKeys{private: private, trusted: []ed25519.PublicKey{public}}), err
}
