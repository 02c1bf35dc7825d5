package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
)

// greetBeside greets on the port in $GREET. If that is "only", the main listener greets instead.
func greetBeside() {
	if port := os.Getenv("GREET"); port != "" && port != "only" {
		l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(os.Getenv("HOST"), port))
		must(err)
		go greet(l)
	}
}

// greet speaks first, with its instance's name. It then echoes, and says "bye" once the client has finished.
func greet(l net.Listener) {
	for {
		conn, err := l.Accept()
		must(err)
		go func() {
			defer func() { _ = conn.Close() }()
			reply(conn, fmt.Sprintln(os.Getenv("TORPOR_INSTANCE")))
			_, _ = io.Copy(conn, conn) // The client may have gone.
			reply(conn, "bye\n")
		}()
	}
}
