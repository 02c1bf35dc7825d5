package edge

import (
	"context"
	"net/http"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/access"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
)

const (
	healthPath      = "/.torpor/health"
	challengePrefix = "/.well-known/acme-challenge/"
)

var throughWorker = answer{status: http.StatusForbidden, reason: "worker", text: "This app cannot be reached through this server."}

// route finds a request's instance, applies the access rules and the limit on open requests, and then serves
// the request. It returns an answer of torpor's own to send, or nil if a response has been sent.
func (s *Server) route(ctx context.Context, r *request) *answer {
	switch {
	case r.URL.Path == healthPath:
		return &healthy
	case s.cfg.Challenges != nil && r.connection.kind == plain && strings.HasPrefix(r.URL.Path, challengePrefix):
		return s.answerChallenge(ctx, r.host, r.URL.Path)
	case s.isAPIHost(r.host):
		return &needsHTTPS // A redirect would hide that the client sends its token in the clear.
	}
	lookUp := func() (_ name.Instance, known bool) {
		r.instance, r.manifest = "", nil
		if r.match, known = s.cfg.Routes.Lookup(r.host, r.URL.Path); known {
			r.instance, r.manifest = r.match.Name, r.match.Release.Manifest
		}
		return r.instance, known
	}
	if r.connection.kind == relay && s.cfg.Peers != nil && r.Header[proxy.RouteHeader] != nil {
		if !s.cfg.Peers.Agree(ctx, r.Header.Get(proxy.RouteHeader), lookUp) {
			return answerTo(proxy.ErrOverloaded)
		}
	} else {
		lookUp()
	}
	if r.manifest == nil {
		return &unknownHost
	}
	r.locate()
	s.classify(r)
	var auth *manifest.ForwardAuth
	if r.connection.kind != relay {
		var refusal *answer
		if auth, refusal = s.checkAccess(r); refusal != nil {
			return refusal
		}
	} else if r.manifest.Access.IsRestricted() && s.cfg.HasChecked != nil && !s.cfg.HasChecked(r.connection.Conn, r.instance) {
		return &throughWorker
	}
	if !s.cfg.Shares.Take(r.instance) {
		return &overShare
	}
	defer s.cfg.Shares.Return(r.instance)
	if auth != nil { // The instance's share bounds how many requests can wait for a slow auth server.
		if own, admitted := s.askAuthServer(ctx, r, auth); !admitted {
			return own
		}
	}
	return s.serve(ctx, r)
}

// checkAccess applies the redirects and the access rules. It returns the refusal, if any, or else the auth server that
// remains to be asked. The redirects come first, so that nobody is asked for a password in the clear, or twice.
func (s *Server) checkAccess(r *request) (*manifest.ForwardAuth, *answer) {
	if s.cfg.Redirect && !r.isSecure() {
		target := r.URL.RequestURI()
		if !strings.HasPrefix(target, "/") { // Any other target would become part of the host name.
			target = "/"
		}
		r.w.Header().Set("Location", "https://"+s.cfg.Site.AuthorityOf(r.host)+target)
		return nil, &toHTTPS
	}
	if elsewhere := r.redirect(); elsewhere != nil {
		return nil, elsewhere
	}
	if len(r.manifest.Paths) > 0 && !r.manifest.ServesPath(r.URL.Path, r.URL.EscapedPath()) {
		return nil, &notFound
	}
	rules := &r.manifest.Access
	if rules.ForwardAuth != nil { // This holds for the exceptions too, or they could claim to be anybody.
		r.exchange.Drops = rules.ForwardAuth.Reserves
	}
	if access.IsExcepted(rules, r.Request, r.atApp.path, r.atApp.escapedPath()) {
		rules = &manifest.Access{Deny: rules.Deny, Rate: rules.Rate}
	}
	verdict := s.guard.Check(r.instance, rules, r.client, r.Request)
	r.user = verdict.User
	switch verdict.Refused {
	case access.Address:
		return nil, &wrongAddress
	case access.Auth:
		r.w.Header()["WWW-Authenticate"] = []string{`Basic realm="restricted", charset="UTF-8"`} // Set would change the spelling.
		return nil, &noPassword
	case access.Rate:
		limited := tooFast
		limited.retryAfter = wholeSeconds(verdict.RetryAfter)
		return nil, &limited
	}
	return rules.ForwardAuth, nil
}

func (s *Server) answerChallenge(ctx context.Context, host name.Host, path string) *answer {
	if proof, awaited := s.cfg.Challenges.Proof(ctx, host, path); awaited {
		return &answer{status: http.StatusOK, reason: "challenge", body: proof}
	}
	return &notFound
}
