package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Like torpor, each peer logs no requests and reuses its connections to the
// backend. Each peer has its own copy of the backend.
const (
	caddyBinary   = "caddy"
	nginxBinary   = "/usr/sbin/nginx"
	haproxyBinary = "/usr/sbin/haproxy"
)

func startReverseProxy(ctx context.Context, l *lab, backendBinary string) (*contender, error) {
	binary, err := l.build(ctx, "bench/internal/reverseproxy")
	if err != nil {
		return nil, err
	}
	backend, err := l.keepApp(ctx, backendBinary)
	if err != nil {
		return nil, err
	}
	s, err := newServer(binary, backend.addr)
	if err != nil {
		return nil, err
	}
	if err := l.keep(ctx, s); err != nil {
		return nil, err
	}
	return s.contender("ReverseProxy"), nil
}

// caddyConfig takes Caddy's address, the backend's, and what TLS adds to the apps and to the server.
const caddyConfig = `{
	"admin": {"disabled": true},
	"logging": {"logs": {"default": {"level": "ERROR"}}},
	"apps": {
		%[3]s
		"http": {"servers": {"bench": {
			"listen": [%[1]q], "protocols": ["h1", "h2"], "automatic_https": {"disable": true}, %[4]s
			"routes": [{"handle": [{
				"handler": "reverse_proxy", "upstreams": [{"dial": %[2]q}],
				"transport": {"protocol": "http", "keep_alive": {"max_idle_conns_per_host": 128}}
			}]}]
		}}}
	}
}`

// keyPair is the files of a certificate and its key.
type keyPair struct{ cert, key string }

// startCaddy starts Caddy, with TLS unless keys is nil.
func startCaddy(ctx context.Context, l *lab, backendBinary string, keys *keyPair) (*contender, error) {
	backend, err := l.keepApp(ctx, backendBinary)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(l.dir, "caddy.json")
	s, err := newServer(caddyBinary, "run", "--config", config)
	if err != nil {
		return nil, err
	}
	var scheme, certificates, policies string
	if keys != nil {
		scheme, policies = overTLS, `"tls_connection_policies": [{}],`
		certificates = fmt.Sprintf(`"tls": {"certificates": {"load_files": [{"certificate": %q, "key": %q}]}},`, keys.cert, keys.key)
	}
	if err := os.WriteFile(config, fmt.Appendf(nil, caddyConfig, s.addr, backend.addr, certificates, policies), 0o600); err != nil {
		return nil, err
	}
	s.addr = scheme + s.addr
	s.cmd.Env = []string{"HOME=" + l.dir}
	s.cmd.Stderr = nil
	if err := l.keep(ctx, s); err != nil {
		return nil, err
	}
	return s.contender("Caddy"), nil
}

const (
	// nginxConfig takes a directory, an address, the server's directives and its upstream.
	nginxConfig = `daemon off; worker_processes auto; pid %[1]s/nginx.pid;
events { worker_connections 1024; }
http {
	access_log off; keepalive_requests 1000000000;
	client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
	server { listen %[2]s reuseport; %[3]s }
	%[4]s
}
`
	nginxFiles    = `root %s; open_file_cache max=100; types { text/html html; }`
	nginxUpstream = `upstream app { server %s; keepalive 128; keepalive_requests 1000000000; }`
	nginxProxy    = `location / {
		proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $host;
		proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Host $host; proxy_set_header X-Forwarded-Proto $scheme;
	}`
)

// startNginxProxy starts nginx as a proxy, with more directives if there are any.
func startNginxProxy(ctx context.Context, l *lab, backendBinary, directives string) (*contender, error) {
	backend, err := l.keepApp(ctx, backendBinary)
	if err != nil {
		return nil, err
	}
	return startNginx(ctx, l, directives+nginxProxy, fmt.Sprintf(nginxUpstream, backend.addr))
}

func startNginx(ctx context.Context, l *lab, directives, upstream string) (*contender, error) {
	dir := filepath.Join(l.dir, "nginx")
	config := filepath.Join(dir, "nginx.conf")
	s, err := newServer(nginxBinary, "-e", "stderr", "-c", config)
	if err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, nginxConfig, dir, s.addr, directives, upstream)
	if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(config, text, 0o644)); err != nil {
		return nil, err
	}
	l.onClose(func() error {
		if s.cmd.Process == nil {
			return nil
		}
		return errors.Join(s.cmd.Process.Signal(syscall.SIGTERM), s.cmd.Wait()) // SIGKILL would leave nginx's workers running.
	})
	if _, err := s.start(ctx); err != nil {
		return nil, err
	}
	c := s.contender("nginx")
	c.hasWorkers = true
	return c, nil
}

const (
	haproxyConfig = `global
	maxconn 400
listen bench
	%s
	timeout connect 1m
	timeout client 1m
	timeout server 1m
	bind %s
	server app %s
`
	haproxyHTTP = "mode http\n\toption forwardfor\n\thttp-reuse always"
)

func startHaproxy(ctx context.Context, l *lab, backendBinary, mode string) (*contender, error) {
	backend, err := l.keepApp(ctx, backendBinary)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(l.dir, "haproxy.cfg")
	s, err := newServer(haproxyBinary, "-db", "-f", config)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(config, fmt.Appendf(nil, haproxyConfig, mode, s.addr, backend.addr), 0o644); err != nil {
		return nil, err
	}
	if err := l.keep(ctx, s); err != nil {
		return nil, err
	}
	return s.contender("haproxy"), nil
}
