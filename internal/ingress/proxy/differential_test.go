package proxy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"strconv"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// mirror answers as the request's headers say, and describes the request in a header.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	r.Header.Del("Content-Length") // Which zero lengths are spelled out is a matter of taste.
	h := w.Header()
	h.Set("Saw", fmt.Sprintf("%s %s %s %q %x %q %v", r.Method, r.Host, r.RequestURI, r.Header, sha256.Sum256(body), r.Trailer, err))
	want := func(word string) bool { return strings.Contains(r.Header.Get("Want"), word) }
	if want("hints") {
		h.Set("Link", "</a.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
	}
	size, _ := strconv.Atoi(r.Header.Get("Size"))
	status, _ := strconv.Atoi(r.Header.Get("Status"))
	h["Set-Cookie"] = []string{"a=1", "b=2"}
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Proxy-Authenticate", "not for the visitor")
	if want("trailer") {
		h.Set("Trailer", "Announced")
	} else if want("length") {
		h.Set("Content-Length", strconv.Itoa(size))
	}
	w.WriteHeader(status)
	_, _ = w.Write(bytes.Repeat([]byte{'x'}, size))
	if want("trailer") {
		h.Set("Announced", "yes")
		h.Set(http.TrailerPrefix+"Unannounced", "too")
	}
}

func randomRequest(t *testing.T, seed uint64, protocol manifest.Protocol) *http.Request {
	r := rand.New(rand.NewPCG(seed, 1))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	sizes := []int{0, 1, 100, bufferSize - 1, bufferSize, bufferSize + 1, 200_000}
	method := pick("GET", "GET", "HEAD", "POST", "POST", "PUT", "DELETE", "OPTIONS", "PROPFIND")
	var body io.Reader
	if method != http.MethodGet && method != http.MethodHead {
		body = bytes.NewReader(bytes.Repeat([]byte{byte(seed)}, sizes[r.IntN(len(sizes))]))
	}
	req := newRequest(t, method, pick("/", "/a%20b?x=%2F&y", "//a/../b/", "/q/%2F/x//y/", "/?"), body)
	if req.ContentLength > 0 {
		switch pick("length", "chunked", "trailer") {
		case "trailer":
			req.Trailer = http.Header{"Checksum": {"abc"}}
			fallthrough
		case "chunked":
			req.ContentLength = -1
		}
	}
	status, want := pick("200", "200", "201", "204", "304", "404", "500"), pick("", "length", "trailer")
	if status == "204" || status == "304" || method == http.MethodHead {
		want = ""
	}
	req.Header = http.Header{
		"Status": {status}, "Size": {strconv.Itoa(sizes[r.IntN(len(sizes))])}, "Want": {want + pick("", "", " hints")},
		"X-Many": {"one", "two, three", ""}, "Cookie": {"a=b; c=d"}, "User-Agent": {pick("", "test/1")},
		"X-Forwarded-For": {"203.0.113.9"}, "Forwarded": {"for=203.0.113.9"}, "Proxy-Authorization": {"secret"},
	}
	if pick("te", "") != "" {
		req.Header.Set("Te", "trailers")
	}
	if protocol == manifest.HTTP && pick("hop", "") != "" {
		req.Header["Connection"] = []string{"x-hop"}
		req.Header["X-Hop"] = []string{"1"}
		req.Header["Keep-Alive"] = []string{"timeout=5"}
	}
	return req
}

// observe returns all that a visitor can tell from an exchange.
func observe(t *testing.T, client *http.Transport, req *http.Request) string {
	t.Helper()
	interim := make(chan string, 10)
	trace := &httptrace.ClientTrace{Got1xxResponse: func(code int, header textproto.MIMEHeader) error {
		interim <- fmt.Sprint(code, header["Link"])
		return nil
	}}
	resp, err := client.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	check.OK(t, err)
	body, err := io.ReadAll(resp.Body)
	check.OK(t, cmp.Or(err, resp.Body.Close()))
	resp.Header.Del("Date")
	if !strings.Contains(req.Header.Get("Want"), "length") {
		resp.Header.Del("Content-Length") // Either may work one out for a short body.
	}
	hints := "none"
	if len(interim) > 0 {
		hints = <-interim
	}
	return fmt.Sprintf("%s\n%d\n%q\n%d %x\n%q", hints, resp.StatusCode, resp.Header, len(body), sha256.Sum256(body), resp.Trailer)
}

func TestAgreesWithReverseProxy(t *testing.T) {
	eachPath(t, func(t *testing.T, in, out manifest.Protocol) {
		app := serve(t, http.HandlerFunc(mirror))
		toApp := newClient(t, app, out)
		toApp.DisableKeepAlives = false
		standard := &httputil.ReverseProxy{Transport: toApp, Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "app"
			r.Out.Trailer = r.In.Trailer
			r.SetXForwarded()
		}}
		reference := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Otherwise the response closes the body, and the transport may read it once more and report a failure.
			_ = http.NewResponseController(w).EnableFullDuplex()
			standard.ServeHTTP(w, r)
		}))
		ours, theirs := newClient(t, newFront(t, app, out).addr, in), newClient(t, reference, in)
		ours.DisableKeepAlives, theirs.DisableKeepAlives = false, false
		for seed := range uint64(250) {
			got, want := observe(t, ours, randomRequest(t, seed, in)), observe(t, theirs, randomRequest(t, seed, in))
			if got != want {
				t.Fatalf("seed %d:\n got %s\nwant %s", seed, got, want)
			}
		}
	})
}
