package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/torpor-host/torpor/internal/ingress/certs/certstest"
)

// overTLS begins an address at which visitors speak TLS.
const overTLS = "tls://"

func tlsRequests(ctx context.Context, l *lab, opts options) (report, error) {
	version, err := exec.CommandContext(ctx, caddyBinary, "version").Output()
	if err != nil {
		return report{baseline: "Caddy", method: fmt.Sprintf("Not measured, for lack of Caddy: %v.", err)}, nil
	}
	binary, err := l.build(ctx, "bench/internal/rawserver")
	if err != nil {
		return report{}, err
	}
	cert, key := filepath.Join(l.dir, "cert.pem"), filepath.Join(l.dir, "key.pem")
	if _, err := certstest.Write(cert, key, appHost); err != nil {
		return report{}, err
	}
	torpor, err := startTLSNode(ctx, l, binary, cert, key)
	if err != nil {
		return report{}, err
	}
	caddy, err := startCaddy(ctx, l, binary, &keyPair{cert, key})
	if err != nil {
		return report{}, err
	}
	if err := race(ctx, opts, torpor, caddy); err != nil {
		return report{}, err
	}
	return report{
		baseline: "Caddy " + strings.Fields(string(version) + " ?")[0],
		measures: []measure{
			compareMedians("requests a second", count, torpor.rates, caddy.rates).ratioAtLeast(1.8),
			compareMedians("proxy's CPU a request", microseconds, torpor.costs, caddy.costs),
		},
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %s; %d connections, HTTP/1.1 over TLS 1.3; 1 request in %d a POST.",
			opts.rounds, opts.duration, connections, postEvery),
	}, nil
}

func startTLSNode(ctx context.Context, l *lab, server, cert, key string) (*contender, error) {
	n, err := l.startEmptyNode(ctx)
	if err != nil {
		return nil, err
	}
	secure, err := newServer("") // Only its address is wanted.
	if err := errors.Join(err, n.Stop()); err != nil {
		return nil, err
	}
	n.Flags = []string{"--https", secure.addr, "--tls-cert", cert, "--tls-key", key}
	if err := n.Start(); err != nil {
		return nil, err
	}
	return &contender{name: "torpor", addr: overTLS + secure.addr, pid: n.PID(), requests: usualMix}, n.deploy(app, server, briefSettle)
}

// connect opens a connection to an address, which may begin with [overTLS].
func connect(ctx context.Context, addr string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: waitTimeout}
	addr, secure := strings.CutPrefix(addr, overTLS)
	if !secure {
		return dialer.DialContext(ctx, "tcp", addr)
	}
	config := &tls.Config{ServerName: appHost, InsecureSkipVerify: true} // The servers are the lab's own.
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", addr)
}
