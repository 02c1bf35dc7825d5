// Package etcdtest runs a real etcd on loopback, for tests, benchmarks and demonstrations.
package etcdtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/torpor-host/torpor/internal/ingress/certs/certstest"
)

// waitTimeout bounds every wait. It is far longer than even a loaded machine needs.
const waitTimeout = 90 * time.Second

// Server is an etcd with one member. Its data outlives its process, so it can be restarted.
type Server struct {
	Dir  string // for etcd's data and output
	Addr string // for clients; once set by Start, it is kept for restarts
	// TLS makes the server require a client certificate. [Server.Certificate] serves for both sides.
	TLS bool

	peer     string
	password string // the password of etcd's root user, once there is one
	cmd      *exec.Cmd
	exited   chan struct{}
}

// Installed reports whether there is an etcd to run.
func Installed() bool {
	_, err := exec.LookPath("etcd")
	return err == nil
}

// FreeAddress returns an address that nothing listens on. On Linux it picks a random
// loopback host, so that no other program takes the address meanwhile.
func FreeAddress() (string, error) {
	host := "127.0.0.1"
	if runtime.GOOS == "linux" {
		host = fmt.Sprintf("127.%d.%d.%d", 251+rand.N(4), rand.N(256), 1+rand.N(254))
	}
	l, err := net.Listen("tcp", host+":0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// URL returns the value for --catalog.
func (s *Server) URL() string { return "etcd://" + s.Addr }

// Certificate returns the files of a certificate that is its own authority.
func (s *Server) Certificate() (cert, key string) {
	return filepath.Join(s.Dir, "cert.pem"), filepath.Join(s.Dir, "key.pem")
}

// Data returns etcd's data directory, which may be removed or replaced while etcd is stopped.
func (s *Server) Data() string { return filepath.Join(s.Dir, "data") }

// Start starts or restarts etcd, and returns once it answers.
func (s *Server) Start() error {
	if s.peer == "" {
		if err := s.setUp(); err != nil {
			return err
		}
	}
	output := filepath.Join(s.Dir, "etcd.log")
	log, err := os.Create(output)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd, exited := exec.Command("etcd", s.flags()...), make(chan struct{})
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.Env = []string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w; on Debian, install etcd-server", err)
	}
	running, ended := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait() // Its output says how it ended.
		ended()
		close(exited)
	}()
	s.cmd, s.exited = cmd, exited
	if err := s.do(running, func(ctx context.Context, c *clientv3.Client) error { _, err := c.Get(ctx, "ready"); return err }); err != nil {
		s.Stop()
		text, _ := os.ReadFile(output) // It is only for show.
		return fmt.Errorf("etcd did not start: %w\n%s", err, text)
	}
	return nil
}

func (s *Server) setUp() (err error) {
	if s.Addr == "" {
		s.Addr, err = FreeAddress()
	}
	host, _, _ := net.SplitHostPort(s.Addr)
	if err == nil && s.TLS {
		cert, key := s.Certificate()
		_, err = certstest.Write(cert, key, host)
	}
	if err == nil {
		s.peer, err = FreeAddress()
	}
	return err
}

func (s *Server) flags() []string {
	clients, peers := "http://"+s.Addr, "http://"+s.peer
	flags := []string{"--heartbeat-interval=10", "--election-timeout=100", "--auto-compaction-retention=1h", "--bcrypt-cost=4"}
	cert, key := s.Certificate()
	if s.TLS {
		clients = "https://" + s.Addr
		flags = append(flags, "--cert-file="+cert, "--key-file="+key, "--trusted-ca-file="+cert, "--client-cert-auth")
	}
	return append(flags, "--data-dir="+s.Data(), "--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
}

// Stop kills etcd, if it is running.
func (s *Server) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // It may have exited.
		<-s.exited
		s.cmd = nil
	}
}

// Revision returns etcd's revision, which every write raises.
func (s *Server) Revision() (revision int64, err error) {
	err = s.do(context.Background(), func(ctx context.Context, c *clientv3.Client) error {
		resp, err := c.Get(ctx, "revision")
		if err == nil {
			revision = resp.Header.Revision
		}
		return err
	})
	return revision, err
}

// LastWrite returns the revision of the latest write to a key that is not about a lease. A busy machine can cost any node its lease.
func (s *Server) LastWrite() (revision int64, err error) {
	err = s.do(context.Background(), func(ctx context.Context, c *clientv3.Client) error {
		resp, err := c.Get(ctx, "", clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err != nil {
			return err
		}
		for _, kv := range resp.Kvs {
			if !bytes.Contains(kv.Key, []byte("/lease/")) {
				revision = max(revision, kv.ModRevision)
			}
		}
		return nil
	})
	return revision, err
}

// Stall freezes etcd's process for a time.
func (s *Server) Stall(d time.Duration) error {
	err := s.cmd.Process.Signal(syscall.SIGSTOP)
	time.Sleep(d)
	return errors.Join(err, s.cmd.Process.Signal(syscall.SIGCONT))
}

// RevokeLeases ends every lease at once, as some versions of etcd do after their leader has stalled.
func (s *Server) RevokeLeases() error {
	return s.do(context.Background(), func(ctx context.Context, c *clientv3.Client) error {
		all, err := c.Leases(ctx)
		if err != nil {
			return err
		}
		for _, lease := range all.Leases {
			if _, err := c.Revoke(ctx, lease.ID); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
				return err
			}
		}
		return nil
	})
}

// Compact makes etcd forget all of its history, including the latest write.
func (s *Server) Compact() error {
	return s.do(context.Background(), func(ctx context.Context, c *clientv3.Client) error {
		resp, err := c.Put(ctx, "compacted", "")
		if err == nil {
			_, err = c.Compact(ctx, resp.Header.Revision, clientv3.WithCompactPhysical())
		}
		return err
	})
}

// Protect makes etcd require a password, and adds a user who may use only the keys under a prefix.
func (s *Server) Protect(user, password, prefix string) error {
	defer func() { s.password = password }()
	return s.do(context.Background(), func(ctx context.Context, c *clientv3.Client) error {
		var all []error
		note := func(_ any, err error) { all = append(all, err) }
		for _, who := range []string{"root", user} {
			note(c.UserAdd(ctx, who, password))
			note(c.RoleAdd(ctx, who))
			note(c.UserGrantRole(ctx, who, who))
		}
		note(c.RoleGrantPermission(ctx, user, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
		note(c.AuthEnable(ctx))
		return errors.Join(all...)
	})
}

// LogOut makes etcd forget who has logged in, as it does when a token expires and at some restarts.
func (s *Server) LogOut() error {
	return s.do(context.Background(), func(ctx context.Context, c *clientv3.Client) error {
		_, err := c.AuthDisable(ctx)
		if err == nil {
			_, err = c.AuthEnable(ctx)
		}
		return err
	})
}

// do calls fn with a client that may do anything.
func (s *Server) do(ctx context.Context, fn func(context.Context, *clientv3.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	eager := grpc.ConnectParams{MinConnectTimeout: waitTimeout, Backoff: backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}}
	cfg := clientv3.Config{
		Endpoints: []string{s.Addr}, Context: ctx, Logger: zap.NewNop(), Username: "root", Password: s.password,
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithConnectParams(eager)},
	}
	if s.TLS {
		pair, err := tls.LoadX509KeyPair(s.Certificate())
		if err != nil {
			return err
		}
		cfg.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
		cfg.TLS.RootCAs.AddCert(pair.Leaf)
	}
	client, err := clientv3.New(cfg)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	return fn(ctx, client)
}
