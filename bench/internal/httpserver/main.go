// Command httpserver is a small app as people write them, on $HOST:$PORT or on a socket from systemd.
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
	listener, err := listen()
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.Serve(listener, nil))
}

func listen() (net.Listener, error) {
	if os.Getenv("LISTEN_FDS") == "1" {
		return net.FileListener(os.NewFile(3, "listener"))
	}
	return net.Listen("tcp", net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")))
}
