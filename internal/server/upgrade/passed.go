package upgrade

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// firstPassedFD is where a service manager puts the first listener.
const firstPassedFD = 3

// Passed is a listener that a service manager keeps open, so that connections
// queue while no node runs. See sd_listen_fds(3).
type Passed struct {
	Name    string         `json:"name"` // the setting whose listener it is: http, https or api
	Address netip.AddrPort `json:"address"`
	// Given says that the user had given that setting too.
	Given bool `json:"given,omitzero"`
	// Listener is nil in a successor, which gets the listener from the old process with all the others.
	Listener *net.TCPListener `json:"-"`
}

// TakePassed returns the listeners that the service manager passed to this process. It keeps child
// processes from inheriting them or their variables, so call it before starting any child.
func TakePassed() (all []Passed, _ error) {
	pid := os.Getenv("LISTEN_PID")
	count := os.Getenv("LISTEN_FDS")
	names := os.Getenv("LISTEN_FDNAMES")
	for _, variable := range []string{"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"} {
		_ = os.Unsetenv(variable) // It fails for no valid name.
	}
	if pid != strconv.Itoa(os.Getpid()) || count == "" || count == "0" {
		return nil, nil
	}
	named := strings.Split(names, ":")
	if count != strconv.Itoa(len(named)) {
		return nil, fmt.Errorf("LISTEN_FDS is %q, and LISTEN_FDNAMES is %q: give each listener a name, with FileDescriptorName=", count, names)
	}
	for n, name := range named {
		l, err := adopt(firstPassedFD + n)
		if err != nil {
			return nil, fmt.Errorf("take the listener %q from the service manager: %w", name, err)
		}
		all = append(all, Passed{Name: name, Address: l.Addr().(*net.TCPAddr).AddrPort(), Listener: l})
	}
	return all, nil
}

// adopt replaces a descriptor with a listener, which no child inherits.
func adopt(fd int) (*net.TCPListener, error) {
	// Check before wrapping the descriptor. If it was not really passed, it may belong to the Go runtime.
	if _, err := syscall.Getsockname(fd); err != nil {
		return nil, fmt.Errorf("descriptor %d is no socket: %w", fd, err)
	}
	file := os.NewFile(uintptr(fd), "passed")
	defer func() { _ = file.Close() }()
	_, noPeer := syscall.Getpeername(fd)
	l, err := net.FileListener(file)
	if tcp, ok := l.(*net.TCPListener); ok && err == nil && noPeer != nil {
		return tcp, nil
	}
	return nil, fmt.Errorf("descriptor %d is no TCP listener: give ListenStream= a port, and leave Accept= off", fd)
}
