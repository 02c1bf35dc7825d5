// Package keys holds the node's secret keys, and does all that needs them.
package keys

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/torpor-host/torpor/internal/name"
)

const tokenKeySize = 32

// Keys seals secrets and derives instances' tokens.
type Keys struct {
	sealing   *age.X25519Identity
	token     []byte
	handshake ed25519.PrivateKey
}

// stored is the form of the key file.
type stored struct {
	Sealing string `json:"sealing"` // an age identity
	Token   []byte `json:"token"`
}

// Generate returns the content of a new key file.
func Generate() ([]byte, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, fmt.Errorf("generate keys: %w", err)
	}
	s := stored{Sealing: identity.String(), Token: make([]byte, tokenKeySize)}
	_, _ = rand.Read(s.Token) // It never fails.
	return json.Marshal(s)
}

// Parse reads a key file.
func Parse(data []byte) (*Keys, error) {
	var s stored
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, err
	}
	identity, err := age.ParseX25519Identity(s.Sealing)
	if err != nil {
		return nil, err
	}
	if len(s.Token) != tokenKeySize {
		return nil, fmt.Errorf("the token key has %d bytes, not %d", len(s.Token), tokenKeySize)
	}
	seed, err := hkdf.Key(sha256.New, s.Token, nil, "torpor handshake", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return &Keys{sealing: identity, token: s.Token, handshake: ed25519.NewKeyFromSeed(seed)}, nil
}

// Seal encrypts variables for the catalog.
func (k *Keys) Seal(variables map[string]string) ([]byte, error) {
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, k.sealing.Recipient())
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

// Unseal is the inverse of Seal. Nothing sealed gives an empty map.
func (k *Keys) Unseal(sealed []byte) (map[string]string, error) {
	variables := make(map[string]string)
	if len(sealed) == 0 {
		return variables, nil
	}
	var plain []byte
	r, err := age.Decrypt(bytes.NewReader(sealed), k.sealing)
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

// TokenOwner returns the instance that a token claims to be from. It proves nothing.
func TokenOwner(token string) name.Instance {
	claim, _, _ := strings.Cut(token, ".")
	owner, _ := base64.RawURLEncoding.DecodeString(claim) // Nonsense names no instance.
	return name.Instance(owner)
}

// Handshake returns the key that signs the calls of the sleep handshake.
func (k *Keys) Handshake() ed25519.PrivateKey { return k.handshake }

// Token returns an instance's stable secret. It is derived, so it costs a
// sleeper nothing, and it says whose it is.
func (k *Keys) Token(instance name.Instance, id name.ID) string {
	mac := hmac.New(sha256.New, k.token)
	mac.Write([]byte(string(instance) + "@" + id.String()))
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(instance)) + "." + encode(mac.Sum(nil))
}
