package launcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/probe"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// listenersPoll is how often a launch's listening sockets are checked.
	listenersPoll = time.Second
	// slowListenersPoll is the interval that listenersPoll grows to, over a launch's first few minutes.
	slowListenersPoll = 5 * time.Second
	// A server that listens on the wrong port gets a warning after warnAfter checks in a row. A first run fails
	// once the server has answered on that port, and done no other work, for failAfter checks in a row.
	warnAfter, failAfter = 2, 6
)

func (p *launch) listeners() []netip.AddrPort {
	lister, ok := p.running.(runner.Lister)
	if !ok {
		return nil
	}
	addresses, _ := lister.Listeners() // If this machine cannot list sockets, the node said so when it started.
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}

// watchWrongPort watches a starting server, until ctx ends, for listening on a
// port other than the one it was given.
//
// An app may open a port for its metrics long before its main port, so another port alone only causes a
// warning. watchWrongPort returns an error only for a first run that has clearly finished starting.
func (p *launch) watchWrongPort(ctx context.Context, probe probe.Probe) error {
	mayFail := probe.FirstRun && p.manifest().Ready.Timeout <= manifest.Default().Ready.Timeout
	wrongPortChecks := 0
	quietChecks := 0
	work := workReading{}
	for wait.For(ctx, listenersPoll) == nil {
		others := p.listeners()
		conn, err := p.running.Dial(ctx)
		if err == nil {
			_ = conn.Close() // Nothing was sent.
		}
		if len(others) == 0 || !errors.Is(err, runner.ErrNotListening) {
			wrongPortChecks, quietChecks = 0, 0
			continue
		}
		advice := fmt.Sprintf("it listens on %s, but %v: %s", human.And(others), err, portRemedy(p.manifest(), others))
		wrongPortChecks++
		if wrongPortChecks == warnAfter {
			p.FlushOutput()
			p.output.fromNode(advice)
			p.Warn(advice)
		}
		quietChecks++
		if !mayFail || p.workSince(work) != "" || p.isBusy() || !p.answersOnAny(ctx, probe, others) {
			quietChecks = 0
		} else if quietChecks == failAfter {
			return fmt.Errorf("%s (if it only opens that later, raise ready.timeout)", advice)
		}
		work = p.readWork()
	}
	return nil
}

// answersOnAny reports whether the readiness check passes on one of the server's other addresses.
func (p *launch) answersOnAny(ctx context.Context, probe probe.Probe, others []netip.AddrPort) bool {
	m := p.manifest()
	return slices.ContainsFunc(others, func(address netip.AddrPort) bool {
		// The node cannot reach a container's loopback, so it goes by the port number.
		if m.IsContainer() && address.Addr().IsLoopback() {
			return int(address.Port()) == m.Port
		}
		return probe.AnswersOn(ctx, func(ctx context.Context) (net.Conn, error) {
			if m.IsContainer() || address.Addr().IsUnspecified() {
				return p.running.DialPort(ctx, int(address.Port()))
			}
			return new(net.Dialer).DialContext(ctx, "tcp", address.String())
		})
	})
}

func portRemedy(m *manifest.Manifest, others []netip.AddrPort) string {
	port := others[0].Port()
	switch {
	case m.IsContainer() && slices.ContainsFunc(others, func(a netip.AddrPort) bool { return int(a.Port()) == m.Port }):
		return "have it listen on 0.0.0.0"
	case m.IsContainer():
		return fmt.Sprintf("set port = %d in %s", port, manifest.File)
	case !others[0].Addr().IsUnspecified() && others[0].Addr() != netip.IPv6Loopback() && others[0].Addr() != netip.AddrFrom4([4]byte{127, 0, 0, 1}):
		return "have it listen on $HOST and $PORT"
	case m.Listen != manifest.ListenPort:
		return fmt.Sprintf("have it use the listener that listen = %q gives it, or remove that line and set port = %d", m.Listen, port)
	default:
		return fmt.Sprintf("have it listen on $HOST and $PORT, or set port = %d in %s", port, manifest.File)
	}
}

// mustBePrivate reports whether the launch may listen only on loopback: its manifest restricts
// visitors, and no port guard keeps them from connecting to the launch directly.
func (p *launch) mustBePrivate() bool {
	m := p.manifest()
	restricted := !m.Public || len(m.Access.BasicAuth)+len(m.Access.Allow)+len(m.Access.Deny) > 0 || m.Access.Rate != manifest.Rate{}
	return restricted && !m.IsContainer() && m.Network != manifest.NetworkHost && !runner.IsProtected(p.running)
}

// checkPrivate returns an error if a launch that must be private listens on a public address.
func (p *launch) checkPrivate() error {
	if !p.mustBePrivate() {
		return nil
	}
	public := slices.DeleteFunc(p.listeners(), func(a netip.AddrPort) bool { return a.Addr().IsLoopback() })
	if len(public) == 0 {
		return nil
	}
	rule := "its [access] rules"
	if !p.manifest().Public {
		rule = "public = false"
	}
	return fmt.Errorf("it was stopped, as it listens on %s, where other machines get past %s and this node cannot keep them out: "+
		`have it listen on $HOST, run the node as root, or set network = "host" if a firewall closes that port`, human.And(public), rule)
}

// watchPrivate repeats checkPrivate until ctx ends or the check fails. It passes a failure to exposed.
func (p *launch) watchPrivate(ctx context.Context, exposed func(error)) {
	for pause := listenersPoll; p.mustBePrivate() && wait.For(ctx, pause) == nil; pause = min(pause+listenersPoll/10, slowListenersPoll) {
		if err := p.checkPrivate(); err != nil {
			exposed(err)
			return
		}
	}
}
