package proxy

import (
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// hopByHop reports whether a header of h is about one connection only.
func hopByHop(key string, h http.Header) bool {
	switch key {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return httpguts.HeaderValuesContainsToken(h["Connection"], key)
}

// reserved reports whether only the node may set a request header.
func reserved(key string) bool {
	return hasPrefix(key, "torpor-") || hasPrefix(key, "x-forwarded-") || key == "Forwarded" || key == "X-Real-Ip" ||
		hasPrefix(key, "x-paperclip-cloud-control")
}

// hasPrefix compares as CGI and its heirs do, to which case means nothing and
// an underscore is a hyphen.
func hasPrefix(key, prefix string) bool {
	return len(key) >= len(prefix) && key[0]|0x20 == prefix[0] &&
		strings.EqualFold(strings.ReplaceAll(key[:len(prefix)], "_", "-"), prefix)
}

// eachHeader calls add for every header that the app is to see, except those
// that name the host or frame the body.
func (x *Exchange) eachHeader(add func(key, value string)) {
	r := x.r
	for key, values := range r.Header {
		if key == "Content-Length" || key == "Host" || hopByHop(key, r.Header) || reserved(key) {
			continue
		}
		for _, value := range values {
			add(key, value)
		}
	}
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		add("Te", "trailers")
	}
	if ip, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		add("X-Forwarded-For", ip)
	}
	add("X-Forwarded-Host", r.Host)
	if r.TLS != nil {
		add("X-Forwarded-Proto", "https")
	} else {
		add("X-Forwarded-Proto", "http")
	}
}

// trailers returns the request's trailers that the app may see. They have
// values only once the body has been read.
func (x *Exchange) trailers() http.Header {
	trailers := x.r.Trailer.Clone()
	maps.DeleteFunc(trailers, func(key string, _ []string) bool { return reserved(key) || !httpguts.ValidTrailerHeader(key) })
	return trailers
}

// announce returns the value of the Trailer header that announces trailers.
func announce(trailers http.Header) string {
	return strings.Join(slices.Sorted(maps.Keys(trailers)), ", ")
}
