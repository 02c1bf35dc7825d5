// Command httpserver is a small app as people write them, on $HOST:$PORT.
package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/torpor-host/torpor/bench/internal/wire"
)

func main() {
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, wire.Page) // The visitor checks what arrives.
	})
	log.Fatal(http.ListenAndServe(net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), nil))
}
