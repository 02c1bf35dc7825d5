package appapi

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/server/quiesce"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

// self passes a request to the caller's own server. It neither wakes the server nor resets its idle window.
func (h *Handler) self(c call) {
	inner := c.WithContext(c.Context())
	inner.RequestURI = "/" + strings.TrimPrefix(strings.TrimPrefix(c.URL.RequestURI(), "/self"), "/")
	inner.Host, inner.RemoteAddr = h.Site.Authority(c.caller), "127.0.0.1:0"
	var err error
	if inner.URL, err = url.ParseRequestURI(inner.RequestURI); err != nil || !c.caller.Release.Manifest.Serves() {
		problem.Of(fault.Invalid.Errorf("the path is malformed, or the app has no server")).Write(c.w)
		return
	}
	x, err := proxy.NewExchange(c.w, inner)
	if err != nil {
		problem.Of(fault.Invalid.Errorf("%w", err)).Write(c.w)
		return
	}
	defer x.Close()
	x.Origin.Scheme = h.Site.Scheme()
	err = proxy.ErrUnreachable
	if pass := h.Supervisor.Enter(c.caller.Name, false); pass != nil {
		defer pass.Leave()
		quiesce.StepAside(c.Context())
		err = x.Send(c.Context(), pass)
	}
	if errors.Is(err, proxy.ErrCutShort) {
		panic(http.ErrAbortHandler)
	}
	if err == nil {
		return
	}
	x.Responding()
	if errors.Is(err, proxy.ErrUnreachable) {
		c.w.Header().Set("Retry-After", "1")
		problem.New(http.StatusServiceUnavailable, "the server is not awake, and /self/ never wakes it").Write(c.w)
		return
	}
	problem.New(http.StatusBadGateway, err.Error()).Write(c.w)
}
