package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/torpor-host/torpor/internal/core/fault"
)

const connectTimeout = 30 * time.Second

// NewRemote returns a client for the node at an address, which may have a path
// if a proxy serves it under one. The client follows no redirect.
func NewRemote(address, secret string) (*Client, error) {
	base, err := url.Parse(strings.TrimRight(strings.TrimSpace(address), "/"))
	secret = strings.TrimSpace(secret) // A secret is often pasted or read from a file, and so has space around it.
	switch {
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil:
		return nil, fault.Invalid.Errorf("TORPOR_URL is not a node's address: write it as https://api.example.com or http://127.0.0.1:8081")
	case secret == "":
		return nil, fault.Invalid.Errorf("TORPOR_URL is set, but TORPOR_API_TOKEN is not: make a token on the node with `torpor token create`")
	case !httpguts.ValidHeaderFieldValue(secret):
		return nil, fault.Invalid.Errorf("TORPOR_API_TOKEN is not a token: it has a line break or a control character")
	}
	return &Client{base: *base, secret: secret, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
	}}, nil
}

// unreached explains why a call got no answer.
func (c *Client) unreached(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("reach %s: %w; SSL_CERT_FILE can name a private authority's certificate", &c.base, err)
	}
	if c.secret != "" {
		return fmt.Errorf("reach %s: %w", &c.base, lost(err))
	}
	return lost(err)
}

// strangeAnswer returns the error for an answer that did not come from torpor's API.
func (c *Client) strangeAnswer(resp *http.Response) error {
	if c.secret == "" {
		return fmt.Errorf("the node answered %s", resp.Status)
	}
	return fmt.Errorf("%s answered %s, and not as torpor's API does: TORPOR_URL must name the node's --api address, or its --api-host with https://",
		&c.base, resp.Status)
}
