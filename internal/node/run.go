package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/api"
	"github.com/torpor-host/torpor/internal/appapi"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/edge"
)

// A shutdown gives waiting requests a while to be served, and everything
// together under a minute. Responses that are on their way get a little more.
const (
	shutdownWaiters  = 10 * time.Second
	shutdownPatience = 55 * time.Second
	shutdownLinger   = 2 * time.Second
)

var errShutdown = errors.New("the node is shutting down")

// Run serves until ctx ends, and then drains and stops every launch. If hurry
// ends too, it kills them instead. watch runs beside the node, from when it
// takes commands until its last launch is gone.
func (n *Node) Run(ctx, hurry context.Context, watch func(context.Context)) error {
	// These outlive ctx: a removal under way still needs the catalog.
	lasting, finish := context.WithCancel(context.Background())
	defer finish()
	calls, endCalls := context.WithCancelCause(context.Background())
	defer endCalls(nil)

	visitors := edge.New(edge.Config{
		Routes: n.routes, Gates: n.supervisor,
		MaxHeader: int(n.cfg.MaxHeader), HeaderTimeout: n.cfg.HeaderTimeout, Log: n.cfg.Log,
	})
	admins := &http.Server{
		Handler: api.NewHandler(n.control), ReadHeaderTimeout: n.cfg.HeaderTimeout,
		BaseContext: func(net.Listener) context.Context { return calls },
		ErrorLog:    slog.NewLogLogger(n.cfg.Log.Handler(), slog.LevelWarn),
	}
	apps := &http.Server{ReadHeaderTimeout: n.cfg.HeaderTimeout, IdleTimeout: time.Minute, ErrorLog: admins.ErrorLog, Handler: &appapi.Handler{
		Catalog: n.catalog, Control: n.control, Keys: n.state.Keys, Site: n.site, Supervisor: n.supervisor, Timers: n.timers,
	}}

	parts, failed := errgroup.WithContext(ctx)
	parts.Go(func() error { return n.catalog.Follow(lasting, n.changed) })
	parts.Go(func() error { return visitors.Serve(n.visitors) })
	parts.Go(func() error {
		if err := n.control.Tidy(calls); err != nil {
			n.cfg.Log.Warn("some files of removed apps or failed deploys remain", "error", err)
		}
		parts.Go(func() error { watch(lasting); return nil })
		return serve(admins, n.admins)
	})
	parts.Go(func() error { return serve(apps, n.apps) })
	var ticking sync.WaitGroup
	ticking.Go(func() { n.timers.Run(failed, n.supervisor) })

	<-failed.Done()
	endCalls(errShutdown)
	n.shutDown(hurry, visitors, admins)
	ticking.Wait()
	_ = apps.Close()           // It served apps until they were gone.
	_ = n.journal.Flush(hurry) // So that watch sees the last events. The journal reports its own trouble.
	finish()
	return errors.Join(parts.Wait(), n.close())
}

func serve(s *http.Server, l net.Listener) error {
	if err := s.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (n *Node) changed(change catalog.Change) {
	n.routes.Apply(change)
	n.timers.Changed(change)
	n.supervisor.Changed(change)
}

func (n *Node) shutDown(hurry context.Context, visitors *edge.Server, admins *http.Server) {
	ctx, cancel := context.WithTimeout(hurry, shutdownPatience)
	defer cancel()
	linger, endLinger := context.WithCancel(context.Background())
	defer endLinger()

	var servers sync.WaitGroup
	servers.Go(func() { visitors.Shutdown(linger) })
	servers.Go(func() {
		if admins.Shutdown(linger) != nil {
			_ = admins.Close() // It can only report the listener, which is closed already.
		}
	})
	waiters, giveUp := context.WithTimeout(ctx, shutdownWaiters)
	defer giveUp()
	n.supervisor.AwaitWaiters(waiters)
	n.supervisor.Shutdown(ctx)

	defer time.AfterFunc(shutdownLinger, endLinger).Stop()
	servers.Wait()
}
