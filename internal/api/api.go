// Package api serves a node's HTTP API: JSON under /v1, with RFC 9457 errors.
// Package client is its other side.
package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/torpor-host/torpor/internal/control"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/name"
)

// DefaultInstance stands in a path for an app's default instance.
const DefaultInstance = "-"

// NewHandler returns the API of the node that c controls. It trusts its callers.
func NewHandler(c *control.Control) http.Handler {
	s := server{control: c}
	const app, instance = "/v1/apps/{app}", "/v1/apps/{app}/instances/{instance}"
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /v1/autosleep":                              s.getAutosleep,
		"PUT /v1/autosleep":                              s.putAutosleep,
		"GET /v1/events":                                 s.getEvents,
		"GET /v1/instances":                              s.listInstances,
		"DELETE " + app:                                  s.deleteApp,
		"GET " + app + "/releases":                       s.listReleases,
		"POST " + app + "/releases":                      s.postRelease,
		"PUT " + app + "/channels/{channel}":             s.putChannel,
		"GET " + app + "/progress":                       s.getProgress,
		"GET " + app + "/env":                            s.getEnv,
		"PATCH " + app + "/env":                          s.patchEnv,
		"GET " + app + "/instances":                      s.listInstances,
		"POST " + app + "/instances":                     s.importInstances,
		"GET " + instance:                                s.getInstance,
		"PUT " + instance:                                s.saveInstance,
		"PATCH " + instance:                              s.saveInstance,
		"DELETE " + instance:                             s.deleteInstance,
		"GET " + instance + "/why":                       s.getWhy,
		"GET " + instance + "/logs":                      s.getLogs,
		"GET " + instance + "/env":                       s.getEnv,
		"PATCH " + instance + "/env":                     s.patchEnv,
		"GET " + instance + "/timers":                    s.getTimers,
		"POST " + instance + "/schedules/{schedule}/run": s.runSchedule,
		"POST " + instance + "/exec":                     s.postExec,
		"POST " + instance + "/{command}":                s.postCommand,
		"/":                                              noRoute,
	} {
		mux.Handle(pattern, h)
	}
	return mux
}

type server struct{ control *control.Control }

func noRoute(_ *reply, r *request) error {
	return fault.NotFound.Errorf("the API has no %s %s; the node may be older than this client", r.Method, r.URL.EscapedPath())
}

// handler answers a request, or returns the error to answer with.
type handler func(*reply, *request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := &reply{w: w}
	in, err := parseRequest(r)
	if err == nil {
		err = h(out, in)
	}
	if err != nil {
		out.fail(err)
	}
}

// request is a request whose names, in path or query, have been validated.
type request struct {
	*http.Request
	query    url.Values
	app      name.App      // empty if it names none
	instance name.Instance // the app's default one if it names none
	channel  name.Channel  // empty if it names none
}

func parseRequest(r *http.Request) (in *request, err error) {
	in = &request{Request: r, query: r.URL.Query()}
	if app := r.PathValue("app"); app != "" {
		if in.app, err = name.ParseApp(app); err != nil {
			return nil, err
		}
		in.instance = in.app.Default()
	}
	if local := r.PathValue("instance"); local != "" && local != DefaultInstance {
		if in.instance, err = in.app.Instance(local); err != nil {
			return nil, err
		}
	}
	if channel := cmp.Or(r.PathValue("channel"), in.query.Get("channel")); channel != "" {
		in.channel, err = name.ParseChannel(channel)
	}
	return in, err
}

// flag reads a query parameter that is true or false, and by default false.
func (r *request) flag(key string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(r.query.Get(key), "false"))
	if err != nil {
		return false, fault.Invalid.Errorf("%s must be true or false", key)
	}
	return value, nil
}

// filter reads the query parameter that narrows a request to one instance.
func (r *request) filter() (name.Instance, error) {
	if !r.query.Has("instance") {
		return "", nil
	}
	return name.ParseInstance(r.query.Get("instance"))
}

// window reads how much of a stream's past is wanted, and whether its future is.
func (r *request) window() (last int, follow bool, err error) {
	if last, err = strconv.Atoi(cmp.Or(r.query.Get("last"), "-1")); err != nil {
		return 0, false, fault.Invalid.Errorf("last must be a number")
	}
	follow, err = r.flag("follow")
	return last, follow, err
}

// decode reads a JSON body of at most limit bytes. An empty one leaves the zero value.
func decode[T any](r *request, limit int64) (body T, err error) {
	dec := json.NewDecoder(http.MaxBytesReader(nil, r.Body, limit))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return body, fault.Invalid.Errorf("read the request's JSON, of at most %d MiB: %w", limit>>20, err)
	}
	return body, nil
}
