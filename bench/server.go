package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	loopback  = "127.0.0.1"
	pollEvery = time.Millisecond
)

// server is a program that listens on $HOST:$PORT, and runs without torpor.
type server struct {
	addr string
	cmd  *exec.Cmd
	poll time.Duration // between attempts to reach it as it starts
}

// newServer picks a port for a program, but does not start it.
func newServer(binary string, args ...string) (*server, error) {
	listener, err := listenOnSparePort()
	if err != nil {
		return nil, err
	}
	addr := listener.Addr().String()
	_, port, err := net.SplitHostPort(addr)
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "HOST="+loopback, "PORT="+port)
	cmd.Stderr = os.Stderr
	return &server{addr: addr, cmd: cmd, poll: pollEvery}, errors.Join(err, listener.Close())
}

// listenOnSparePort listens on a port below the range for outgoing connections, so
// that no such connection takes the port once it is free again.
func listenOnSparePort() (listener net.Listener, err error) {
	const first, count = 12000, 8000
	for range 100 {
		if listener, err = net.Listen("tcp", fmt.Sprint(loopback, ":", first+rand.IntN(count))); err == nil {
			break
		}
	}
	return listener, err
}

// newApp is [newServer] for a program that stands in for one of a node's apps. Like an app,
// it gets its own session, since Linux may share out the CPU by session.
func newApp(binary string) (*server, error) {
	s, err := newServer(binary)
	if err == nil {
		s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	return s, err
}

// again returns a server like s, on the same port, that has not been started.
func (s *server) again() *server {
	cmd := exec.Command(s.cmd.Path, s.cmd.Args[1:]...)
	cmd.Env = s.cmd.Env
	cmd.Stderr = s.cmd.Stderr
	cmd.SysProcAttr = s.cmd.SysProcAttr
	return &server{addr: s.addr, cmd: cmd, poll: s.poll}
}

// start starts the program and polls until it answers. It returns when the
// first byte came. The caller must call stop, even after an error.
func (s *server) start(ctx context.Context) (time.Time, error) {
	if err := s.cmd.Start(); err != nil {
		return time.Time{}, err
	}
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); time.Sleep(s.poll) {
		if at, err := firstByte(ctx, s.addr, appHost); !errors.Is(err, syscall.ECONNREFUSED) {
			return at, err
		}
	}
	return time.Time{}, fmt.Errorf("%s did not listen within %s", s.cmd.Path, waitTimeout)
}

// stop kills the program, if it was started, and waits for it.
func (s *server) stop() {
	if s.cmd.Process != nil {
		_ = s.cmd.Process.Kill() // It may have exited.
		_ = s.cmd.Wait()         // It can only report the signal.
	}
}

// keep starts a server that runs until the lab closes.
func (l *lab) keep(ctx context.Context, s *server) error {
	l.onClose(func() error { s.stop(); return nil })
	_, err := s.start(ctx)
	return err
}

// keepApp starts a copy of an app for a peer to stand in front of.
func (l *lab) keepApp(ctx context.Context, binary string) (*server, error) {
	s, err := newApp(binary)
	if err != nil {
		return nil, err
	}
	return s, l.keep(ctx, s)
}

// installed reports whether the machine has a program.
func installed(binary string) bool {
	_, err := exec.LookPath(binary)
	return err == nil
}

// spin keeps a core busy, in another process, until ctx ends.
func spin(ctx context.Context) {
	const bounded = "ulimit -t 60; while :; do :; done"
	_ = exec.CommandContext(ctx, "sh", "-c", bounded).Run() // It ends by being killed.
}
