// Command rawserver is the cheapest of backends: it answers on $HOST:$PORT with
// preformatted bytes.
package main

import (
	"bytes"
	"log"
	"net"
	"os"

	"github.com/torpor-host/torpor/bench/internal/wire"
)

var (
	page    = wire.Response("200 OK", wire.Page)
	refusal = wire.Response("400 Bad Request", "the form did not arrive as it was sent")
)

func main() {
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")))
	if err != nil {
		log.Fatal(err)
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go serve(conn)
	}
}

// serve answers until the connection fails, which the other side will report.
func serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	requests := wire.NewReader(conn)
	for {
		first, body, err := requests.Next()
		if err != nil {
			return
		}
		response := page
		if bytes.HasPrefix(first, []byte("POST ")) && string(body) != wire.Form {
			response = refusal
		}
		if _, err := conn.Write(response); err != nil {
			return
		}
	}
}
