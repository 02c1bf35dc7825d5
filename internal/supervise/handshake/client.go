// Package handshake is the node's side of the sleep handshake, in which an app
// proves that it has nothing to do until a stated time.
//
// The node takes a drain, during which the app admits no new work, and reads
// the app's state twice. It then stops the app or releases the drain. The gate,
// the journal and the alarm are the caller's.
package handshake

import (
	"crypto/ed25519"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// Client makes the handshake with one launch. It remembers the drain between
// calls, so use it for one call at a time.
type Client struct {
	Config    *manifest.Handshake
	Subject   string
	Key       ed25519.PrivateKey
	Transport http.RoundTripper // reaches the app whatever the URL

	// Scheme and Host are those of a visitor's request.
	Scheme, Host string

	// StopTime is what must be left of the drain after the last read. The
	// Client adds a margin of its own.
	StopTime time.Duration

	drain drain
}

// drain is what a Client knows of the app's drain. The zero value knows
// nothing: an earlier run of the node may have left one.
type drain struct {
	absent    bool      // there is certainly none
	suspected bool      // a Take was granted, met another drain, or got no reply
	owner     string    // empty until the app has named one
	overBy    time.Time // when it must have expired; zero before the first call
}

func (c *Client) wantsDeadlines() bool { return c.Config.Catalog != manifest.NoCatalog }
