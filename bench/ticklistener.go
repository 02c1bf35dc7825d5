package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"time"
)

// tickListener hears from the tick servers themselves when each tick arrived,
// so that no figure depends on what the node reports.
type tickListener struct{ listener *net.TCPListener }

func (l *lab) startTickListener() (tickListener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err == nil {
		l.onClose(listener.Close)
	}
	return tickListener{listener}, err
}

// settings returns the lines of a manifest whose app reports to w.
func (w tickListener) settings() string {
	return fmt.Sprintf("env.TICK_LISTENER = %q\n", w.listener.Addr())
}

// newApp is [newApp] for a server that reports to w.
func (w tickListener) newApp(binary string) (*server, error) {
	s, err := newApp(binary)
	if err == nil {
		s.cmd.Env = append(s.cmd.Env, "TICK_LISTENER="+w.listener.Addr().String())
	}
	return s, err
}

// next waits for a tick, and returns who got it and when.
func (w tickListener) next(ctx context.Context) (instance string, arrived time.Time, err error) {
	deadline := time.Now().Add(waitTimeout)
	_ = w.listener.SetDeadline(deadline) // It fails only on a closed listener.
	defer context.AfterFunc(ctx, func() { _ = w.listener.SetDeadline(time.Now()) })()
	conn, err := w.listener.Accept()
	if err != nil {
		return "", time.Time{}, fmt.Errorf("await a tick: %w", err)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(deadline)
	var nanoseconds int64
	if _, err := fmt.Fscanln(bufio.NewReader(conn), &instance, &nanoseconds); err != nil {
		return "", time.Time{}, fmt.Errorf("read the report of a tick: %w", err)
	}
	return instance, time.Unix(0, nanoseconds), nil
}
