package proxy

import (
	"net"
	"net/http"
)

// The headers that carry an [Origin].
const (
	ForwardedFor   = "X-Forwarded-For"
	ForwardedHost  = "X-Forwarded-Host"
	ForwardedProto = "X-Forwarded-Proto"
)

// Origin says who made a request, and how they addressed it.
type Origin struct {
	Client string // an IP address; empty if it is unknown
	Host   string
	Scheme string
	// Trusted means that a trusted proxy passed the request on, so the app also
	// gets its other X-Forwarded- headers.
	Trusted bool
}

// OriginOf returns what a request's own connection shows.
func OriginOf(r *http.Request) Origin {
	o := Origin{Host: r.Host, Scheme: "http"}
	o.Client, _, _ = net.SplitHostPort(r.RemoteAddr) // A unix socket has no address.
	if r.TLS != nil {
		o.Scheme = "https"
	}
	return o
}
