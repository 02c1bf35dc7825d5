package node

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/api"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/appapi"
	"github.com/torpor-host/torpor/internal/server/console"
	"github.com/torpor-host/torpor/internal/server/control/pushes"
	"github.com/torpor-host/torpor/internal/server/quiesce"
	"github.com/torpor-host/torpor/internal/server/upgrade"
)

const (
	// DefaultAPI is where the API listens unless told otherwise, if that address is free.
	DefaultAPI = "127.0.0.1:8081"
	// NoAPI is the value of [Config.API] that turns the API's TCP listener off.
	NoAPI = "off"

	maxAPIConnections = 1024
	callIdle          = time.Minute
)

// apiParts is the part of a node that serves calls: from its owner, from holders of tokens, and from its apps.
type apiParts struct {
	barrier quiesce.Barrier
	api     *api.API
	console *console.Console
	network *rpc.Network

	admins        net.Listener
	bearers       net.Listener // for calls with tokens, on TCP; nil if there is none
	relayed       net.Listener // for calls with tokens that the old process of an upgrade forwards
	apps          net.Listener
	containerApps net.Listener // the control socket for containers
	edge          net.Listener // for visitors' requests that the old process of an upgrade forwards
	waits         net.Listener // for the durable responses that the old process of an upgrade has in flight

	adminSecret     string // empty if callers on the admin socket need none
	removeAppSocket *cleanup
	warning         string // about the TCP listener; may be empty
}

// PushDeployer deploys the files of a git push. The command line provides it, because it has the code that packs
// a directory and describes a deploy.
type PushDeployer func(ctx context.Context, api *client.Client, c pushes.Checkout, say io.Writer) error

// DeployPush implements [api.Node].
func (n *Node) DeployPush(ctx context.Context, api http.Handler, c pushes.Checkout, say io.Writer) error {
	if n.cfg.DeployPush == nil {
		return fault.Conflict.Errorf("this node takes no pushes: start one with `torpor serve`")
	}
	return n.cfg.DeployPush(ctx, client.Within(api), c, say)
}

// APIAddr returns the address that the API listens on, or nil.
func (n *Node) APIAddr() net.Addr {
	if n.apis.bearers == nil {
		return nil
	}
	return n.apis.bearers.Addr()
}

func (n *Node) listenForCalls(ctx context.Context) (err error) {
	b := &n.apis
	b.removeAppSocket = new(cleanup)
	if n.appSocket, b.removeAppSocket.do, err = n.state.ControlSocket(); n.keep(b.removeAppSocket, err) != nil {
		return err
	}
	if n.containerSocket, err = n.state.ContainerSocket(); err != nil {
		return err
	}
	if err := n.makeAdminSecret(); err != nil {
		return err
	}
	const owner, anyone = 0o600, 0o666 // Every app's user may connect to a control socket, but needs a token.
	for _, s := range []struct {
		listener *net.Listener
		path     string
		mode     fs.FileMode
	}{
		{&b.admins, n.state.Socket(), owner}, {&b.relayed, n.state.BearerRelay(), owner}, {&b.edge, n.state.EdgeRelay(), owner},
		{&b.waits, n.state.WaitRelay(), owner}, {&b.apps, n.appSocket, anyone}, {&b.containerApps, n.containerSocket, anyone},
	} {
		if *s.listener, err = n.listenUnix(s.path, s.mode); err != nil {
			return err
		}
	}
	return n.listenForBearers(ctx)
}

// listenForBearers opens the API's TCP listener. If the default address is taken,
// as by a second node on the machine, the node runs without it.
func (n *Node) listenForBearers(ctx context.Context) error {
	if n.cfg.API == NoAPI || n.cfg.InPlace != nil {
		return nil
	}
	l, err := n.listenTCP(ctx, "api", n.cfg.API)
	switch {
	case err != nil && n.cfg.API == DefaultAPI:
		n.apis.warning = fmt.Sprintf("the API is not on TCP: %v", err)
		return nil
	case err != nil:
		return err
	case !l.Addr().(*net.TCPAddr).IP.IsLoopback():
		n.apis.warning = fmt.Sprintf("the API on %s has no TLS, so whoever can read that network can read tokens and secrets; --api-host has TLS", l.Addr())
	}
	n.apis.bearers = netutil.LimitListener(l, maxAPIConnections)
	return nil
}

// remoteAPI returns the API for callers with tokens, together with the console.
func (n *Node) remoteAPI() http.Handler {
	return n.apis.barrier.Handler(n.apis.console.Before(n.apis.api.Remote()), upgrade.Forward(n.state.BearerRelay()))
}

func (n *Node) appAPI() http.Handler {
	return n.apis.barrier.Handler(&appapi.Handler{
		Catalog: n.ownedCatalog(), Control: n.control, Keys: n.state.Keys, Site: n.site, Supervisor: n.supervisor, Timers: n.timers,
	}, upgrade.Forward(n.appSocket))
}

// newServer returns a server whose calls end with ctx.
func (n *Node) newServer(ctx context.Context, h http.Handler) *http.Server {
	return &http.Server{
		Handler: h, ReadHeaderTimeout: n.cfg.HeaderTimeout, IdleTimeout: callIdle, DisableGeneralOptionsHandler: true,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(n.cfg.Log.Handler(), slog.LevelWarn),
	}
}
