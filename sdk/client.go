package sdk

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	callTimeout = 10 * time.Second
	maxReply    = 16 << 20
	maxProblem  = 64 << 10
)

// Client calls the node on the instance's control socket. It is safe for
// concurrent use. Every call but [Client.Self] is given 10 seconds.
type Client struct {
	transport http.RoundTripper
	token     string
}

// NewClient returns a client for $TORPOR_CONTROL_SOCKET and $TORPOR_TOKEN. It
// fails if either is missing, as outside torpor.
func NewClient() (*Client, error) {
	socket, token := os.Getenv("TORPOR_CONTROL_SOCKET"), os.Getenv("TORPOR_TOKEN")
	if socket == "" || token == "" {
		return nil, errors.New("TORPOR_CONTROL_SOCKET and TORPOR_TOKEN are not both set")
	}
	return &Client{token: token, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
		DisableKeepAlives: true, // Calls are rare, and the node may restart between them.
	}}, nil
}

// Error is the node's refusal of a call.
type Error struct {
	Status int    // 400 bad input, 401 bad token, 409 a declared schedule's name, 429 too many
	Detail string // the node's reason, if it gave one
}

func (e *Error) Error() string {
	return fmt.Sprintf("the node answered %d: %s", e.Status, cmp.Or(e.Detail, http.StatusText(e.Status)))
}

// Self calls the instance's own server at path, which begins with a slash and
// may have a query. The call neither wakes the instance nor keeps it awake.
// Only ctx bounds it, any status is a response, and the caller closes the body.
func (c *Client) Self(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	if !strings.HasPrefix(path, "/") {
		return nil, fmt.Errorf("path %q does not begin with a slash", path)
	}
	req, err := c.request(ctx, method, "/self"+path, body)
	if err != nil {
		return nil, err
	}
	return c.transport.RoundTrip(req)
}

func (c *Client) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://torpor"+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	return req, nil
}

// call sends in and decodes the reply into out. Either may be nil.
func (c *Client) call(ctx context.Context, method, path string, in map[string]string, out any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	req, err := c.request(ctx, method, path, &body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode/100 != 2 {
		return problem(resp)
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(out)
}

func problem(resp *http.Response) *Error {
	var p struct {
		Detail string `json:"detail"`
	}
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxProblem)).Decode(&p) // The status is enough.
	return &Error{Status: resp.StatusCode, Detail: p.Detail}
}
