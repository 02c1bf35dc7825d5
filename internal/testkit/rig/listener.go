package rig

import (
	"cmp"
	"errors"
	"net"
	"os"
	"os/exec"
)

// OpenListener opens the edge's listener here, as systemd would, and has every
// later start pass it to the node. Call release once the node has been stopped.
func (n *Node) OpenListener() (release func() error, _ error) {
	l, err := net.Listen("tcp", cmp.Or(n.Addr, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	n.Addr = l.Addr().String()
	n.listener, err = l.(*net.TCPListener).File()
	return n.listener.Close, errors.Join(err, l.Close())
}

// passListener makes cmd get the listener from OpenListener, if there is one.
func (n *Node) passListener(cmd *exec.Cmd) {
	if n.listener == nil {
		return
	}
	cmd.ExtraFiles = []*os.File{n.listener}
	cmd.Env = append(cmd.Env, "LISTEN_FDS=1", "LISTEN_FDNAMES=http")
	// Only the new process knows its id before the node runs.
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `export LISTEN_PID=$$; exec "$@"`, "sh"}, cmd.Args...)
}
