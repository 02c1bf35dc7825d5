// Package keys holds the node's secret keys, and performs every operation that needs them. [Keys] seals secrets
// and derives tokens, [Root] signs catalog records, and a [Vault] seals what is stored outside the node.
package keys

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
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
}

// stored is the form of the key file.
type stored struct {
	Sealing string   `json:"sealing"`           // an age identity
	Retired []string `json:"retired,omitempty"` // earlier identities, kept while something may still be sealed with them
	Token   []byte   `json:"token"`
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
	k.sealing.Store(&identities)
	return k, nil
}

func (k *Keys) identities() []*age.X25519Identity { return *k.sealing.Load() }

// Seal encrypts variables for the catalog.
func (k *Keys) Seal(variables map[string]string) ([]byte, error) {
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, k.identities()[0].Recipient())
	if err == nil {
		err = json.NewEncoder(w).Encode(variables)
	}
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("seal secrets: %w", err)
	}
	return sealed.Bytes(), nil
}

// Unseal is the inverse of [Keys.Seal]. Empty input gives an empty map.
func (k *Keys) Unseal(sealed []byte) (map[string]string, error) {
	variables := make(map[string]string)
	if len(sealed) == 0 {
		return variables, nil
	}
	var plain []byte
	var identities []age.Identity
	for _, identity := range k.identities() {
		identities = append(identities, identity)
	}
	r, err := age.Decrypt(bytes.NewReader(sealed), identities...)
	if err == nil {
		plain, err = io.ReadAll(r)
	}
	if err == nil {
		err = json.Unmarshal(plain, &variables)
	}
	if err != nil {
		return nil, fmt.Errorf("unseal secrets: %w", err)
	}
	return variables, nil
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
	mac := hmac.New(sha256.New, k.token)
	mac.Write([]byte(string(instance) + "@" + id.String()))
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(instance)) + "." + encode(mac.Sum(nil))
}

// SignSession returns a MAC that proves that a node issued a console session. Rotating the keys invalidates it.
func (k *Keys) SignSession(session []byte) []byte {
	mac := hmac.New(sha256.New, []byte("torpor console "+k.identities()[0].String()))
	mac.Write(session)
	return mac.Sum(nil)
}
