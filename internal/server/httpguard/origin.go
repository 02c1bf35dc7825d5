package httpguard

import (
	"net/http"
	"net/url"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// ErrForeignOrigin answers a request that another site's page made a browser send.
// An app on a sibling host counts as another site.
var ErrForeignOrigin = fault.Forbidden.Errorf("this request comes from a page of another origin")

// IsOwnOrigin reports whether a request comes from one of this host's own pages, or
// from something other than a browser, or is a user following a link.
func IsOwnOrigin(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return true
	case "": // Browsers send this header only to localhost and over HTTPS.
		from, err := url.Parse(r.Header.Get("Origin"))
		return r.Header["Origin"] == nil || err == nil && from.Host != "" && from.Host == r.Host
	}
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
}
