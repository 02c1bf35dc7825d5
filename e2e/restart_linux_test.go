package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOldProcessLeavesOnceItsSuccessorIsKilledSoThatSystemdNotices(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	manager, err := net.ListenPacket("unixgram", filepath.Join(n.Dir, "notify"))
	must(t, err)
	defer func() { _ = manager.Close() }()
	n.Env = []string{fmt.Sprint("NOTIFY_SOCKET=", manager.LocalAddr())}
	n.start()
	a, old := n.deploy("blog", `deploy.drain = "1h"`), n.PID()
	a.openSocket()
	n.upgrade()
	must(t, syscall.Kill(n.PID(), syscall.SIGKILL))
	eventually(t, "the old process has left", func() bool { return !alive(old) })
	n.Kill()
}
