package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/sys/terminal"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// session is `torpor exec -it` on a user's terminal.
type session struct {
	t                  *testing.T
	client             *exec.Cmd
	controller, device *os.File
	modes              unix.Termios // the terminal's, before the command

	mu     sync.Mutex // guards screen
	screen []byte
}

func (n *node) openTerminal(instance string, command ...string) *session {
	t := n.t
	t.Helper()
	controller, device, err := terminal.Open(terminal.Size{Rows: 30, Columns: 100})
	check.OK(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	s := &session{t: t, controller: controller, device: device, client: n.Command(ctx, append([]string{"exec", "-it", instance, "--"}, command...)...)}
	s.modes = s.readModes()
	s.client.Env = append(s.client.Env, "TERM=vt220")
	s.client.Stdin, s.client.Stdout, s.client.Stderr = device, device, device
	s.client.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check.OK(t, s.client.Start())
	var reader sync.WaitGroup
	reader.Go(s.read)
	t.Cleanup(func() {
		cancel()
		_ = s.client.Wait() // The test may have waited already.
		_, _ = controller.Close(), device.Close()
		reader.Wait()
		if t.Failed() {
			t.Logf("the screen: %q", s.screen)
		}
	})
	return s
}

func (s *session) read() {
	for buffer := make([]byte, 4096); ; {
		n, err := s.controller.Read(buffer)
		if err != nil {
			return
		}
		s.mu.Lock()
		s.screen = append(s.screen, buffer[:n]...)
		s.mu.Unlock()
	}
}

func (s *session) readModes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(s.device.Fd()), unix.TCGETS)
	check.OK(s.t, err)
	return *modes
}

func (s *session) await(text string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("the screen shows %q", text), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return strings.Contains(string(s.screen), text)
	})
}

func (s *session) press(keys string) {
	s.t.Helper()
	_, err := s.controller.WriteString(keys)
	check.OK(s.t, err)
}

func (s *session) assertEnds(status int) {
	s.t.Helper()
	_ = s.client.Wait() // The state has the status.
	check.Equal(s.t, "exit status", s.client.ProcessState.ExitCode(), status)
	check.Equal(s.t, "the terminal's modes", s.readModes(), s.modes)
}

// assertHasTerminals checks size, keys, signals and exit status. The instance must have sh, cat and stty.
func assertHasTerminals(t *testing.T, caller *node, a *app) {
	s := caller.openTerminal(a.name, "sh", "-c", `echo "ready on $TERM"; read -r line; echo "got $line at $(stty size </dev/tty)"
		trap 'stty size; exit 7' WINCH; echo waiting; while :; do read -r line; done`)
	s.await("ready on vt220\r\n")
	s.press("ab\x7fc\r")
	s.await("got ac at 30 100\r\nwaiting")
	check.OK(t, terminal.Resize(s.controller, terminal.Size{Rows: 41, Columns: 132}))
	s.await("41 132")
	s.assertEnds(7)

	s = caller.openTerminal(a.name, "sh", "-c", "echo ready; exec cat")
	s.await("ready")
	s.press("\x10") // Docker's own client keeps Ctrl-P for itself.
	s.await("^P")
	s.press("\x03")
	s.assertEnds(128 + int(syscall.SIGINT))

	s = caller.openTerminal(a.name, "sh", "-c", `i=0; while [ $i -lt 3000 ]; do i=$((i+1)); echo "line $i"; done`)
	s.assertEnds(0)
	s.await("line 2999\r\nline 3000\r\n")

	s = caller.openTerminal(a.name, "sh", "-c", `trap '' TERM; trap 'echo >$DATA_DIR/hung-up; exit' HUP; echo ready; while :; do read -r line; done`)
	s.await("ready")
	check.OK(t, s.client.Process.Signal(syscall.SIGTERM))
	s.assertEnds(1)
	eventually(t, "the command has been hung up on", func() bool { return check.Exists(a.dataDir() + "/hung-up") })
	eventually(t, "the command has ended", func() bool { return !slices.Contains(a.awakeBecause(), lifecycle.AwakeExec) })
}

func TestProcessGetsATerminal(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	assertHasTerminals(t, n, n.sleeper("blog"))
	check.Contains(t, n.exits(2, "exec", "-it", "blog", "--", "sh"), "standard input is not one")
	s := n.openTerminal("blog", "no-such-program")
	s.assertEnds(1)
	s.await("no-such-program")
}

func TestShellOnATerminalHasJobControl(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(_ *testing.T, n *node) {
		n.deploy("blog", `env.PS1 = "prompt>"`)
		s := n.openTerminal("blog", "sh")
		s.await("prompt>")
		s.press("sh -c 'echo $((6*7)); exec cat'\r")
		s.await("42")
		s.press("\x1a") // Ctrl-Z
		s.await("Stopped")
		s.press("kill -9 %1; wait; exit 3\r")
		s.await("exit 3")
		s.press("exit 3\r") // The shell may refuse the first, while it takes the job for stopped.
		s.assertEnds(3)
	})
}

func TestContainerGetsATerminal(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	n.image = n.engine.Make(dockertest.Image{
		Programs: []string{"/bin/sh", "/bin/cat", "/bin/stty", testApp}, Changes: []string{fmt.Sprintf("CMD [%q]", testApp), "EXPOSE 3000"},
	})
	a := n.container("blog")
	a.deploy()
	assertHasTerminals(t, n.node, a)
}

func TestTerminalIsReachedThroughTheAPIOfAnotherNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	here, other := c.add("--api", rig.OwnAddress()), c.add()
	c.awaitAllUp()
	a := here.deploy("blog")
	a.moveTo(other)
	assertHasTerminals(t, here.bearer("laptop").remote(), a)
}

func TestTerminalRefusesBadInput(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	n.deploy("blog")
	ci := n.bearer("ci")
	const call = "/v1/apps/blog/instances/-/terminal?arg=cat"
	check.Contains(t, ci.expect(http.StatusBadRequest, http.MethodPost, call+"&rows=many", ""), "from 1 to 65535")
	check.Contains(t, ci.expect(http.StatusBadRequest, http.MethodPost, call+"&term=a%0Ab", ""), "not a type of terminal")
	for body, want := range map[string]string{
		"ls\n": "one JSON object a line", `{"size": {"rows": 70000, "columns": 1}}`: "from 1 to 65535", strings.Repeat(" ", 65<<10): "limit of 64 KiB",
	} {
		check.Contains(t, ci.expect(http.StatusOK, http.MethodPost, call, body), `"error"`, want)
	}
}
