package edge

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/ingress/static"
)

const (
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

// serve passes a request that the rules admit to its instance. It returns the
// answer to give, or nil if the app has given its own.
func (s *Server) serve(ctx context.Context, r *request) *answer {
	rule := r.manifest.Sleep.Ignores(r.URL.Path, r.UserAgent())
	for {
		own, done, err := s.try(ctx, r, rule)
		if done {
			return own
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			panic(http.ErrAbortHandler)
		case errors.Is(err, proxy.ErrCutShort):
			if !errors.Is(err, proxy.ErrVisitorGone) {
				s.noteCause(r, err)
			}
			panic(http.ErrAbortHandler) // The visitor must not take a part for the whole.
		case !errors.Is(err, proxy.ErrUnreachable):
			own := answerTo(err)
			if own == &brokenOff || errors.Is(err, proxy.ErrOverloaded) {
				s.noteCause(r, err)
			}
			return own
		case r.hold() > r.manifest.Wake.MaxWait.Std():
			return answerTo(errWakeTimeout)
		}
		// The launch died under the request, or the instance is between nodes.
		time.Sleep(redeliveryPause)
	}
}

// try makes one attempt at a request. If it is done, own is as serve's.
func (s *Server) try(ctx context.Context, r *request, rule *manifest.Ignore) (own *answer, done bool, err error) {
	if s.cfg.Peers != nil {
		var way proxy.Pass
		way, r.exchange.Route = s.cfg.Peers.Route(r.instance)
		if way != nil {
			if !r.held.IsZero() && r.hold() > r.manifest.Wake.PageAfter.Std() && isNavigation(r.Request) {
				return nil, false, errShowPage
			}
			return nil, false, s.send(ctx, r, way)
		}
	}
	// It may be the next release that has a file for it.
	if own, done := s.serveFile(r); done {
		return own, true, nil
	}
	pass := s.cfg.Gates.Enter(r.instance, rule == nil)
	switch {
	case pass != nil:
	case rule != nil:
		return s.ignored(r.instance, rule), true, nil
	default:
		if pass, err = s.wait(ctx, r); err != nil {
			return nil, false, err
		}
	}
	return nil, false, s.deliver(ctx, r, pass)
}

func (s *Server) deliver(ctx context.Context, r *request, pass *Pass) error {
	defer pass.Leave()
	if r.manifest.Sleep.Streams == manifest.IgnoreStreams {
		pass.IgnoreStream()
	}
	return s.send(ctx, r, pass)
}

func (s *Server) send(ctx context.Context, r *request, pass proxy.Pass) error {
	// Another edge may hold the request for long, and takes none of the body meanwhile.
	if r.visitor != nil && r.exchange.Uploads() && pass.Target().IsRemote() {
		r.visitor.watchBehindBody()
	}
	r.pass = edgePass{Pass: pass, streams: s.streams}
	defer r.pass.release()
	return r.exchange.Send(ctx, &r.pass)
}

// edgePass is a pass whose stream the edge can end, as well as the gate.
type edgePass struct {
	proxy.Pass
	streams context.Context
	stop    func() bool // nil unless the request has become a stream
}

func (p *edgePass) Stream(end func()) {
	p.stop = context.AfterFunc(p.streams, end)
	p.Pass.Stream(end)
}

func (p *edgePass) release() {
	if p.stop != nil {
		p.stop()
	}
}

// serveFile is serve for a request that is not for the app's server, and otherwise not done.
func (s *Server) serveFile(r *request) (own *answer, done bool) {
	shown, ok := s.cfg.Gates.Shown(r.instance)
	if !ok || len(shown.Release.Manifest.Statics) == 0 {
		return nil, false
	}
	switch s.cfg.Static.Serve(usualETag{r.w}, r.Request, shown) {
	case static.Served:
		return nil, true
	case static.NotFound:
		return &notFound, true
	case static.NotAllowed:
		r.w.Header().Set("Allow", "GET, HEAD")
		return &notAllowed, true
	case static.Failed:
		return answerTo(proxy.ErrOverloaded), true
	case static.ForApp:
	}
	return nil, false
}

// usualETag sends that header with the spelling that some clients insist on. Until
// then it has net/http's, under which [http.ServeContent] looks for it.
type usualETag struct{ http.ResponseWriter }

func (w usualETag) WriteHeader(status int) {
	if h := w.Header(); h["Etag"] != nil {
		h["ETag"] = h["Etag"]
		delete(h, "Etag")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (s *Server) ignored(instance name.Instance, rule *manifest.Ignore) *answer {
	if refusal := s.cfg.Gates.Unhealthy(instance); refusal != nil {
		return answerTo(refusal)
	}
	return &answer{status: rule.Status, reason: ignoredReason, text: "This app is asleep.", body: rule.Body}
}

// wait holds a request at the gate for as long as its kind may wait.
func (s *Server) wait(ctx context.Context, r *request) (*Pass, error) {
	wake := r.manifest.Wake
	if wake.PageAfter < wake.MaxWait && isNavigation(r.Request) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, wake.PageAfter.Std()-r.hold(), errShowPage)
		defer cancel()
	}
	if r.visitor != nil && r.ContentLength != 0 {
		r.visitor.watchBehindBody()
	}
	// The query could hold a secret.
	what := gate.Visitor{Request: clip(r.Method + " " + r.URL.EscapedPath()), Agent: strings.ToValidUTF8(clip(r.UserAgent()), "")}
	pass, err := s.cfg.Gates.Wait(ctx, r.instance, what, max(wake.MaxWait.Std()-r.hold(), 1))
	r.exchange.Waited = r.hold()
	return pass, err
}

func clip(text string) string {
	if len(text) > maxWhat {
		return text[:maxWhat] + "..."
	}
	return text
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
