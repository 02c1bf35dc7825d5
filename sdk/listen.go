package sdk

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"strconv"
)

// inheritedFD is where systemd's convention puts the first listener.
const inheritedFD = 3

// Listen returns the listener for whichever of "fd", "unix" and "port" the
// manifest chose. Outside torpor it listens on 127.0.0.1:3000. Call it once.
func Listen() (net.Listener, error) {
	if os.Getenv("LISTEN_FDS") == "1" && os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()) {
		return inheritListener()
	}
	if path := os.Getenv("SOCKET"); path != "" {
		return net.Listen("unix", path)
	}
	return net.Listen("tcp", net.JoinHostPort(cmp.Or(os.Getenv("HOST"), "127.0.0.1"), cmp.Or(os.Getenv("PORT"), "3000")))
}

func inheritListener() (net.Listener, error) {
	f := os.NewFile(inheritedFD, "listener")
	defer func() { _ = f.Close() }() // The listener has a copy, which children do not inherit.
	l, err := net.FileListener(f)
	if err != nil {
		return nil, fmt.Errorf("listen on descriptor %d: %w", inheritedFD, err)
	}
	return l, nil
}
