package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// The servers' configurations take their address, the node's, a certificate and its key.
const (
	nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	server {
		listen %[1]s ssl;
		ssl_certificate %[3]s;
		ssl_certificate_key %[4]s;
		location / {
			proxy_pass http://%[2]s;
			proxy_http_version 1.1;
			proxy_set_header Host $http_host;
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
			proxy_set_header X-Forwarded-Host $http_host;
			proxy_set_header X-Forwarded-Proto $scheme;
			proxy_set_header Upgrade $http_upgrade;
			proxy_set_header Connection $http_connection;
		}
	}
}`
	caddyConfig = `{
	"admin": {"disabled": true},
	"apps": {
		"tls": {"certificates": {"load_files": [{"certificate": %[3]q, "key": %[4]q}]}},
		"http": {"servers": {"front": {
			"listen": [%[1]q], "protocols": ["h1", "h2"], "automatic_https": {"disable": true}, "tls_connection_policies": [{}],
			"routes": [{"handle": [{"handler": "reverse_proxy", "upstreams": [{"dial": %[2]q}]}]}]
		}}}
	}
}`
)

func TestBehindARealProxy(t *testing.T) {
	t.Parallel()
	require.Part(t, runtime.GOOS == "linux", "many loopback addresses")
	for program, config := range map[string]string{"nginx": nginxConfig, "caddy": caddyConfig} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			path, err := exec.LookPath(program)
			if err != nil {
				path, err = exec.LookPath("/usr/sbin/" + program)
			}
			require.Part(t, err == nil, program)
			n := newNode(t)
			cert, key, roots := n.certify("*.apps.test")
			front := entrance{t: t, addr: n.spareAddress(), roots: roots}
			n.Flags = append(n.Flags, "--config", check.Write(t, n.Dir, "node.toml", fmt.Sprintf(
				"domain = 'apps.test'\npublic_scheme = 'https'\npublic_port = %s\ntrusted_proxy = ['10.0.0.0/8', '127.0.0.1']", front.port())))
			n.start()

			file := check.Write(t, n.Dir, "front.json", fmt.Sprintf(config, front.addr, n.Addr, cert, key))
			cmd := exec.Command(path, "run", "--config", file)
			if program == "nginx" {
				cmd = exec.Command(path, "-p", n.Dir, "-e", "stderr", "-c", file)
			}
			cmd.Env = []string{"HOME=" + n.Dir}
			n.runBeside(cmd, front.addr)
			checkBehindProxy(t, n, front)
		})
	}
}

func checkBehindProxy(t *testing.T, n *node, front entrance) {
	const allowed, denied = "127.0.0.7", "127.0.0.8"
	a := n.sleeper("blog", `access.allow = ["`+allowed+`"]`)
	authority := "blog.apps.test:" + front.port()
	check.Equal(t, "URL", *a.status().URL, "https://"+authority)
	check.Equal(t, "probe", a.await("probe", 1).detail, "https://"+authority+"/")

	visit := func(from, scheme, to, claimed string) reply {
		client := front.client(true)
		client.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext(ctx, network, to)
		}
		return fetch(t, client, scheme+"://"+authority+"/headers", "X-Forwarded-For", claimed, "X-Real-Ip", claimed,
			"X-Forwarded-Host", "forged.test", "X-Forwarded-Proto", "https")
	}
	seen := func(r reply) string {
		h := check.Decode[http.Header](t, served(t, r).body)
		return fmt.Sprint(h["X-Forwarded-For"], h["X-Forwarded-Proto"], h["X-Forwarded-Host"], h["X-Real-Ip"])
	}
	answered(t, visit(denied, "https", front.addr, allowed), http.StatusForbidden, "address")
	answered(t, visit(denied, "http", n.Addr, allowed), http.StatusForbidden, "address")
	a.assertHistory("wake sleep")
	check.Equal(t, "through the proxy", seen(visit(allowed, "https", front.addr, denied)), "["+allowed+"] [https] ["+authority+"] []")
	check.Equal(t, "past the proxy", seen(visit(allowed, "http", n.Addr, denied)), "["+allowed+"] [http] ["+authority+"] []")
}
