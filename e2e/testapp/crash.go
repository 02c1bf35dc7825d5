package main

import (
	"net/http"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const crashStatus = 3

// crash exits. With ?slowly it draws out a moment that any death has: the
// connections are closed, and the listener takes more that nobody will accept.
func crash(_ http.ResponseWriter, r *http.Request) {
	if !r.URL.Query().Has("slowly") {
		os.Exit(crashStatus)
	}
	for fd := range 64 {
		if listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens != 0 {
			_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0) // Only the listener outlives the exec.
			must(err)
		}
	}
	must(syscall.Exec(os.Args[0], []string{os.Args[0], "dying"}, os.Environ()))
}

func die() {
	time.Sleep(200 * time.Millisecond)
	os.Exit(crashStatus)
}
