package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

const (
	// SessionLife is how long a sign-in to the console lasts.
	SessionLife = 12 * time.Hour
	codeLife    = 5 * time.Minute
	// maxCodes is how many unused sign-in codes one caller may have.
	maxCodes = 20
)

var (
	errNoCode    = fault.Unauthorized.Errorf("this link has been used or has expired: `torpor console` prints another")
	errNoSession = fault.Unauthorized.Errorf("the session has ended: sign in again")
)

// session is what a browser's cookie holds, after a signature. The signing nodes of a
// cluster share the key, so each accepts the others' sessions. A worker has a key of its own.
type session struct {
	Name  string     `json:"name"`
	Token name.Token `json:"token,omitzero"`
	// when the token was made, so that a later token of the same name does not inherit the session
	Created time.Time `json:"created,omitzero"`
	Expires time.Time `json:"expires"`
}

// codes holds the sign-in codes that have not been used.
type codes struct {
	mu   sync.Mutex
	open map[string]session // by code; each session expires when its code does
}

func (c *Controller) sessionOf(caller Caller, life time.Duration) session {
	s := session{Name: caller.Name, Token: caller.Token, Expires: time.Now().UTC().Add(life)}
	if t := c.cfg.Catalog.Token(caller.Token); t != nil {
		s.Created = t.Created
	}
	return s
}

// OfferSignIn makes a code that works once, for a few minutes.
func (c *Controller) OfferSignIn(caller Caller) (types.SignIn, error) {
	c.codes.mu.Lock()
	defer c.codes.mu.Unlock()
	own := 0
	maps.DeleteFunc(c.codes.open, func(_ string, s session) bool { return time.Now().After(s.Expires) })
	for _, s := range c.codes.open {
		if s.Name == caller.Name {
			own++
		}
	}
	if own >= maxCodes {
		return types.SignIn{}, fault.TooMany.Errorf("%s has %d sign-in links that have not been used: use one, or wait until they expire", caller.Name, own)
	}
	if c.codes.open == nil {
		c.codes.open = make(map[string]session)
	}
	code, s := c.cfg.Lookup.Self().String()+"."+rand.Text(), c.sessionOf(caller, codeLife)
	c.codes.open[code] = s
	return types.SignIn{Code: code, ExpiresAt: s.Expires}, nil
}

func (c *Controller) redeemHere(_ context.Context, code string) (session, error) {
	c.codes.mu.Lock()
	defer c.codes.mu.Unlock()
	s, ok := c.codes.open[code]
	delete(c.codes.open, code)
	if !ok || time.Now().After(s.Expires) {
		return session{}, errNoCode
	}
	return s, nil
}

// BeginSession returns a signed session in exchange for a sign-in code or a token's secret.
func (c *Controller) BeginSession(ctx context.Context, secret string) (string, error) {
	caller, err := c.callerFor(ctx, secret)
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(c.sessionOf(caller, SessionLife))
	if err != nil {
		return "", err
	}
	c.Record(caller, Change{Action: ActSignIn, Detail: "signed in to the console"})
	return base64.RawURLEncoding.EncodeToString(append(c.cfg.Keys.SignSession(text), text...)), nil
}

func (c *Controller) callerFor(ctx context.Context, secret string) (Caller, error) {
	maker, _, _ := strings.Cut(secret, ".")
	for _, node := range c.cfg.Lookup.EveryNode() {
		// A worker could answer that its code is an admin's.
		if node.String() == maker && (node == c.cfg.Lookup.Self() || c.cfg.Catalog.IsSigningNode(node)) {
			s, err := c.calls.redeem.Call(ctx, node, secret)
			if err != nil {
				return Caller{}, err
			}
			return c.callerOf(s)
		}
	}
	return c.Authenticate(secret)
}

// Resume returns the caller that a session belongs to. It fails once the
// session has expired, or its token has expired or been revoked.
func (c *Controller) Resume(cookie string) (Caller, error) {
	var s session
	signed, err := base64.RawURLEncoding.DecodeString(cookie)
	if err != nil || len(signed) < sha256.Size {
		return Caller{}, errNoSession
	}
	proof, text := signed[:sha256.Size], signed[sha256.Size:]
	if !hmac.Equal(proof, c.cfg.Keys.SignSession(text)) || json.Unmarshal(text, &s) != nil || time.Now().After(s.Expires) {
		return Caller{}, errNoSession
	}
	return c.callerOf(s)
}

func (c *Controller) callerOf(s session) (Caller, error) {
	if s.Token == "" {
		return Caller{Name: s.Name, Grant: token.Grant{Role: token.Admin}}, nil
	}
	t := c.cfg.Catalog.Token(s.Token)
	if t == nil || !t.Created.Equal(s.Created) || t.Expired(time.Now()) {
		return Caller{}, errNoSession
	}
	return Caller{Name: s.Name, Grant: t.Grant, Token: t.Name}, nil
}
