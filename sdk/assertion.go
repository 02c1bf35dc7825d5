package sdk

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"
)

const (
	maxAssertion     = 4 << 10 // bytes
	maxAssertionLife = 300     // seconds
	maxClockSkew     = 30      // seconds
	maxRemembered    = 10_000  // assertions that are used and not yet expired
)

// claims is what the node signs for one call.
type claims struct {
	Version      int    `json:"v"`
	Issuer       string `json:"iss"`
	Audience     string `json:"aud"`
	Subject      string `json:"sub"`
	Action       string `json:"action"`
	RequestID    string `json:"requestId"`
	IssuedAt     int64  `json:"iat"`
	Expires      int64  `json:"exp"`
	Capabilities struct {
		DeadlineCatalog string `json:"deadlineCatalog"`
	} `json:"idleCapabilities"`
}

// verifier accepts each of the node's assertions once.
type verifier struct {
	subject string
	keys    map[string]ed25519.PublicKey // by kid

	mu   sync.Mutex       // guards used
	used map[string]int64 // the exp of each requestId
}

// newVerifier returns a verifier for a key set. With none it accepts nothing.
func newVerifier(subject, jwks string) (*verifier, error) {
	v := &verifier{subject: subject, keys: map[string]ed25519.PublicKey{}, used: map[string]int64{}}
	if jwks == "" {
		return v, nil
	}
	var set struct {
		Keys []struct{ Kty, Crv, Kid, X string }
	}
	if err := json.Unmarshal([]byte(jwks), &set); err != nil {
		return nil, fmt.Errorf("read TORPOR_JWKS: %w", err)
	}
	for _, k := range set.Keys {
		x, err := base64.RawURLEncoding.DecodeString(k.X)
		if err == nil && len(x) == ed25519.PublicKeySize && k.Kty == "OKP" && k.Crv == "Ed25519" && k.Kid != "" {
			v.keys[k.Kid] = x
		}
	}
	switch {
	case len(v.keys) == 0:
		return nil, errors.New("TORPOR_JWKS has no Ed25519 key")
	case subject == "":
		return nil, errors.New("TORPOR_JWKS is set without TORPOR_INSTANCE")
	}
	return v, nil
}

// verify returns the claims of a compact JWS that permits action, and uses it
// up.
func (v *verifier) verify(jws, action string) (claims, error) {
	c, err := v.open(jws)
	if err != nil {
		return claims{}, err
	}
	now := time.Now().Unix()
	switch {
	case c.Version != 1 || c.Issuer != "torpor" || c.Audience != "torpor-control/v1" || c.Subject != v.subject:
		return claims{}, errors.New("the assertion is not for this instance")
	case c.Action != action:
		return claims{}, errors.New("the assertion is for another call")
	case c.Expires <= now || c.IssuedAt > now+maxClockSkew:
		return claims{}, errors.New("the assertion is not valid now")
	case c.Expires <= c.IssuedAt || c.IssuedAt < c.Expires-maxAssertionLife:
		return claims{}, errors.New("the assertion's lifetime is out of range")
	case c.RequestID == "":
		return claims{}, errors.New("the assertion has no requestId")
	}
	return c, v.use(c, now)
}

// open checks the signature, and only then reads the claims.
func (v *verifier) open(jws string) (claims, error) {
	if len(jws) > maxAssertion || strings.Count(jws, ".") != 2 {
		return claims{}, errors.New("the assertion is missing or malformed")
	}
	parts := strings.Split(jws, ".")
	var header struct{ Alg, Typ, Kid string }
	if !decodePart(parts[0], &header) || header.Alg != "EdDSA" || header.Typ != "torpor-control+jwt" {
		return claims{}, errors.New("the assertion is of the wrong type")
	}
	key, known := v.keys[header.Kid]
	signature, err := base64.RawURLEncoding.DecodeString(parts[2])
	if err != nil || !known || !ed25519.Verify(key, []byte(parts[0]+"."+parts[1]), signature) {
		return claims{}, errors.New("the assertion is not signed by the node")
	}
	var c claims
	if !decodePart(parts[1], &c) {
		return claims{}, errors.New("the assertion's claims are malformed")
	}
	return c, nil
}

func decodePart(part string, v any) bool {
	data, err := base64.RawURLEncoding.DecodeString(part)
	return err == nil && json.Unmarshal(data, v) == nil
}

// use records an assertion as used. It refuses if its table is full, since
// forgetting an assertion early would let it be replayed.
func (v *verifier) use(c claims, now int64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.used, func(_ string, expires int64) bool { return expires < now-maxClockSkew })
	if _, ok := v.used[c.RequestID]; ok {
		return errors.New("the assertion has been used")
	}
	if len(v.used) >= maxRemembered {
		return errors.New("too many recent assertions")
	}
	v.used[c.RequestID] = c.Expires
	return nil
}
