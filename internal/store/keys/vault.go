package keys

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
)

// ErrBrokenSeal means that something was not sealed with these keys under that label, or has changed since.
var ErrBrokenSeal = errors.New("it is damaged, or was not written by this node or its cluster")

// Vault seals what nodes leave in etcd or the bucket,
// so that nobody else can read or forge it.
type Vault struct {
	name string
	aead cipher.AEAD
}

// Vault returns the vault for a purpose. It is the same on every node that has these keys.
func (k *Keys) Vault(purpose string) Vault { return newVault(k.token, purpose) }

func newVault(secret []byte, purpose string) Vault {
	const keySize, nameSize = 32, 8
	// With these sizes, none of the three calls can fail.
	derived, _ := hkdf.Key(sha256.New, secret, nil, "torpor vault "+purpose, keySize+nameSize)
	block, _ := aes.NewCipher(derived[:keySize])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return Vault{name: hex.EncodeToString(derived[keySize:]), aead: aead}
}

// Name distinguishes the vault from the vaults of other keys. It is not secret.
func (v Vault) Name() string { return v.name }

// Seal encrypts content, which then opens only under the same label.
func (v Vault) Seal(label string, content []byte) []byte {
	return v.aead.Seal(nil, nil, content, []byte(label))
}

// Open is the inverse of Seal.
func (v Vault) Open(label string, sealed []byte) ([]byte, error) {
	content, err := v.aead.Open(nil, nil, sealed, []byte(label))
	if err != nil {
		return nil, ErrBrokenSeal
	}
	return content, nil
}
