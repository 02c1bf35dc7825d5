// Package keys holds the node's secret keys, and performs every operation that needs them. [Keys] seals secrets
// and derives tokens, [Root] signs catalog records, and a [Vault] seals what is stored outside the node.
//
// A cluster's signing nodes have the same keys, and replace them together (handover.go). A worker
// has none of those keys (worker.go).
package keys

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"filippo.io/age"

	"github.com/torpor-host/torpor/internal/core/name"
)

const tokenKeySize = 32

// Keys seals secrets and derives instances' tokens.
type Keys struct {
	sealing   atomic.Pointer[[]*age.X25519Identity] // the first key seals; the rest are retired, and only unseal
	token     []byte
	handshake ed25519.PrivateKey
	worker    *worker // nil unless these are a worker's keys
}

// stored is the form of the key file.
type stored struct {
	Sealing string   `json:"sealing"`           // an age identity
	Retired []string `json:"retired,omitempty"` // earlier identities, kept while something may still be sealed with them
	Token   []byte   `json:"token"`
	Worker  bool     `json:"worker,omitzero"`
}

// Generate returns the content of a new key file.
func Generate() ([]byte, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, fmt.Errorf("generate keys: %w", err)
	}
	return json.Marshal(stored{Sealing: identity.String(), Token: newTokenKey()})
}

// Parse reads a key file.
func Parse(data []byte) (*Keys, error) {
	var s stored
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, err
	}
	var identities []*age.X25519Identity
	for _, text := range append([]string{s.Sealing}, s.Retired...) {
		identity, err := age.ParseX25519Identity(text)
		if err != nil {
			return nil, err
		}
		identities = append(identities, identity)
	}
	if len(s.Token) != tokenKeySize {
		return nil, fmt.Errorf("the token key has %d bytes, not %d", len(s.Token), tokenKeySize)
	}
	seed, err := hkdf.Key(sha256.New, s.Token, nil, "torpor handshake", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	k := &Keys{token: s.Token, handshake: ed25519.NewKeyFromSeed(seed)}
	if s.Worker {
		k.worker = new(worker)
	}
	k.sealing.Store(&identities)
	return k, nil
}

func (k *Keys) identities() []*age.X25519Identity { return *k.sealing.Load() }

// Seal encrypts variables for the catalog.
func (k *Keys) Seal(variables map[string]string) ([]byte, error) {
	if k.IsWorker() {
		return nil, ErrWorker
	}
	plain, _ := json.Marshal(variables) // It cannot fail.
	return k.sealFor(plain, nil)
}

// Reseal encrypts sealed secrets again, with the present key. The nodes whose
// keys are in readers can open the result too. Empty input stays empty.
func (k *Keys) Reseal(sealed []byte, readers []ed25519.PublicKey) ([]byte, error) {
	if len(sealed) == 0 {
		return sealed, nil
	}
	plain, err := k.open(sealed)
	if err != nil {
		return nil, err
	}
	return k.sealFor(plain, readers)
}

func (k *Keys) sealFor(plain []byte, readers []ed25519.PublicKey) ([]byte, error) {
	sealed, err := encrypt(plain, readers, k.identities()[0].Recipient())
	if err != nil {
		return nil, fmt.Errorf("seal secrets: %w", err)
	}
	return sealed, nil
}

// Unseal is the inverse of [Keys.Seal]. Empty input gives an empty map.
func (k *Keys) Unseal(sealed []byte) (map[string]string, error) {
	variables := make(map[string]string)
	if len(sealed) == 0 {
		return variables, nil
	}
	plain, err := k.open(sealed)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(plain, &variables); err != nil {
		return nil, fmt.Errorf("unseal secrets: %w", err)
	}
	return variables, nil
}

func (k *Keys) open(sealed []byte) ([]byte, error) {
	var identities []age.Identity
	for _, identity := range k.identities() {
		identities = append(identities, identity)
	}
	if k.IsWorker() && k.worker.identity != nil {
		identities = append(identities, k.worker.identity)
	}
	plain, err := decrypt(sealed, identities...)
	if _, foreign := errors.AsType[*age.NoIdentityMatchError](err); foreign && k.IsWorker() {
		return nil, errNotForWorker
	}
	if err != nil {
		return nil, fmt.Errorf("unseal secrets: %w", err)
	}
	return plain, nil
}

// TokenOwner returns the instance that a token claims to belong to. The claim is not verified.
func TokenOwner(token string) name.Instance {
	claim, _, _ := strings.Cut(token, ".")
	owner, _ := base64.RawURLEncoding.DecodeString(claim) // A malformed token names no instance.
	return name.Instance(owner)
}

// Handshake returns the key that signs the calls of the sleep handshake.
func (k *Keys) Handshake() ed25519.PrivateKey { return k.handshake }

// Token returns an instance's stable secret, which begins with the instance's encoded name. The
// token is derived and not stored, so it costs a sleeping instance nothing.
func (k *Keys) Token(instance name.Instance, id name.ID) string {
	mac := tokenMAC(k.token, instance, id)
	if k.IsWorker() {
		mac = k.worker.unsealToken(mac, instance, id)
	}
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(instance)) + "." + encode(mac[:])
}

// DatabasePassword returns the password of an instance that is a database. Like the token, from which it is derived,
// it is stored nowhere, and differs for every instance. It has only hexadecimal digits.
func (k *Keys) DatabasePassword(instance name.Instance, id name.ID) string {
	mac := hmac.New(sha256.New, []byte(k.Token(instance, id)))
	mac.Write([]byte("torpor database password"))
	return fmt.Sprintf("%x", mac.Sum(nil)[:24])
}

func tokenMAC(key []byte, instance name.Instance, id name.ID) [sha256.Size]byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(string(instance) + "@" + id.String()))
	return [sha256.Size]byte(mac.Sum(nil))
}

// SignSession returns a MAC that proves that a node issued a console session. Rotating the keys invalidates it.
func (k *Keys) SignSession(session []byte) []byte {
	mac := hmac.New(sha256.New, []byte("torpor console "+k.identities()[0].String()))
	mac.Write(session)
	return mac.Sum(nil)
}
