package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// Snapshots lists what can be restored of an instance.
func (c *Client) Snapshots(ctx context.Context, n name.Instance) (types.Snapshots, error) {
	return fetch[types.Snapshots](ctx, c, get(instancePath(n)+"/snapshots", nil))
}

// TakeSnapshot copies an instance's data.
func (c *Client) TakeSnapshot(ctx context.Context, n name.Instance) (types.Snapshot, error) {
	return fetch[types.Snapshot](ctx, c, call{method: http.MethodPost, path: instancePath(n) + "/snapshots"})
}

// RemoveSnapshot deletes a snapshot.
func (c *Client) RemoveSnapshot(ctx context.Context, n name.Instance, id name.ID) (types.Snapshot, error) {
	return fetch[types.Snapshot](ctx, c, call{method: http.MethodDelete, path: instancePath(n) + "/snapshots/" + id.String()})
}

// RestoreData puts an instance's data back as it was at a moment.
func (c *Client) RestoreData(ctx context.Context, n name.Instance, asked types.Restore) (types.Restored, error) {
	return fetch[types.Restored](ctx, c, withJSON(http.MethodPost, instancePath(n)+"/restore", asked))
}

// ResetData gives an instance an empty data directory.
func (c *Client) ResetData(ctx context.Context, n name.Instance) (types.Restored, error) {
	return fetch[types.Restored](ctx, c, call{method: http.MethodPost, path: instancePath(n) + "/reset"})
}

// VerifyData restores the bucket's latest copy of an instance to scratch, and checks it.
func (c *Client) VerifyData(ctx context.Context, n name.Instance) (types.Verified, error) {
	return fetch[types.Verified](ctx, c, call{method: http.MethodPost, path: instancePath(n) + "/verify"})
}

// PullData copies an instance's data to w as a gzipped tar, and checks that it is whole.
func (c *Client) PullData(ctx context.Context, n name.Instance, m types.Moment, w io.Writer) error {
	query := url.Values{}
	if m.Snapshot != 0 {
		query.Set("snapshot", m.Snapshot.String())
	}
	if !m.At.IsZero() {
		query.Set("at", m.At.Format(time.RFC3339Nano))
	}
	return c.download(ctx, get(instancePath(n)+"/data", query), "the data", w)
}

// PushData replaces an instance's data with a bundle.
func (c *Client) PushData(ctx context.Context, n name.Instance, files io.Reader) (types.Restored, error) {
	return fetch[types.Restored](ctx, c, call{method: http.MethodPut, path: instancePath(n) + "/data", body: io.NopCloser(files)})
}

// Fork makes a preview with a copy of an instance's data.
func (c *Client) Fork(ctx context.Context, source name.Instance, f types.Fork) (types.Promoted, error) {
	return fetch[types.Promoted](ctx, c, withJSON(http.MethodPost, instancePath(source)+"/fork", f))
}
