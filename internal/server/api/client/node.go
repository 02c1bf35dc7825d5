package client

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// Backup copies a backup of the node to w, and checks that it is whole.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.download(ctx, get("/v1/backup", nil), "the backup", w)
}

// download copies a gzipped archive to w, and checks that it is whole.
func (c *Client) download(ctx context.Context, archive call, what string, w io.Writer) error {
	resp, err := c.do(ctx, archive)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	zipped, err := gzip.NewReader(io.TeeReader(resp.Body, w))
	if err == nil {
		_, err = io.Copy(io.Discard, zipped)
	}
	if why := resp.Trailer.Get(types.ErrorTrailer); why != "" {
		err = errors.New(why)
	}
	if err != nil {
		return fmt.Errorf("%s is not whole: %w", what, lost(err))
	}
	return nil
}

// RotateKeys replaces the node's keys.
func (c *Client) RotateKeys(ctx context.Context, r types.Rotation) (types.Rotated, error) {
	return fetch[types.Rotated](ctx, c, withJSON(http.MethodPost, "/v1/keys/rotate", r))
}

// Recovery says whether the node could be rebuilt from its bucket.
func (c *Client) Recovery(ctx context.Context, tryWrite bool) (types.Recovery, error) {
	return fetch[types.Recovery](ctx, c, get("/v1/recovery", flag("try_write", tryWrite)))
}

// ExportRecoveryKey returns the key that is needed to rebuild the node from its bucket.
func (c *Client) ExportRecoveryKey(ctx context.Context, r types.KeyRequest) (types.RecoveryKey, error) {
	return fetch[types.RecoveryKey](ctx, c, withJSON(http.MethodPost, "/v1/keys/recovery", r))
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, r types.TokenRequest) (types.Token, error) {
	return fetch[types.Token](ctx, c, withJSON(http.MethodPost, "/v1/tokens", r))
}

// Tokens returns the tokens.
func (c *Client) Tokens(ctx context.Context) ([]types.Token, error) {
	return fetch[[]types.Token](ctx, c, get("/v1/tokens", nil))
}

// RevokeToken removes a token.
func (c *Client) RevokeToken(ctx context.Context, n name.Token) (types.Token, error) {
	return fetch[types.Token](ctx, c, call{method: http.MethodDelete, path: "/v1/tokens/" + string(n)})
}

// Upgrade hands the node over to the binary that is now on its disk.
func (c *Client) Upgrade(ctx context.Context, u types.Upgrade) (types.Upgraded, error) {
	return fetch[types.Upgraded](ctx, c, withJSON(http.MethodPost, "/v1/upgrade", u))
}
