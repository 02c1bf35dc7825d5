// Command bulkserver is an app on $HOST:$PORT that sends and takes large bodies.
//
//	GET /bytes/N    sends N bytes
//	PUT /bytes      answers with how many it was sent
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"

	"github.com/torpor-host/torpor/bench/internal/wire"
)

// The visitor checks what arrives, so no handler reports an error.
func main() {
	http.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, wire.Page) })
	http.HandleFunc("GET /bytes/{size}", func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.ParseInt(r.PathValue("size"), 10, 64)
		w.Header().Set("Content-Length", fmt.Sprint(size))
		_ = wire.Pour(w, size)
	})
	http.HandleFunc("PUT /bytes", func(w http.ResponseWriter, r *http.Request) {
		size, _ := wire.Drain(r.Body)
		_, _ = fmt.Fprint(w, size)
	})
	log.Fatal(http.ListenAndServe(net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), nil))
}
