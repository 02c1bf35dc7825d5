// Package client calls a node's API. Each method matches one in a package below
// control, which documents it in full. Errors keep their [fault.Kind].
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/logs"
)

func appPath(app name.App) string { return "/v1/apps/" + string(app) }

func instancePath(n name.Instance) string {
	return appPath(n.App()) + "/instances/" + cmp.Or(n.Local(), types.DefaultInstance)
}

func envPath(scope name.Instance) string {
	if scope == scope.App().Previews() {
		return appPath(scope.App()) + "/preview-env"
	}
	return instancePath(scope) + "/env"
}

func get(path string, query url.Values) call {
	return call{method: http.MethodGet, path: path, query: query}
}

func flag(key string, value bool) url.Values { return url.Values{key: {strconv.FormatBool(value)}} }

func window(last int, follow bool) url.Values {
	query := flag("follow", follow)
	query.Set("last", strconv.Itoa(last))
	return query
}

func narrow(query url.Values, n name.Instance) url.Values {
	if n != "" {
		query.Set("instance", string(n))
	}
	return query
}

// Autosleep reports whether the node puts apps to sleep, and wakes them, by itself.
func (c *Client) Autosleep(ctx context.Context) (journal.Autosleep, error) {
	return fetch[journal.Autosleep](ctx, c, get("/v1/autosleep", nil))
}

// SetAutosleep changes what [Client.Autosleep] reports.
func (c *Client) SetAutosleep(ctx context.Context, a journal.Autosleep) (journal.Autosleep, error) {
	return fetch[journal.Autosleep](ctx, c, withJSON(http.MethodPut, "/v1/autosleep", a))
}

// Events calls each for the events that q selects.
func (c *Client) Events(ctx context.Context, q journal.Query, each func(journal.Event) error) error {
	return stream(ctx, c, get("/v1/events", narrow(window(q.Last, q.Follow), q.Instance)), each)
}

// Logs calls each for the lines of an instance's log that q selects.
func (c *Client) Logs(ctx context.Context, n name.Instance, q types.LogQuery, each func(logs.Line) error) error {
	query := window(q.Last, q.Follow)
	if !q.Since.IsZero() {
		query.Set("since", q.Since.Format(time.RFC3339Nano))
	}
	return stream(ctx, c, get(instancePath(n)+"/logs", query), each)
}

// Env returns a scope's secrets.
func (c *Client) Env(ctx context.Context, scope name.Instance, reveal bool) ([]types.Variable, error) {
	return fetch[[]types.Variable](ctx, c, get(envPath(scope), flag("reveal", reveal)))
}

// ChangeEnv changes a scope's secrets.
func (c *Client) ChangeEnv(ctx context.Context, scope name.Instance, change types.EnvChange) (types.EnvChanged, error) {
	return fetch[types.EnvChanged](ctx, c, withJSON(http.MethodPatch, envPath(scope), change))
}

// List calls each for an app's instances, or for all if app is empty.
func (c *Client) List(ctx context.Context, app name.App, each func(types.Status) error) error {
	path := "/v1/instances"
	if app != "" {
		path = appPath(app) + "/instances"
	}
	return c.read(ctx, get(path, nil), func(dec *json.Decoder) error {
		_, err := dec.Token() // [
		for err == nil && dec.More() {
			var status types.Status
			if err = dec.Decode(&status); err == nil {
				err = each(status)
			}
		}
		if err == nil {
			_, err = dec.Token() // ]
		}
		return err
	})
}

// Import adds instances, all or none.
func (c *Client) Import(ctx context.Context, app name.App, list types.Import) (types.Imported, error) {
	return fetch[types.Imported](ctx, c, withJSON(http.MethodPost, appPath(app)+"/instances", list))
}

// Status returns one instance's status.
func (c *Client) Status(ctx context.Context, n name.Instance) (types.Status, error) {
	return fetch[types.Status](ctx, c, get(instancePath(n), nil))
}

// Why explains an instance's phase.
func (c *Client) Why(ctx context.Context, n name.Instance) (types.Why, error) {
	return fetch[types.Why](ctx, c, get(instancePath(n)+"/why", nil))
}

// SaveInstance makes or changes an instance.
func (c *Client) SaveInstance(ctx context.Context, n name.Instance, change types.InstanceChange, mode types.SaveMode) (types.Saved, error) {
	save := withJSON(http.MethodPut, instancePath(n), change)
	switch mode {
	case types.ChangeOnly:
		save.method = http.MethodPatch
	case types.CreateOnly:
		save.header = http.Header{"If-None-Match": {"*"}}
	case types.CreateOrChange:
	}
	return fetch[types.Saved](ctx, c, save)
}

// Do carries out a command and waits for its outcome.
func (c *Client) Do(ctx context.Context, n name.Instance, command types.Command) (types.Status, error) {
	return fetch[types.Status](ctx, c, call{method: http.MethodPost, path: instancePath(n) + "/" + string(command)})
}

// Timers lists an instance's timers.
func (c *Client) Timers(ctx context.Context, n name.Instance) (types.Timers, error) {
	return fetch[types.Timers](ctx, c, get(instancePath(n)+"/timers", nil))
}

// RunSchedule runs a schedule now and waits for the outcome.
func (c *Client) RunSchedule(ctx context.Context, n name.Instance, schedule string) (journal.Run, error) {
	return fetch[journal.Run](ctx, c, call{method: http.MethodPost, path: instancePath(n) + "/schedules/" + schedule + "/run"})
}

// RemoveInstance removes an instance.
func (c *Client) RemoveInstance(ctx context.Context, n name.Instance, deleteData bool) (types.Removed, error) {
	return c.remove(ctx, instancePath(n), deleteData)
}

// RemoveApp removes an app.
func (c *Client) RemoveApp(ctx context.Context, app name.App, deleteData bool) (types.Removed, error) {
	return c.remove(ctx, appPath(app), deleteData)
}

func (c *Client) remove(ctx context.Context, path string, deleteData bool) (types.Removed, error) {
	return fetch[types.Removed](ctx, c, call{method: http.MethodDelete, path: path, query: flag("delete_data", deleteData)})
}
