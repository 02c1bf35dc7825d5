package api

import (
	"net/http"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

const needsSigner = "this node is a worker, and needs a signing node for that"

// secretKey is the context key for the secret of the token that a call came with.
type secretKey struct{}

// isAboutNode reports whether a route concerns only the node that gets the call.
func isAboutNode(pattern string) bool {
	_, path, _ := strings.Cut(pattern, " ")
	return slices.Contains([]string{"/v1/autosleep", "/v1/upgrade", "/v1/backup", "/v1/recovery", "/v1/sign-ins", "/metrics"}, path) ||
		pattern == "GET /v1/nodes" || pattern == "POST /v1/certificates/retry"
}

// instanceAction returns what follows the instance in a route's path, such as "exec", or "" if nothing does.
func instanceAction(pattern string) string {
	_, rest, _ := strings.Cut(pattern, instancePath+"/")
	action, _, _ := strings.Cut(rest, "/")
	return action
}

// isOrder reports whether a route replaces an instance's retry.
func isOrder(pattern string) bool {
	return slices.Contains([]string{"retry", "rollback"}, instanceAction(pattern))
}

// needsNoSignature reports whether a route only reads, or acts on nothing but one instance's processes and data.
func needsNoSignature(pattern string) bool {
	actions := []string{"wake", "sleep", "stop", "start", "restart", "exec", "terminal", "schedules", "data", "snapshots", "restore", "reset", "verify"}
	if strings.Contains(pattern, "/git/") { // A push is refused at its first request, which is a GET.
		return false
	}
	return pattern == "/" || strings.HasPrefix(pattern, "GET ") || slices.Contains(actions, instanceAction(pattern))
}

// handlerOf returns what answers a call. A worker passes a call that has a token to a signing node, which
// checks that token itself. Of the other calls, it answers those that need no signature.
func (s server) handlerOf(r route, in *request) handler {
	if !s.control.Lookup.IsWorker() {
		return s.withOrder(r)
	}
	if isAboutNode(r.pattern) {
		return r.handle
	}
	_, relayed := in.Context().Value(hopsKey{}).(int)
	secret, hasToken := in.Context().Value(secretKey{}).(string)
	switch signer := s.peers.AnsweringSigningNode(); {
	case hasToken && signer != 0:
		return func(out *reply, in *request) error {
			return s.passOn(out, in, signer, http.Header{"Authorization": {"Bearer " + secret}}, needsSigner)
		}
	case needsNoSignature(r.pattern), relayed && isOrder(r.pattern):
		return r.handle
	case relayed:
		return refuseOnWorker
	case hasToken:
		return refuseWith(fault.Unavailable.Errorf("%s: none answers, so nothing was changed", needsSigner))
	}
	return refuseWith(keys.ErrWorker)
}

func refuseWith(err error) handler { return func(*reply, *request) error { return err } }

// withOrder returns a route's handler. While that passes a user's order on to a worker, the worker may carry it out.
func (s server) withOrder(r route) handler {
	if !isOrder(r.pattern) {
		return r.handle
	}
	return func(out *reply, in *request) error {
		defer s.control.Workers.BeginOrder(in.instance)()
		return r.handle(out, in)
	}
}

// refuseOnWorker answers a call that must change the catalog on the node that has the instance's data.
func refuseOnWorker(_ *reply, in *request) error {
	return fault.Conflict.Errorf("%s is on a worker, which cannot sign a deploy, so nothing was changed: first `torpor move` it to a signing node", in.instance)
}

// serveFromWorker answers a call that a worker has passed on, as if its user had sent it here.
func (a *API) serveFromWorker(w http.ResponseWriter, r *http.Request) {
	if a.control.Lookup.IsWorker() {
		problem.Of(keys.ErrWorker).Write(w)
		return
	}
	a.serveBearer(w, r)
}
