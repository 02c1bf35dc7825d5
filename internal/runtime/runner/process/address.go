package process

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

const loopback = "127.0.0.1"

// Apps' ports are below the range that kernels use for outgoing connections. Otherwise
// such a connection could take a port before its app had bound it.
const (
	firstPort = 20000
	portCount = 12000
)

func (l *launch) Address() []string {
	switch {
	case l.Socket != "":
		return []string{"SOCKET=" + l.Socket}
	case l.Port != 0:
		return []string{"HOST=" + loopback, "PORT=" + strconv.Itoa(l.Port)}
	}
	return nil
}

// chooseAddress decides where the launch will listen.
func (l *launch) chooseAddress(cmd *command, spec runner.Spec) (err error) {
	fixedPort := spec.Port
	switch {
	case l.Listen == manifest.ListenUnix:
		l.Socket = l.file("sock/app.sock")
		if len(l.Socket) > socket.MaxUnixPath {
			l.Socket = filepath.Join("/tmp", "torpor-"+l.record.Label.ID.String(), "app.sock")
		}
	case l.Listen == manifest.ListenFD:
		return l.makeListener(cmd, spec.Reach)
	case l.Listen == manifest.ListenPort && fixedPort != 0:
		l.Port = fixedPort
		if err := tryBind(fixedPort, true); errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("port %d is in use: stop the program that uses it, or drop `port` and listen on $PORT", fixedPort)
		}
	case l.Listen == manifest.ListenPort:
		port, free, err := l.runner.ports.take()
		if err != nil {
			return err
		}
		l.Port, l.freePort = port, free
	}
	return nil
}

// makeListener gives cmd a listener as its descriptor 3. The node keeps no
// copy, so connections are refused once the app has exited.
func (l *launch) makeListener(cmd *command, reach runner.Reach) error {
	var plain net.ListenConfig
	plain.SetMultipathTCP(false)
	made, err := plain.Listen(context.Background(), "tcp4", loopback+":0")
	if err != nil {
		return err
	}
	listener := made.(*net.TCPListener)
	defer func() { _ = listener.Close() }()
	if err := l.protectListener(listener, reach); err != nil {
		return err
	}
	f, err := listener.File()
	if err != nil {
		return err
	}
	cmd.files = append(cmd.files, f)
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(f.Fd()), &stat); err != nil {
		return err
	}
	l.Port, l.Inode = listener.Addr().(*net.TCPAddr).Port, stat.Ino
	return nil
}

// ports hands out ports in rotation, so that a port is seldom reused soon.
type ports struct {
	mu   sync.Mutex
	last int // zero until the first port is handed out
}

func (p *ports) take() (port int, free func(), err error) {
	for range portCount {
		port = p.next()
		if free, err = claimPort(port); err == nil {
			if err = tryBind(port, false); err == nil {
				return port, free, nil
			}
			free()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return 0, nil, fmt.Errorf("find a free port: %w", err)
}

func (p *ports) next() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last == 0 {
		p.last = rand.IntN(portCount)
	}
	p.last++
	return firstPort + p.last%portCount
}

// tryBind returns an error if an app could not bind port. Without reuse, a port with
// lingering closed connections counts as taken, as it does for some servers.
func tryBind(port int, reuse bool) error {
	// A child forked meanwhile would keep the port bound until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(fd) }()
	if reuse {
		if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
			return err
		}
	}
	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
}
