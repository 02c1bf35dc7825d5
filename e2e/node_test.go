package e2e

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// appPath leaves out version managers' shims, which apps' users cannot reach.
const appPath = "/usr/bin:/bin:/usr/local/bin"

// node is one test's node.
type node struct {
	*rig.Node
	t        *testing.T
	visitors *http.Transport
}

// newNode returns a node that has not started. When the test ends the node is
// stopped, and must leave nothing behind.
func newNode(t *testing.T, flags ...string) *node {
	t.Helper()
	slowUnlessQuick(t)
	dir, remove, err := rig.TempDir()
	check.OK(t, err)
	// The client drops idle connections early. A node that restarts closes a connection that has been
	// quiet for 2 s, and the client would not repeat a POST that it had just sent on it.
	n := &node{t: t, visitors: &http.Transport{MaxIdleConnsPerHost: 8, IdleConnTimeout: 500 * time.Millisecond, DisableCompression: true}}
	n.Node = &rig.Node{Binary: torpor, Client: torporClient, Dir: dir, Addr: rig.OwnAddress(), Flags: append([]string{"--app-path", appPath}, flags...)}
	t.Cleanup(func() {
		n.finish(dir)
		check.OK(t, remove())
	})
	return n
}

func startNode(t *testing.T, flags ...string) *node {
	t.Helper()
	n := newNode(t, flags...)
	n.start()
	return n
}

// useCrashPoints makes the node, once started, kill itself at the point that the file names.
func (n *node) useCrashPoints(file string) {
	n.t.Helper()
	binary, err := buildWithCrashPoints()
	check.OK(n.t, err)
	n.Binary = binary
	n.Env = []string{"TORPOR_CRASH_FILE=" + file}
}

func (n *node) start() {
	n.t.Helper()
	check.OK(n.t, n.Start())
}

func (n *node) stop() {
	n.t.Helper()
	n.visitors.CloseIdleConnections()
	check.OK(n.t, n.Stop())
}

// kill ends the node once its journal holds all that has happened, so that
// what its successor finds is certain. Reading events waits for that.
func (n *node) kill() {
	n.t.Helper()
	n.run("events", "--tail", "0")
	n.Kill()
	n.visitors.CloseIdleConnections()
}

func (n *node) finish(dir string) {
	n.visitors.CloseIdleConnections()
	_ = os.RemoveAll(filepath.Join(n.Dir, "switches")) // With its switches gone, no app lingers as it stops.
	root := n.Cgroup()
	if !n.Running() && (len(rig.ProcessesIn(dir)) > 0 || check.Exists(root)) {
		if err := n.Start(); err != nil {
			n.t.Error(err)
		}
	}
	if n.Running() {
		if err := n.Stop(); err != nil {
			n.t.Error(err)
		}
	}
	for _, pid := range rig.ProcessesIn(dir) {
		n.t.Errorf("process %d outlived its node", pid)
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	if check.Exists(root) {
		n.t.Errorf("cgroup %s outlived its node", root)
	}
	output := n.Output()
	if n.t.Failed() {
		n.t.Logf("the node's last output:\n%s", output[max(0, len(output)-3000):])
	}
}

// alive reports whether a process has yet to end. Without /proc, a zombie counts.
func alive(pid int) bool {
	if runtime.GOOS == "linux" {
		return rig.HasThreads(pid)
	}
	return syscall.Kill(pid, 0) == nil
}

func (n *node) assertNothingRuns() {
	n.t.Helper()
	check.Equal(n.t, "processes left", rig.ProcessesIn(n.Dir), nil)
}

// withAndWithoutCgroups runs a test once for each way of tracking processes.
func withAndWithoutCgroups(t *testing.T, test func(*testing.T, *node)) {
	t.Run("cgroups", func(t *testing.T) {
		t.Parallel()
		n := startNode(t)
		require.Part(t, n.Cgroup() != "", "cgroups")
		test(t, n)
	})
	t.Run("sessions", func(t *testing.T) {
		t.Parallel()
		test(t, startNode(t, "--no-cgroups"))
	})
}

// run runs a command that must succeed, and returns its standard output.
func (n *node) run(args ...string) string {
	n.t.Helper()
	stdout, err := n.Run(args...)
	check.OK(n.t, err)
	return stdout
}

// exits runs a command that must end with the status, and returns its standard error.
func (n *node) exits(status int, args ...string) string {
	n.t.Helper()
	r := n.Try("", args...)
	if r.Status != status {
		n.t.Fatalf("torpor %s: got exit status %d, want %d\n%s%s", strings.Join(args, " "), r.Status, status, r.Stdout, r.Stderr)
	}
	return r.Stderr
}

// begin starts a command, and returns a function that waits for its end.
func (n *node) begin(args ...string) func() rig.Result {
	return background(func() rig.Result { return n.Try("", args...) })
}

func (n *node) api() *client.Client { return client.New(statedir.Dir(n.State())) }

func (n *node) instances() (names []name.Instance) {
	n.t.Helper()
	for _, s := range check.Decode[[]types.Status](n.t, n.run("ls", "--json")) {
		names = append(names, s.Instance)
	}
	return names
}

func (n *node) port() string { return n.Addr[strings.LastIndex(n.Addr, ":")+1:] }

// powerOff ends the node and all that it runs with no warning, and removes its cgroups, as a reboot would.
func (n *node) powerOff() {
	n.t.Helper()
	n.Kill()
	n.killLaunches()
}

// killLaunches ends all that a node has left running, and removes its cgroups.
func (n *node) killLaunches() {
	n.t.Helper()
	root := n.Cgroup()
	n.visitors.CloseIdleConnections()
	eventually(n.t, "the node's processes have gone", func() bool {
		left := rig.ProcessesIn(n.Dir)
		for _, pid := range left {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		launches, _ := filepath.Glob(filepath.Join(cmp.Or(root, n.Dir+"/none"), "*"))
		for _, dir := range append(launches, root) {
			_ = syscall.Rmdir(dir) // Most entries are files, and a cgroup may not be empty yet.
		}
		return left == nil && !check.Exists(root)
	})
}
