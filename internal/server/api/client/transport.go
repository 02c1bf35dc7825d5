package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/sys/problem"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

const maxProblem = 1 << 20

// ErrNoNode means that no node is running on the state directory.
var ErrNoNode = errors.New("no node is running")

var errLost = errors.New("the node went away before it had answered")

// IsAway reports whether an error is one that calls get while a node restarts.
func IsAway(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial" || errors.Is(err, ErrNoNode) || errors.Is(err, errLost) || fault.KindOf(err) == fault.Unavailable
}

// Client calls one node.
type Client struct {
	transport http.RoundTripper
	base      url.URL
	secret    string // empty for the node on this machine
}

// New returns a client for the node on this machine that uses dir.
func New(dir statedir.Dir) *Client { return Over(Local(dir), "") }

// Over returns a client for the node that transport reaches. It presents secret as its token, unless that is empty.
func Over(transport http.RoundTripper, secret string) *Client {
	return &Client{base: url.URL{Scheme: "http", Host: "node"}, transport: transport, secret: secret}
}

// Local is a transport to the admin socket of the node that uses a state directory.
type Local statedir.Dir

// RoundTrip connects first and reads the admin secret second. A node that is starting writes a
// new secret before it listens, so in this order the secret is never stale.
func (l Local) RoundTrip(req *http.Request) (*http.Response, error) {
	conn, err := l.dial(req.Context())
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // A RoundTripper must close the body, even on failure.
		}
		return nil, err
	}
	if secret := statedir.Dir(l).AdminSecret(); secret != "" {
		req = req.WithContext(req.Context())
		req.Header = req.Header.Clone()
		req.Header.Set("Authorization", "Bearer "+secret)
	}
	connected := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	resp, err := (&http.Transport{DialContext: connected, DisableCompression: true, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		_ = conn.Close() // The transport may not have taken over the connection.
	}
	return resp, err
}

func (l Local) dial(ctx context.Context) (net.Conn, error) {
	conn, err := socket.DialUnix(ctx, statedir.Dir(l).Socket())
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("the node on %s belongs to another user: run this as that user", l)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENOTDIR):
		return nil, fmt.Errorf("%w on %s: start one with `torpor serve`, or give another --state", ErrNoNode, l)
	case err != nil:
		return nil, err
	}
	return &answerFirst{Conn: conn, closed: make(chan struct{})}, nil
}

// answerFirst is a connection whose failed write waits until reading has ended.
// A node that refuses an upload closes without reading it, and the transport
// would otherwise report the broken pipe in place of the reason.
type answerFirst struct {
	net.Conn
	closing sync.Once
	closed  chan struct{}
}

func (c *answerFirst) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		<-c.closed
	}
	return n, err
}

func (c *answerFirst) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// call is one request to the API.
type call struct {
	method, path string
	query        url.Values
	header       http.Header
	body         io.Reader
	trailer      http.Header // complete once the body has been read
}

func withJSON[T any](method, path string, body T) call {
	data, err := json.Marshal(body)
	if err != nil {
		panic(fmt.Sprintf("client: encode %T: %v", body, err)) // Every request type encodes.
	}
	return call{method: method, path: path, body: bytes.NewReader(data)}
}

// read makes a call, and hands the body of a successful response to consume.
func (c *Client) read(ctx context.Context, call call, consume func(*json.Decoder) error) error {
	resp, err := c.do(ctx, call)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	return lost(consume(json.NewDecoder(resp.Body)))
}

// do returns a successful response, whose body the caller must close.
func (c *Client) do(ctx context.Context, call call) (*http.Response, error) {
	target := c.base
	target.Path, target.RawQuery = c.base.Path+call.path, call.query.Encode()
	req, err := http.NewRequestWithContext(ctx, call.method, target.String(), call.body)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, call.header)
	req.Trailer = call.trailer
	if c.secret != "" {
		req.Header.Set("Authorization", "Bearer "+c.secret)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, c.unreached(err)
	}
	if resp.StatusCode < 300 && strings.HasPrefix(resp.Header.Get("Content-Type"), "application/") {
		return resp, nil
	}
	defer func() { _ = resp.Body.Close() }()
	var p problem.Problem
	if json.NewDecoder(io.LimitReader(resp.Body, maxProblem)).Decode(&p) != nil || p.Detail == "" {
		return nil, c.strangeAnswer(resp)
	}
	return nil, p.Err()
}

// lost turns the errors of a broken connection into one that users understand.
func lost(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return errLost
	}
	return err
}

// fetch makes a call that is answered by one document.
func fetch[T any](ctx context.Context, c *Client, call call) (result T, err error) {
	err = c.read(ctx, call, func(dec *json.Decoder) error { return dec.Decode(&result) })
	return result, err
}

// stream makes a call that is answered by one document a line.
func stream[T any](ctx context.Context, c *Client, call call, each func(T) error) error {
	return c.read(ctx, call, func(dec *json.Decoder) error {
		for {
			var raw json.RawMessage
			if err := dec.Decode(&raw); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			var failure types.StreamError
			if json.Unmarshal(raw, &failure) == nil && failure.Error != nil {
				return failure.Error.Err()
			}
			var line T
			if err := json.Unmarshal(raw, &line); err != nil {
				return err
			}
			if err := each(line); err != nil {
				return err
			}
		}
	})
}
