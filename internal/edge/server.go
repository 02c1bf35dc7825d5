// Package edge is what visitors connect to. It finds a request's instance,
// holds the request at the gate while the instance wakes, and proxies it.
package edge

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/proxy"
)

const (
	// keepAlive is how long a visitor's connection may be quiet between requests.
	keepAlive = 2 * time.Minute
	// headerSlack is what net/http allows beyond the limit that it is given.
	headerSlack = 4096
)

// Pass is a request's admission to a launch.
type Pass = gate.Pass[*proxy.Upstream]

// Routes says whose a host is.
type Routes interface {
	Lookup(name.Host) (name.Instance, *manifest.Manifest, bool)
}

// Gates admits requests to instances.
type Gates interface {
	// Enter admits a request that need not wait, and returns nil otherwise.
	Enter(instance name.Instance, visit bool) *Pass
	// Wait wakes an instance and admits a visit, as [gate.Gate.Wait] does.
	Wait(ctx context.Context, instance name.Instance, what string) (*Pass, error)
	// Unhealthy returns why an instance that is not awake could not be, or nil.
	Unhealthy(instance name.Instance) *gate.Refusal
}

// Config configures a [Server].
type Config struct {
	Routes        Routes
	Gates         Gates
	MaxHeader     int // in bytes
	HeaderTimeout time.Duration
	Log           *slog.Logger
}

// Server serves HTTP/1.1 and HTTP/2 in the clear.
type Server struct {
	cfg  Config
	http http.Server
}

// New returns a server that is not yet serving.
func New(cfg Config) *Server {
	s := &Server{cfg: cfg}
	s.http = http.Server{
		Handler:                      s,
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               max(cfg.MaxHeader-headerSlack, 1),
		ReadHeaderTimeout:            cfg.HeaderTimeout,
		IdleTimeout:                  keepAlive,
		ConnContext:                  withVisitor,
		// What it logs is nearly all visitors' mistakes, which anyone can make at will.
		ErrorLog:  slog.NewLogLogger(cfg.Log.Handler(), slog.LevelDebug),
		Protocols: new(http.Protocols),
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	return s
}

// Serve takes visitors from l until Shutdown.
func (s *Server) Serve(l *net.TCPListener) error {
	if err := s.http.Serve(visitorListener{l}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown stops taking requests and waits for those under way. Once ctx ends,
// it closes their connections.
func (s *Server) Shutdown(ctx context.Context) {
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // It can only report the listener, which is closed already.
	}
}
