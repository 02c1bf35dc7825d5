package auth

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const maxTokens = 10_000

func describeToken(t *token.Token) types.Token {
	d := types.Token{Name: t.Name, Grant: t.Grant, Created: t.Created, By: t.By}
	if !t.Expires.IsZero() {
		d.ExpiresAt = &t.Expires
	}
	return d
}

// CreateToken makes a token and returns it with its secret. Only a hash of the secret is stored.
func (c *Controller) CreateToken(ctx context.Context, by Caller, r types.TokenRequest) (types.Token, error) {
	if _, err := name.ParseToken(string(r.Name)); err != nil {
		return types.Token{}, err
	}
	if err := r.Validate(); err != nil {
		return types.Token{}, err
	}
	if r.TTL < 0 || r.TTL == manifest.Never {
		return types.Token{}, fault.Invalid.Errorf("a token's time to live is %s: leave it out for one that lasts", r.TTL)
	}
	t := &token.Token{Name: r.Name, Grant: r.Grant, Created: time.Now().UTC(), By: by.Name}
	t.Apps = append([]name.App{}, slices.Compact(slices.Sorted(slices.Values(r.Apps)))...)
	if r.TTL > 0 {
		t.Expires = t.Created.Add(r.TTL.Std())
	}
	made := describeToken(t)
	made.Secret, t.Hash = token.NewSecret(t.Name)
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		if c.cfg.Catalog.Token(t.Name) != nil {
			return fault.Conflict.Errorf("there is a token %s already: choose another name, or first run `torpor token revoke %[1]s`", t.Name)
		}
		if len(c.cfg.Catalog.Tokens()) >= maxTokens {
			return fault.TooMany.Errorf("there are %d tokens, which is the limit: revoke some", maxTokens)
		}
		tx.PutToken(t)
		return nil
	})
	if err != nil {
		return types.Token{}, err
	}
	return made, nil
}

// Tokens returns the tokens, sorted by name.
func (c *Controller) Tokens() []types.Token {
	all := []types.Token{}
	for _, t := range c.cfg.Catalog.Tokens() {
		all = append(all, describeToken(t))
	}
	return all
}

// RevokeToken removes a token.
func (c *Controller) RevokeToken(ctx context.Context, n name.Token) (revoked types.Token, err error) {
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		t := c.cfg.Catalog.Token(n)
		if t == nil {
			return fault.NotFound.Errorf("there is no token %s; `torpor token ls` lists them", n)
		}
		revoked = describeToken(t)
		tx.DeleteToken(n)
		return nil
	})
	return revoked, err
}

// Authenticate returns the caller that a token's secret identifies.
func (c *Controller) Authenticate(secret string) (Caller, error) {
	switch t := c.cfg.Catalog.Token(token.Claimed(secret)); {
	case secret == "":
		return Caller{}, fault.Unauthorized.Errorf("this needs a token: make one on the node with `torpor token create`, and set TORPOR_API_TOKEN")
	case t == nil || !t.Matches(secret):
		return Caller{}, fault.Unauthorized.Errorf("the token is not one of this node's, or has been revoked")
	case t.Expired(time.Now()):
		return Caller{}, fault.Unauthorized.Errorf("token %s expired at %s", t.Name, t.Expires.Format(time.RFC3339))
	default:
		return Caller{Name: "token " + string(t.Name), Grant: t.Grant, Token: t.Name}, nil
	}
}
