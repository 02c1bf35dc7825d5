// Package api serves a node's HTTP API: JSON under /v1, with RFC 9457 errors. routes.go lists every call with
// the role that it needs. A handler decodes its request, calls package control, and records who made the
// change.
//
// Package types has the requests and results, and package client is the calling side.
package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/httpguard"
)

// API is a node's API. Its methods return handlers, which differ in how they find out who the caller is.
type API struct {
	server
	mux http.ServeMux
}

// New returns the API of the node that c controls.
func New(c *control.Control, n Node, peers *rpc.Network) *API {
	a := &API{server: server{control: c, node: n, peers: peers, imports: new(importRoom)}}
	a.as = a.As
	peers.Mount("/v1/", http.HandlerFunc(a.serveRelayed))
	for _, r := range append(a.routes(), route{"/", token.Viewer, anything, noRoute}) {
		a.mux.HandleFunc(r.pattern, func(w http.ResponseWriter, req *http.Request) { a.serve(r, w, req) })
	}
	a.mux.HandleFunc("GET /v1/health", func(w http.ResponseWriter, _ *http.Request) {
		send(&reply{w: w}, http.StatusOK, types.Health{OK: true})
	})
	return a
}

type server struct {
	control *control.Control
	node    Node
	peers   *rpc.Network
	imports *importRoom
	as      func(auth.Caller) http.Handler // the whole API, for a handler that makes calls of its own
}

func noRoute(_ *reply, r *request) error {
	return fault.NotFound.Errorf("the API has no %s %s; the node may be older than this client", r.Method, r.URL.EscapedPath())
}

// forPreviews makes a handler act on the scope of all of an app's previews.
func forPreviews(h handler) handler {
	return func(out *reply, in *request) error {
		in.instance = in.app.Previews()
		return h(out, in)
	}
}

// handler answers a request, or returns the error to answer with.
type handler func(*reply, *request) error

func (s server) serve(r route, w http.ResponseWriter, req *http.Request) {
	w, req, unbind := httpguard.BindToContext(w, req)
	defer unbind()
	out := &reply{w: w, to: req}
	before := s.control.Lookup.Revision()
	if req.Method != http.MethodGet {
		out.succeeding = func() { s.control.Lookup.Spread(req.Context(), before) }
	}
	in, err := parseRequest(req)
	if err == nil {
		err = s.permit(r, in)
	}
	if err == nil {
		err = s.handlerOf(r, in)(out, in)
	}
	switch cause := context.Cause(req.Context()); {
	case fault.KindOf(cause) != fault.Internal && (err != nil || out.following):
		out.fail(cause) // The cause says why the node ended the call.
	case err == nil:
	case fault.KindOf(err) == fault.Internal && in != nil && in.isViewer():
		out.fail(errHidden)
	default:
		out.fail(err)
	}
}

// record writes an event for a change to the app or instance that the request names.
func (s server) record(in *request, action auth.Action, release name.Release, format string, args ...any) {
	change := auth.Change{Instance: in.instance, Action: action, Release: release, Detail: fmt.Sprintf(format, args...)}
	if in.instance.IsShared() {
		change.Instance = in.app.Default()
	}
	s.control.Auth.Record(in.caller, change)
}

// recordAhead records a change before it is made. It is for a call that may
// take long, or may have an effect and still fail.
func (s server) recordAhead(in *request, action auth.Action, format string, args ...any) error {
	err := s.control.Lookup.Exists(in.instance)
	if err == nil {
		s.record(in, action, 0, format, args...)
	}
	return err
}

// request is a request whose names, in path or query, have been validated.
type request struct {
	*http.Request
	caller   auth.Caller
	query    url.Values
	app      name.App      // empty if the request names no app
	instance name.Instance // the app's default instance if the request names no other
	channel  name.Channel  // empty if the request names no channel
}

func parseRequest(r *http.Request) (in *request, err error) {
	in = &request{Request: r, caller: auth.CallerOf(r.Context()), query: r.URL.Query()}
	if app := r.PathValue("app"); app != "" {
		if in.app, err = name.ParseApp(app); err != nil {
			return nil, err
		}
		in.instance = in.app.Default()
	}
	if local := r.PathValue("instance"); local != "" && local != types.DefaultInstance {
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

// window reads how many past lines of a stream are wanted, and whether new lines should follow.
func (r *request) window() (last int, follow bool, err error) {
	if last, err = strconv.Atoi(cmp.Or(r.query.Get("last"), "-1")); err != nil {
		return 0, false, fault.Invalid.Errorf("last must be a number")
	}
	follow, err = r.flag("follow")
	return last, follow, err
}
