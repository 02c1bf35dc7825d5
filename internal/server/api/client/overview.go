package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// Overview returns a page of instances.
func (c *Client) Overview(ctx context.Context, q types.OverviewQuery) (types.Overview, error) {
	path := "/v1/overview"
	if q.App != "" {
		path = appPath(q.App) + "/overview"
	}
	query := url.Values{"search": {q.Search}, "phase": {string(q.Phase)}, "after": {string(q.After)}, "before": {string(q.Before)}}
	return fetch[types.Overview](ctx, c, get(path, query))
}

// Savings compares the memory in use with what always-on would take.
func (c *Client) Savings(ctx context.Context) (types.Savings, error) {
	return fetch[types.Savings](ctx, c, get("/v1/savings", nil))
}

// History returns an instance's last day and latest wakes.
func (c *Client) History(ctx context.Context, n name.Instance) (types.History, error) {
	return fetch[types.History](ctx, c, get(instancePath(n)+"/history", nil))
}

// OfferSignIn makes a link to the console. For a remote node, the link uses the
// address by which this client reaches the node.
func (c *Client) OfferSignIn(ctx context.Context) (types.SignIn, error) {
	made, err := fetch[types.SignIn](ctx, c, call{method: http.MethodPost, path: "/v1/sign-ins"})
	if c.secret != "" {
		made.URL = new(c.base.String() + types.SignInPath + "#" + made.Code)
	}
	return made, err
}

// Usage returns what instances have used in a period.
func (c *Client) Usage(ctx context.Context, q types.UsageQuery) (types.Usage, error) {
	path, query := "/v1/usage", url.Values{}
	if q.App != "" {
		path = appPath(q.App) + "/usage"
	}
	for key, at := range map[string]time.Time{"since": q.Since, "until": q.Until} {
		if !at.IsZero() {
			query.Set(key, at.Format(time.RFC3339Nano))
		}
	}
	return fetch[types.Usage](ctx, c, get(path, query))
}
