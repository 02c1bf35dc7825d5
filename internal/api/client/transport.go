package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"github.com/torpor-host/torpor/internal/api"
	"github.com/torpor-host/torpor/internal/problem"
	"github.com/torpor-host/torpor/internal/state"
	"github.com/torpor-host/torpor/internal/unixsock"
)

// ErrNoNode means that no node is running on the state directory.
var ErrNoNode = errors.New("no node is running")

// Client calls one node.
type Client struct{ transport *http.Transport }

// New returns a client for the node on this machine that uses dir.
func New(dir state.Dir) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := unixsock.Dial(ctx, dir.Socket())
		switch {
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("the node on %s belongs to another user: run this as that user", dir)
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENOTDIR):
			return nil, fmt.Errorf("%w on %s: start one with `torpor serve`, or give another --state", ErrNoNode, dir)
		}
		return conn, err
	}
	return &Client{transport: &http.Transport{DialContext: dial, DisableCompression: true, DisableKeepAlives: true}}
}

// call is one request to the API.
type call struct {
	method, path string
	query        url.Values
	body         io.Reader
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
	target := url.URL{Scheme: "http", Host: "node", Path: call.path, RawQuery: call.query.Encode()}
	req, err := http.NewRequestWithContext(ctx, call.method, target.String(), call.body)
	if err != nil {
		return err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return lost(err)
	}
	defer func() { _ = resp.Body.Close() }()
	dec := json.NewDecoder(resp.Body)
	if resp.StatusCode < 300 {
		return lost(consume(dec))
	}
	var p problem.Problem
	if dec.Decode(&p) != nil || p.Detail == "" {
		return fmt.Errorf("the node answered %s", resp.Status)
	}
	return p.Err()
}

// lost puts a broken connection into words.
func lost(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return errors.New("the node went away before it had answered")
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
			var failure api.StreamError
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
