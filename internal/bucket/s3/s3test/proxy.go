package s3test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync/atomic"
	"time"
)

// Fault is a way for a server to fail.
type Fault int32

// The faults.
const (
	Healthy       Fault = iota
	Down                // every connection breaks
	Slow                // requests are held until the fault is changed
	Full                // writes are refused
	Unconditional       // conditions are ignored
	LostReply           // the next conditional write lands, but its connection breaks; then it is healthy
)

// Proxy passes requests on to a server, but for its fault.
type Proxy struct {
	front     *httptest.Server
	transport *http.Transport
	forward   *httputil.ReverseProxy
	fault     atomic.Int32
}

// newProxy listens on loopback for the server at a socket. The caller must close it.
func newProxy(socket string) (*Proxy, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}}
	p.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	p.forward = &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "server" },
		Transport: p.transport, ErrorLog: log.New(io.Discard, "", 0),
	}
	p.front = &httptest.Server{Listener: l, Config: &http.Server{Handler: http.HandlerFunc(p.serve)}}
	p.front.Start()
	return p, nil
}

// Address returns where the proxy listens.
func (p *Proxy) Address() string { return p.front.Listener.Addr().String() }

// Set changes the fault.
func (p *Proxy) Set(f Fault) { p.fault.Store(int32(f)) }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	for Fault(p.fault.Load()) == Slow && r.Context().Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	conditional := r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != ""
	switch fault := Fault(p.fault.Load()); {
	case fault == Down:
		panic(http.ErrAbortHandler)
	case fault == Full && r.Method == http.MethodPut:
		_, _ = io.Copy(io.Discard, r.Body)
		http.Error(w, "<Error><Code>InsufficientStorage</Code></Error>", http.StatusInsufficientStorage)
		return
	case fault == Unconditional:
		r.Header.Del("If-Match")
		r.Header.Del("If-None-Match")
	case conditional && p.fault.CompareAndSwap(int32(LostReply), int32(Healthy)):
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}
	p.forward.ServeHTTP(w, r)
}

// Close breaks every connection, and returns once none is being served.
func (p *Proxy) Close() {
	p.Set(Down)
	p.front.CloseClientConnections()
	p.front.Close()
	p.transport.CloseIdleConnections()
}
