package upgrade

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/edge"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/problem"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

// Supervisor is the part of the supervisor that a [Relay] wraps.
type Supervisor interface {
	edge.Gates
	HandedOver() bool
}

// Relay gives the edge its gates. Until the supervisor has handed over, they are the
// supervisor's. After that they lead to the edge of the new process, through a unix socket,
// so that requests on connections which are still open are served.
type Relay struct {
	Supervisor
	Catalog *catalog.Catalog
	Socket  string

	mu    sync.Mutex // guards gates
	gates map[name.Instance]*gate.Gate[*proxy.Upstream]
}

// Enter implements [edge.Gates].
func (r *Relay) Enter(n name.Instance, visit bool) *edge.Pass {
	if pass := r.Supervisor.Enter(n, visit); pass != nil || !r.HandedOver() {
		return pass
	}
	return r.gate(n).Enter(visit)
}

// Wait implements [edge.Gates].
func (r *Relay) Wait(ctx context.Context, n name.Instance, what gate.Visitor, timeout time.Duration) (*edge.Pass, error) {
	pass, err := r.Supervisor.Wait(ctx, n, what, timeout)
	if gate.IsHandedOver(err) {
		return r.gate(n).Enter(true), nil
	}
	return pass, err
}

// Shown implements [edge.Gates]. After the handover it shows nothing, because
// only the successor knows which files are current.
func (r *Relay) Shown(n name.Instance) (catalog.Resolved, bool) {
	if r.HandedOver() {
		return catalog.Resolved{}, false
	}
	return r.Supervisor.Shown(n)
}

// gate returns an instance's gate to the successor, which is always open.
// Streams through it end after the instance's drain time.
func (r *Relay) gate(n name.Instance) *gate.Gate[*proxy.Upstream] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g := r.gates[n]; g != nil {
		return g
	}
	cfg, drain := proxy.Config{Dial: r.dial, Remote: true, Unreachable: func() {}}, time.Duration(0)
	if resolved, ok := r.Catalog.Resolve(n); ok {
		m := resolved.Release.Manifest
		cfg.Protocol, drain = m.Protocol, m.Deploy.Drain.Std()
	}
	g, upstream := gate.New[*proxy.Upstream](nil, func() {}), proxy.NewUpstream(cfg)
	g.Open(upstream)
	time.AfterFunc(drain, func() { g.EndStreams(upstream) })
	if r.gates == nil {
		r.gates = make(map[name.Instance]*gate.Gate[*proxy.Upstream])
	}
	r.gates[n] = g
	return g
}

func (r *Relay) dial(ctx context.Context) (net.Conn, error) { return socket.DialUnix(ctx, r.Socket) }

// Busy reports whether any request is being relayed to the successor.
func (r *Relay) Busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.gates {
		if g.Observe().Open() > 0 {
			return true
		}
	}
	return false
}

func unixTransport(path string) *http.Transport {
	return &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return socket.DialUnix(ctx, path) },
		DisableKeepAlives: true, DisableCompression: true,
	}
}

// Forward returns a handler that forwards API calls to the process that listens on a unix socket.
func Forward(path string) http.Handler {
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "node"
			r.Out.URL.RawQuery = r.In.URL.RawQuery
		},
		Transport:     unixTransport(path),
		FlushInterval: -1,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			problem.Of(fault.Unavailable.Errorf("the node is being upgraded, and its new process did not answer")).Write(w)
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 refuses, because it is full duplex already.
		forward.ServeHTTP(w, r)
	})
}
