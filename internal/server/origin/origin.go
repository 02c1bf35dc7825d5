// Package origin tells a request that another site's page has made a browser send. An app on a sibling host is such a site.
package origin

import (
	"net/http"
	"net/url"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// ErrForeign is the answer to such a request.
var ErrForeign = fault.Forbidden.Errorf("this request comes from a page of another origin")

// IsOwn reports whether a request is from one of the host's own pages, or from no browser, or only follows a link.
func IsOwn(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return true
	case "": // Browsers send it only to localhost and over HTTPS.
		from, err := url.Parse(r.Header.Get("Origin"))
		return r.Header["Origin"] == nil || err == nil && from.Host != "" && from.Host == r.Host
	}
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
}
