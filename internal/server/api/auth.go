package api

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/httpguard"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

// recheck is how long a call in progress can continue after its token is revoked.
const recheck = time.Second

func isHealthCheck(r *http.Request) bool {
	return r.URL.Path == "/v1/health" && (r.Method == http.MethodGet || r.Method == http.MethodHead)
}

// Local returns the API for the admin socket, which only the node's own user
// can open. Events name that user as the caller.
func (a *API) Local(user string) http.Handler {
	return a.As(auth.Caller{Name: "user " + user, Grant: token.Grant{Role: token.Admin}})
}

// As returns the API for a caller who has been authenticated already.
func (a *API) As(caller auth.Caller) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mux.ServeHTTP(w, r.WithContext(auth.WithCaller(r.Context(), caller)))
	})
}

// Remote returns the API for callers who present a token.
func (a *API) Remote() http.Handler { return http.HandlerFunc(a.serveBearer) }

func (a *API) serveBearer(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if isHealthCheck(r) {
		httpguard.CloseAfterAnswer(w, r)
		a.mux.ServeHTTP(w, r)
		return
	}
	if !httpguard.IsOwnOrigin(r) {
		httpguard.CloseAfterAnswer(w, r)
		problem.Of(httpguard.ErrForeignOrigin).Write(w)
		return
	}
	var secret string
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		secret = strings.TrimSpace(rest)
	}
	r = withLongGitPath(r)
	if _, password, isBasic := r.BasicAuth(); isBasic && isFromGit(r) {
		secret = strings.TrimSpace(password)
	}
	caller, err := a.control.Auth.Authenticate(secret)
	if err != nil {
		httpguard.CloseAfterAnswer(w, r)
		writeError(w, r, err)
		return
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(auth.WithCaller(r.Context(), caller), secretKey{}, secret))
	var watch sync.WaitGroup
	defer watch.Wait()
	defer cancel(nil)
	watch.Go(func() { cancel(a.awaitRevocation(ctx, secret)) })
	a.mux.ServeHTTP(w, r.WithContext(ctx))
}

// awaitRevocation waits until a secret is no longer valid, and returns the
// reason. It returns nil if ctx ends first.
func (a *API) awaitRevocation(ctx context.Context, secret string) error {
	for ticks := time.Tick(recheck); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			if _, err := a.control.Auth.Authenticate(secret); err != nil {
				return err
			}
		}
	}
}

// reach is how much a call touches. The caller's grant must cover all of that.
type reach int

const (
	wholeNode   reach = iota
	wholeApp          // an app as a whole, or something of it that a token for previews must not change
	partOfApp         // some of an app; the handler limits a token for previews to the previews
	oneInstance       // the instance that the path names
	anything          // the handler leaves out what the caller may not see
)

var errPreviewsOnly = fault.Forbidden.Errorf("this token is limited to previews, as `torpor deploy --preview NAME` makes, and changes no settings")

// permit checks that the caller may make a call. It comes before any lookup, so
// that a refusal does not reveal what exists.
func (s server) permit(r route, in *request) error {
	switch caller := in.caller; {
	case !caller.Role.Includes(r.role):
		return fault.Forbidden.Errorf("this needs the role %s, and %s has the role %s", r.role, caller.Name, caller.Role)
	case r.reach == wholeNode && caller.Limited():
		return fault.Forbidden.Errorf("this concerns the whole node, and %s is limited to a part of it", caller.Name)
	case in.app != "" && !caller.Names(in.app):
		return fault.Forbidden.Errorf("%s does not cover the app %s", caller.Name, in.app)
	case caller.Previews && (r.reach == wholeApp || r.reach == oneInstance && !s.control.Lookup.MayBePreview(in.instance)):
		return errPreviewsOnly
	}
	return nil
}

// isViewer reports whether the caller must not see any text that came from an app, a visitor or the system.
func (r *request) isViewer() bool { return !r.caller.Role.Includes(token.Deployer) }

var errHidden = errors.New("the node could not answer; a deployer's token would show why")
