package edge

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/proxy"
)

const (
	healthPath = "/.torpor/health"
	// redeliveryPause keeps a request from spinning between a gate that is
	// open and a launch that takes no connections.
	redeliveryPause = 2 * time.Millisecond
	// maxWhat bounds the description of a request that wakes an instance.
	maxWhat = 120
)

var (
	errWakeTimeout = &gate.Refusal{Reason: gate.WakeTimeout}
	errShowPage    = errors.New("time for the waking page")
)

// request is one visitor's request on its way to an instance.
type request struct {
	*http.Request
	exchange *proxy.Exchange
	visitor  *visitor // nil for HTTP/2
	instance name.Instance
	manifest *manifest.Manifest
	held     time.Time // when it began to wait; zero if it has not
}

// ServeHTTP answers a request with the app's response, or with one of torpor's own.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x, err := proxy.NewExchange(w, r)
	if err != nil {
		badRequest.write(w, r)
		return
	}
	defer x.Close()
	ctx, req := r.Context(), request{Request: r, exchange: x}
	if req.visitor = visitorOf(r); req.visitor != nil {
		ctx = req.visitor.begin()
		defer req.visitor.end()
	}
	if own := s.serve(ctx, &req); own != nil {
		x.Responding()
		own.write(w, r)
	}
}

// serve returns the answer to give, or nil if the app has given its own.
func (s *Server) serve(ctx context.Context, r *request) *answer {
	if r.URL.Path == healthPath {
		return &healthy
	}
	var known bool
	if r.instance, r.manifest, known = s.cfg.Routes.Lookup(name.RequestHost(r.Host)); !known {
		return &unknownHost
	}
	rule := r.manifest.Sleep.Ignores(r.URL.Path, r.UserAgent())
	for {
		var err error
		pass := s.cfg.Gates.Enter(r.instance, rule == nil)
		switch {
		case pass != nil:
		case rule != nil:
			return s.ignored(r.instance, rule)
		default:
			pass, err = s.wait(ctx, r)
		}
		if err == nil {
			err = send(ctx, r.exchange, pass)
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil || errors.Is(err, proxy.ErrCutShort):
			panic(http.ErrAbortHandler) // The visitor must not take a part for the whole.
		case !errors.Is(err, proxy.ErrUnreachable):
			return answerTo(err)
		case r.hold() > r.manifest.Wake.MaxWait.Std():
			return answerTo(errWakeTimeout)
		}
		// The launch died under the request, which goes back to the gate for the next.
		time.Sleep(redeliveryPause)
	}
}

func send(ctx context.Context, x *proxy.Exchange, pass *Pass) error {
	defer pass.Leave()
	return x.Send(ctx, pass)
}

func (s *Server) ignored(instance name.Instance, rule *manifest.Ignore) *answer {
	if refusal := s.cfg.Gates.Unhealthy(instance); refusal != nil {
		return answerTo(refusal)
	}
	return &answer{status: rule.Status, reason: "ignored", text: "This app is asleep.", body: rule.Body}
}

// wait holds a request at the gate for as long as its kind may wait.
func (s *Server) wait(ctx context.Context, r *request) (*Pass, error) {
	patience, cause := r.manifest.Wake.MaxWait, error(errWakeTimeout)
	if after := r.manifest.Wake.PageAfter; after < patience && isNavigation(r.Request) {
		patience, cause = after, errShowPage
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience.Std()-r.hold(), cause)
	defer cancel()
	if r.visitor != nil && r.ContentLength != 0 {
		r.visitor.watchBehindBody()
	}
	what := r.Method + " " + r.URL.EscapedPath() // The query could hold a secret.
	if len(what) > maxWhat {
		what = what[:maxWhat] + "..."
	}
	pass, err := s.cfg.Gates.Wait(ctx, r.instance, what)
	r.exchange.Waited = r.hold()
	return pass, err
}

// hold returns how long the request has been held, counting from the first call.
func (r *request) hold() time.Duration {
	if r.held.IsZero() {
		r.held = time.Now()
	}
	return time.Since(r.held)
}

// isNavigation reports whether r comes from a browser that is loading a page,
// and so can be shown another and come back.
func isNavigation(r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead || !acceptsHTML(r) {
		return false
	}
	if mode := r.Header.Get("Sec-Fetch-Mode"); mode != "" {
		return mode == "navigate"
	}
	// Over plain HTTP browsers do not say, but the common script libraries do.
	for _, key := range [...]string{"Upgrade", "X-Requested-With", "Hx-Request", "Turbo-Frame", "X-Turbo-Request-Id"} {
		if r.Header[key] != nil {
			return false
		}
	}
	return true
}

func acceptsHTML(r *http.Request) bool {
	return strings.Contains(strings.ToLower(r.Header.Get("Accept")), "text/html")
}
