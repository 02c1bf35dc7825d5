package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// Ship uploads a bundle and waits for its build.
func (c *Client) Ship(ctx context.Context, s types.Shipment) (release types.Release, err error) {
	upload := call{method: http.MethodPost, path: appPath(s.App) + "/releases", trailer: http.Header{types.DigestTrailer: nil}}
	upload.query = url.Values{"channel": {string(s.Channel)}, "preview": {s.Preview.Local()}, "swap": {string(s.Swap)}}
	if from := s.Commit; from != nil {
		maps.Copy(upload.query, url.Values{"commit": {from.ID}, "message": {from.Message}, "author": {from.Author}, "branch": {from.Branch}})
		maps.Copy(upload.query, flag("changed", from.Changed))
	}
	upload.body = io.MultiReader(s.Bundle, atEnd(func() { upload.trailer.Set(types.DigestTrailer, s.Digest()) }))
	err = stream(ctx, c, upload, func(line types.ShipLine) error {
		if line.Output != nil {
			s.Output([]string{*line.Output})
		}
		release = *cmp.Or(line.Release, &release)
		return nil
	})
	if err == nil && release.Release == 0 {
		err = errors.New("the node named no release")
	}
	return release, err
}

// atEnd is an empty reader that calls itself when it is reached.
type atEnd func()

func (f atEnd) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

// Releases returns an app's releases.
func (c *Client) Releases(ctx context.Context, app name.App) ([]types.Release, error) {
	return fetch[[]types.Release](ctx, c, get(appPath(app)+"/releases", nil))
}

// Promote points a channel to a release.
func (c *Client) Promote(ctx context.Context, app name.App, channel name.Channel, p types.Promotion) (types.Promoted, error) {
	return fetch[types.Promoted](ctx, c, withJSON(http.MethodPut, channelPath(app, channel), p))
}

func channelPath(app name.App, channel name.Channel) string {
	return appPath(app) + "/channels/" + string(channel)
}

// Preview makes or updates a preview.
func (c *Client) Preview(ctx context.Context, n name.Instance, p types.Preview) (types.Promoted, error) {
	return fetch[types.Promoted](ctx, c, withJSON(http.MethodPut, appPath(n.App())+"/previews/"+n.Local(), p))
}

// Compare asks what a deploy would meet.
func (c *Client) Compare(ctx context.Context, app name.App, asked types.Comparison) (types.Compared, error) {
	return fetch[types.Compared](ctx, c, withJSON(http.MethodPost, appPath(app)+"/compare", asked))
}

// AddSeed uploads a bundle that is to fill an instance's data directory.
func (c *Client) AddSeed(ctx context.Context, n name.Instance, files io.Reader) (types.Seed, error) {
	return fetch[types.Seed](ctx, c, call{method: http.MethodPost, path: instancePath(n) + "/seeds", body: io.NopCloser(files)})
}

// Rollback points a channel back to an earlier release.
func (c *Client) Rollback(ctx context.Context, app name.App, channel name.Channel, r types.Rollback) (types.Promoted, error) {
	return fetch[types.Promoted](ctx, c, withJSON(http.MethodPost, channelPath(app, channel)+"/rollback", r))
}

// Rehearse runs a release's migration on copies of the data of a channel's followers, and calls each for every follower.
func (c *Client) Rehearse(ctx context.Context, app name.App, channel name.Channel, r types.Rehearsal, each func(types.Rehearsed) error) error {
	return stream(ctx, c, withJSON(http.MethodPost, channelPath(app, channel)+"/rehearse", r), each)
}

// RollBackInstance pins one instance to an earlier release.
func (c *Client) RollBackInstance(ctx context.Context, n name.Instance, r types.Rollback) (types.Promoted, error) {
	return fetch[types.Promoted](ctx, c, withJSON(http.MethodPost, instancePath(n)+"/rollback", r))
}

// Retry lets one instance try a failed release again.
func (c *Client) Retry(ctx context.Context, n name.Instance) (types.Promoted, error) {
	return fetch[types.Promoted](ctx, c, call{method: http.MethodPost, path: instancePath(n) + "/retry"})
}

// Channels returns an app's channels.
func (c *Client) Channels(ctx context.Context, app name.App) ([]types.Channel, error) {
	return fetch[[]types.Channel](ctx, c, get(appPath(app)+"/channels", nil))
}

// RemoveChannel removes a channel.
func (c *Client) RemoveChannel(ctx context.Context, app name.App, channel name.Channel) (types.Channel, error) {
	return fetch[types.Channel](ctx, c, call{method: http.MethodDelete, path: channelPath(app, channel)})
}

// Progress says how far a change has come.
func (c *Client) Progress(ctx context.Context, scope types.ProgressQuery) (types.Progress, error) {
	query := url.Values{"channel": {string(scope.Channel)}, "since": {scope.Since.Format(time.RFC3339Nano)}}
	return fetch[types.Progress](ctx, c, get(appPath(scope.App)+"/progress", narrow(query, scope.Instance)))
}
