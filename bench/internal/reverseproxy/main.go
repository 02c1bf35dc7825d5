// Command reverseproxy is a tuned [httputil.ReverseProxy] on $HOST:$PORT. Its
// argument is the backend's address.
package main

import (
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"sync"
)

const (
	idleConnections = 1024
	bufferSize      = 32 << 10
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: reverseproxy BACKEND")
	}
	backend := os.Args[1]
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", backend
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: idleConnections, DisableCompression: true},
		BufferPool: &buffers{},
	}
	log.Fatal(http.ListenAndServe(net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), proxy))
}

// buffers pools pointers to arrays, as putting a slice would allocate.
type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
