package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/torpor-host/torpor/bench/internal/wire"
)

// visitor is one connection that sends preformatted requests.
type visitor struct {
	net.Conn
	responses *wire.Reader
	redial    func() (*visitor, error)
}

// dial connects a visitor, whose every read and write must be done within limit from now.
func dial(ctx context.Context, addr string, limit time.Duration) (*visitor, error) {
	conn, err := connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(limit)) // It fails only on a closed connection.
	return &visitor{Conn: conn, responses: wire.NewReader(conn), redial: func() (*visitor, error) { return dial(ctx, addr, limit) }}, nil
}

// exchange sends a request and checks the response. It connects again only if the last one said to.
func (v *visitor) exchange(request []byte) error {
	if v.responses.Last() {
		next, err := v.redial()
		if err = errors.Join(err, v.Close()); err != nil {
			return err
		}
		*v = *next
	}
	if _, err := v.Write(request); err != nil {
		return err
	}
	return v.check()
}

// check reads a response, which must be the app's.
func (v *visitor) check() error {
	status, body, err := v.responses.Next()
	if err != nil {
		return fmt.Errorf("read a response from %s: %w", v.RemoteAddr(), err)
	}
	if !bytes.HasPrefix(status, []byte("HTTP/1.1 200 ")) || string(body) != wire.Page {
		return fmt.Errorf("%s answered %q with %.200q", v.RemoteAddr(), status, body)
	}
	return nil
}

// send makes one request on a new connection.
func send(ctx context.Context, addr string, request []byte) error {
	v, err := dial(ctx, addr, waitTimeout)
	if err != nil {
		return err
	}
	defer func() { _ = v.Close() }()
	return v.exchange(request)
}

// fetch makes one request on a new connection, and returns the response's body.
func fetch(ctx context.Context, addr string, request []byte) (string, error) {
	v, err := dial(ctx, addr, waitTimeout)
	if err != nil {
		return "", err
	}
	defer func() { _ = v.Close() }()
	if _, err := v.Write(request); err != nil {
		return "", err
	}
	_, body, err := v.responses.Next()
	return string(body), err
}

// firstByte makes one request on a new connection, and returns when the response began.
func firstByte(ctx context.Context, addr, host string) (time.Time, error) {
	v, err := dial(ctx, addr, waitTimeout)
	if err != nil {
		return time.Time{}, err
	}
	defer func() { _ = v.Close() }()
	if _, err := v.Write(wire.Get(host)); err != nil {
		return time.Time{}, err
	}
	if err := v.responses.Await(); err != nil {
		return time.Time{}, fmt.Errorf("await a response from %s: %w", addr, err)
	}
	at := time.Now()
	return at, v.check()
}
