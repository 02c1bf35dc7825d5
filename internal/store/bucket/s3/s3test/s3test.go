// Package s3test runs a real S3 server on loopback, behind a proxy that can be made to fail.
package s3test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket/s3"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

const (
	bucketName   = "torpor"
	startTimeout = 30 * time.Second
)

// Program builds versitygw if need be, and returns its path. It works anywhere in torpor's source tree.
func Program() (string, error) { return program() }

var program = sync.OnceValues(func() (string, error) {
	mod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the source tree: %w", err)
	}
	path, err := exec.Command("go", "-C", filepath.Join(filepath.Dir(string(mod)), "tools"), "tool", "-n", "versitygw").Output()
	if err != nil {
		return "", fmt.Errorf("build versitygw: %w", err)
	}
	return strings.TrimSpace(string(path)), nil
})

// Server is a server with one bucket.
type Server struct {
	*Proxy
	// Dir holds the bucket's objects as files.
	Dir string

	secret string
	socket string
	cmd    *exec.Cmd
	exited chan struct{}
	output bytes.Buffer // to be read once it has exited
}

// New starts a server that ends with the test. It marks the test as slow, since the server may have to be built first.
func New(t testing.TB) *Server {
	t.Helper()
	require.Slow(t)
	_, err := Program()
	require.Part(t, err == nil, "versitygw, which `go -C tools tool versitygw` builds")
	s, err := Start(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Start returns once a server that keeps its files in dir listens. The caller must close it.
func Start(ctx context.Context, dir string) (*Server, error) { return StartOn(ctx, "127.0.0.1", dir) }

// StartOn is [Start] for an address other than loopback.
func StartOn(ctx context.Context, host, dir string) (*Server, error) {
	path, err := Program()
	if err != nil {
		return nil, err
	}
	s := &Server{Dir: filepath.Join(dir, bucketName), secret: rand.Text(), exited: make(chan struct{})}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	// The server listens on a socket, because a free port could be taken before the server binds it,
	// even by the proxy. The socket is not in dir, whose path may be too long.
	s.socket = filepath.Join(os.TempDir(), "s3-"+rand.Text()+".sock")
	s.cmd = exec.Command(path, "--port", s.socket, "--quiet", "--keep-alive", "posix", dir)
	s.cmd.Env = []string{"ROOT_ACCESS_KEY=torpor", "ROOT_SECRET_KEY=" + s.secret}
	s.cmd.Stdout = &s.output
	s.cmd.Stderr = &s.output
	if s.Proxy, err = newProxy(host, s.socket); err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		s.Proxy.Close()
		return nil, err
	}
	go func() { _ = s.cmd.Wait(); close(s.exited) }()
	if err := s.await(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("start versitygw: %w; it said: %s", err, &s.output)
	}
	return s, nil
}

func (s *Server) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if conn, err := net.Dial("unix", s.socket); err == nil {
			return conn.Close()
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// URL returns the value for --bucket, which leads through the proxy.
func (s *Server) URL() string { return s.URLVia(s.Proxy) }

// URLVia returns the value for --bucket for a node that has a proxy of its own, in front of [Proxy.Address].
func (*Server) URLVia(p *Proxy) string {
	return "s3://" + bucketName + "?endpoint=http://" + p.Address()
}

// Env returns the variables that hold the credentials, as NAME=VALUE.
func (s *Server) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=torpor", "AWS_SECRET_ACCESS_KEY=" + s.secret, "AWS_SESSION_TOKEN=", "AWS_REGION=us-east-1", "AWS_CA_BUNDLE="}
}

// Getenv looks a variable up in [Server.Env].
func (s *Server) Getenv(key string) string {
	for _, variable := range s.Env() {
		if value, ok := strings.CutPrefix(variable, key+"="); ok {
			return value
		}
	}
	return ""
}

// Open returns a client of the bucket.
func (s *Server) Open() (*s3.Bucket, error) { return s3.Open(s.URL(), s.Getenv) }

// Close returns once the server is gone. Its files stay.
func (s *Server) Close() {
	s.Proxy.Close()
	_ = s.cmd.Process.Kill() // It may have exited.
	<-s.exited
	_ = os.Remove(s.socket) // It may never have been made.
}
