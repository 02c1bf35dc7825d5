package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestOldProcessLeavesOnceItsSuccessorIsKilledSoThatSystemdNotices(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	manager, err := net.ListenPacket("unixgram", filepath.Join(n.Dir, "notify"))
	check.OK(t, err)
	defer func() { _ = manager.Close() }()
	n.Env = []string{fmt.Sprint("NOTIFY_SOCKET=", manager.LocalAddr())}
	n.start()
	a, old := n.deploy("blog", `deploy.drain = "1h"`), n.PID()
	a.openSocket()
	n.upgrade()
	check.OK(t, syscall.Kill(n.PID(), syscall.SIGKILL))
	eventually(t, "the old process has left", func() bool { return !alive(old) })
	n.Kill()
}
