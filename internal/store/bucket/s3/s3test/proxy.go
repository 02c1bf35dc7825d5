package s3test

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Fault is a way for a server to fail.
type Fault int32

// The faults.
const (
	Healthy         Fault = iota
	Down                  // every connection breaks
	Slow                  // requests wait until the fault is changed
	Full                  // writes are refused
	Unconditional         // conditions are ignored
	NotImplemented        // a conditional write is answered with 501
	BareETags             // If-Match never holds for an ETag in quotes, as on some versions of Ceph
	NoETagMatches         // If-Match never holds
	OneWriteASecond       // a write that follows another to its key within a second gets 429, as on R2
	ObjectLock            // a write without Content-MD5 is refused
	Talkative             // every request is refused, with a long message that repeats its credentials
	Throttled             // every other request gets 503 SlowDown
	StallOnce             // the next write is never answered; then it is healthy
	BreakOnce             // the next download breaks half way; then it is healthy
	BusyOnce              // the next request gets 503, with a Retry-After of two seconds; then it is healthy
	LostReply             // the next conditional write lands, but its connection breaks; then it is healthy
)

// Proxy forwards requests to a server, and injects the [Fault] that is set.
type Proxy struct {
	front     *httptest.Server
	transport *http.Transport
	forward   *httputil.ReverseProxy
	fault     atomic.Int32
	received  atomic.Int64 // the bytes of all writes
	writes    atomic.Int64
	requests  atomic.Int64
	delay     atomic.Int64 // a [time.Duration]
	isSlow    atomic.Pointer[func(*http.Request) bool]

	mu      sync.Mutex           // guards written
	written map[string]time.Time // when each path was last written to, under OneWriteASecond
}

// newProxy listens on a host's address for the server at a socket. The caller must close it.
func newProxy(host, socket string) (*Proxy, error) {
	l, err := net.Listen("tcp", host+":0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{written: make(map[string]time.Time), transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}}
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

// SetDelay adds a time to every request.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// Trickle makes each response come a byte at a time, for as long as isSlow reports true for its request.
func (p *Proxy) Trickle(isSlow func(*http.Request) bool) { p.isSlow.Store(&isSlow) }

// trickler writes a byte at a time while isSlow reports true.
type trickler struct {
	http.ResponseWriter
	isSlow func() bool
}

func (t trickler) Write(p []byte) (int, error) {
	sent := 0
	for ; sent < len(p) && t.isSlow(); sent++ {
		if _, err := t.ResponseWriter.Write(p[sent : sent+1]); err != nil {
			return sent, err
		}
		_ = http.NewResponseController(t.ResponseWriter).Flush() // The next write reports any error.
		time.Sleep(100 * time.Millisecond)
	}
	n, err := t.ResponseWriter.Write(p[sent:])
	return sent + n, err
}

// Writes returns how many writes have reached the proxy, and how many bytes they had.
func (p *Proxy) Writes() (count, bytes int64) { return p.writes.Load(), p.received.Load() }

// Fault returns the present fault. A fault that strikes once becomes [Healthy] when it has struck.
func (p *Proxy) Fault() Fault { return Fault(p.fault.Load()) }

// strikes reports whether a fault that strikes once is set, and if so clears it.
func (p *Proxy) strikes(f Fault) bool { return p.fault.CompareAndSwap(int32(f), int32(Healthy)) }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	for p.Fault() == Slow && r.Context().Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(time.Duration(p.delay.Load()))
	if isSlow := p.isSlow.Load(); isSlow != nil {
		w = trickler{ResponseWriter: w, isSlow: func() bool { return (*isSlow)(r) }}
	}
	if r.Method == http.MethodPut {
		p.writes.Add(1)
		p.received.Add(r.ContentLength)
	}
	if refused := p.refusalOf(r); refused.status != 0 {
		_, _ = io.Copy(io.Discard, r.Body)
		if refused.retryAfter != "" {
			w.Header().Set("Retry-After", refused.retryAfter)
		}
		http.Error(w, fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", refused.code, refused.message), refused.status)
		return
	}
	switch {
	case p.Fault() == Down:
		panic(http.ErrAbortHandler)
	case p.Fault() == Unconditional:
		r.Header.Del("If-Match")
		r.Header.Del("If-None-Match")
	case isConditional(r) && p.strikes(LostReply):
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case r.Method == http.MethodPut && p.strikes(StallOnce):
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		return
	case r.Method == http.MethodGet && p.strikes(BreakOnce):
		p.sendHalf(w, r)
		panic(http.ErrAbortHandler)
	}
	p.forward.ServeHTTP(w, r)
}

func isConditional(r *http.Request) bool {
	return r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != ""
}

// refusal is an answer that the proxy gives in the server's place. The zero value passes the request on.
type refusal struct {
	status        int
	code, message string
	retryAfter    string
}

func (p *Proxy) refusalOf(r *http.Request) refusal {
	writes := r.Method == http.MethodPut
	match := r.Header.Get("If-Match")
	switch fault := p.Fault(); {
	case fault == Full && writes:
		return refusal{status: http.StatusInsufficientStorage, code: "InsufficientStorage"}
	case fault == NotImplemented && isConditional(r):
		return refusal{status: http.StatusNotImplemented, code: "NotImplemented", message: "That header is not implemented."}
	case fault == BareETags && strings.HasPrefix(match, `"`), fault == NoETagMatches && match != "":
		return refusal{status: http.StatusPreconditionFailed, code: "PreconditionFailed"}
	case fault == OneWriteASecond && writes && !p.admitWrite(r.URL.Path):
		return refusal{status: http.StatusTooManyRequests, code: "TooManyRequests", message: "Write to this object less often."}
	case fault == ObjectLock && writes && r.Header.Get("Content-Md5") == "":
		return refusal{status: http.StatusBadRequest, code: "InvalidRequest", message: "Object Lock needs a checksum."}
	case fault == Talkative:
		message := "Billing is overdue.\n\u009b2J\u202e " + r.Header.Get("Authorization") + strings.Repeat(" and so on", 500)
		return refusal{status: http.StatusForbidden, code: "AccountProblem", message: message}
	case fault == Throttled && p.requests.Add(1)%2 == 0:
		return refusal{status: http.StatusServiceUnavailable, code: "SlowDown"}
	case p.strikes(BusyOnce):
		return refusal{status: http.StatusServiceUnavailable, code: "SlowDown", retryAfter: "2"}
	}
	return refusal{}
}

// admitWrite reports whether a second has passed since the last write that it admitted to a path.
func (p *Proxy) admitWrite(path string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.written[path]) < time.Second {
		return false
	}
	p.written[path] = time.Now()
	return true
}

// sendHalf sends the server's headers, and the first half of its body.
func (p *Proxy) sendHalf(w http.ResponseWriter, r *http.Request) {
	whole := httptest.NewRecorder()
	p.forward.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
}

// Close breaks every connection, and returns once none is being served.
func (p *Proxy) Close() {
	p.Set(Down)
	p.front.CloseClientConnections()
	p.front.Close()
	p.transport.CloseIdleConnections()
}
