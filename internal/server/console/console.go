// Package console serves the web console. It calls the API as the user who has signed
// in, so it can show and do nothing that the user's token could not.
//
// The node renders each page whole. While a page is open, the node renders it
// again every second, and a script updates the browser's copy. Only the pages of
// settings, secrets, hosts and snapshots are plain forms, which stay as they were drawn.
package console

import (
	"context"
	"embed"
	"net/http"
	"strings"

	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/httpguard"
	"github.com/torpor-host/torpor/internal/server/quiesce"
)

const (
	root = "/console"
	// policy lets a page load only the console's own files, and forbids inline scripts.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed assets
var assets embed.FS

// Sessions is the part of [auth.Controller] that says who has signed in.
type Sessions interface {
	BeginSession(ctx context.Context, secret string) (string, error)
	Resume(session string) (auth.Caller, error)
}

// Console serves the console's pages. It is safe for concurrent use.
type Console struct {
	sessions Sessions
	api      func(auth.Caller) http.Handler
	mux      http.ServeMux
	actions  actions
	streams  streams
}

// New returns a console that calls api.
func New(sessions Sessions, api func(auth.Caller) http.Handler) *Console {
	c := &Console{sessions: sessions, api: api}
	const appPath = root + "/apps/{app}"
	c.mux.Handle("GET "+root+"/{$}", c.page(overviewPage))
	c.mux.Handle("GET "+appPath, c.page(appPage))
	c.mux.Handle("GET "+appPath+"/instances/{instance}", c.page(instancePage))
	for _, path := range []string{root, appPath, appPath + "/instances/{instance}"} {
		c.mux.Handle("GET "+path+"/settings", c.page(settingsPage))
		c.mux.HandleFunc("POST "+path+"/settings", c.changeSetting)
	}
	c.handleForms(appPath+"/secrets", secretsPage)
	c.handleForms(appPath+previewSecrets, secretsPage)
	c.handleForms(appPath+"/instances/{instance}/secrets", secretsPage)
	c.handleForms(appPath+"/instances/{instance}/hosts", hostsPage)
	c.handleForms(appPath+"/instances/{instance}/snapshots", snapshotsPage)
	c.mux.Handle(root+"/", c.page(noPage))
	c.mux.HandleFunc("POST "+root+"/act", c.act)
	c.mux.HandleFunc("GET "+root+"/sign-in", showSignIn)
	c.mux.HandleFunc("POST "+root+"/sign-in", c.signIn)
	c.mux.HandleFunc("POST "+root+"/sign-out", signOut)
	c.mux.HandleFunc("GET "+root+"/assets/{file}", func(w http.ResponseWriter, r *http.Request) {
		quiesce.StepAside(r.Context())
		http.ServeFileFS(w, r, assets, "assets/"+r.PathValue("file"))
	})
	c.mux.Handle("GET /{$}", http.RedirectHandler(root+"/", http.StatusFound))
	return c
}

// Before returns a handler that serves the console's paths, and leaves the rest to api.
func (c *Console) Before(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; path == root || strings.HasPrefix(path, root+"/") || path == "/" && r.Method == http.MethodGet {
			c.serve(w, r)
		} else {
			api.ServeHTTP(w, r)
		}
	})
}

func (c *Console) serve(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	if _, err := c.visitOf(r); err != nil {
		httpguard.CloseAfterAnswer(w, r)
	}
	if !httpguard.IsOwnOrigin(r) {
		showError(w, nil, httpguard.ErrForeignOrigin)
		return
	}
	c.mux.ServeHTTP(w, r)
}

// visit is a request from somebody who has signed in.
type visit struct {
	*http.Request
	Caller  auth.Caller
	node    *client.Client
	actions *actions
}

func (c *Console) visitOf(r *http.Request) (*visit, error) {
	caller, err := c.sessions.Resume(sessionOf(r))
	if err != nil {
		return nil, err
	}
	return &visit{Request: r, Caller: caller, node: client.Within(c.api(caller)), actions: &c.actions}, nil
}

// MayAct reports whether the visitor's role allows more than looking.
func (v *visit) MayAct() bool { return v.Caller.Role.Includes(token.Deployer) }
