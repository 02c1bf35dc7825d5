package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api"
	"github.com/torpor-host/torpor/internal/server/control"
)

// Overview returns a page of instances.
func (c *Client) Overview(ctx context.Context, q control.OverviewQuery) (control.Overview, error) {
	path := "/v1/overview"
	if q.App != "" {
		path = appPath(q.App) + "/overview"
	}
	query := url.Values{"search": {q.Search}, "phase": {string(q.Phase)}, "after": {string(q.After)}, "before": {string(q.Before)}}
	return fetch[control.Overview](ctx, c, get(path, query))
}

// Savings compares the memory in use with what always-on would take.
func (c *Client) Savings(ctx context.Context) (control.Savings, error) {
	return fetch[control.Savings](ctx, c, get("/v1/savings", nil))
}

// History returns an instance's last day and latest wakes.
func (c *Client) History(ctx context.Context, n name.Instance) (control.History, error) {
	return fetch[control.History](ctx, c, get(instancePath(n)+"/history", nil))
}

// OfferSignIn makes a link to the console. That of a remote node has the address by which this client reaches it.
func (c *Client) OfferSignIn(ctx context.Context) (control.SignIn, error) {
	made, err := fetch[control.SignIn](ctx, c, call{method: http.MethodPost, path: "/v1/sign-ins"})
	if c.secret != "" {
		made.URL = new(c.base.String() + api.SignInPath + "#" + made.Code)
	}
	return made, err
}
