// Package token says who may do what through the API. It is pure.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// prefix lets secret scanners recognise a token.
const prefix = "torpor_"

// Token is a grant to whoever knows a secret. Its JSON is the stored form.
type Token struct {
	Name name.Token `json:"name"`
	Grant
	// Hash is the SHA-256 of the secret. The secret has so many random bits that a slow hash would add nothing.
	Hash    []byte    `json:"hash"`
	Created time.Time `json:"created"`
	By      string    `json:"by"`
	Expires time.Time `json:"expires,omitzero"` // zero for never
}

// NewSecret returns a secret for the token of that name, and its hash.
func NewSecret(n name.Token) (secret string, hash []byte) {
	secret = prefix + string(n) + "_" + rand.Text()
	sum := sha256.Sum256([]byte(secret))
	return secret, sum[:]
}

// Claimed returns the token name that is embedded in a secret. The name proves
// nothing until [Token.Matches] has checked the secret.
func Claimed(secret string) name.Token {
	claim, _, _ := strings.Cut(strings.TrimPrefix(secret, prefix), "_")
	return name.Token(claim)
}

// Matches reports whether secret is the token's.
func (t *Token) Matches(secret string) bool {
	sum := sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(sum[:], t.Hash) == 1
}

// Expired reports whether the token has expired.
func (t *Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }
