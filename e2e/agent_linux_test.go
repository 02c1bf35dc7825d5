package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// agents returns the node's processes that stream databases.
func (n *node) agents() (pids []int) {
	for _, pid := range rig.ProcessesIn(n.Dir) {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(args), "\x00stream-agent\x00") {
			pids = append(pids, pid)
		}
	}
	return pids
}

// agent returns the node's only replication agent, once that agent has sent every commit.
func (l ledger) agent() int {
	l.t.Helper()
	l.awaitStreamed()
	pids := l.node.agents()
	if len(pids) != 1 {
		l.t.Fatalf("got the agents %v, want one", pids)
	}
	return pids[0]
}

func statusField(t *testing.T, pid int, key string) string {
	t.Helper()
	_, rest, _ := strings.Cut(readText(t, fmt.Sprintf("/proc/%d/status", pid)), "\n"+key+":")
	return strings.Fields(rest)[0]
}

// openFiles returns what a process has open.
func openFiles(pid int) (targets []string) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

func TestAgentRunsAsTheAppWithNoCredentialsAndOnlyWhileThatIsAwake(t *testing.T) {
	t.Parallel()
	require.Root(t)
	require.Part(t, process.FindLandlock() > 1, "Landlock")
	n, server := startNodeOnS3(t)
	l := n.ledger("blog", replicated, `env.OF_THE_APP = "1"`)
	l.store(1)
	agent, dir := l.agent(), l.dataDir()

	info, err := os.Stat(filepath.Join(dir, "ledger.db"))
	check.OK(t, err)
	uid := info.Sys().(*syscall.Stat_t).Uid
	check.Equal(t, "the app is root", uid == 0, false)
	check.Equal(t, "the agent's uid", statusField(t, agent, "Uid"), fmt.Sprint(uid))
	check.Equal(t, "its capabilities", strings.Trim(statusField(t, agent, "CapEff"), "0"), "")
	check.Equal(t, "it can gain no privileges", statusField(t, agent, "NoNewPrivs"), "1")
	given := readText(t, fmt.Sprintf("/proc/%d/environ", agent)) + readText(t, fmt.Sprintf("/proc/%d/cmdline", agent))
	for _, secret := range []string{"AWS_", server.Getenv("AWS_SECRET_ACCESS_KEY"), server.Address(), "OF_THE_APP"} {
		check.Lacks(t, given, secret)
	}
	held := strings.Join(openFiles(agent), "\n")
	check.Contains(t, held, dir+"/ledger.db-wal")
	check.Lacks(t, held+"\n", dir+"/ledger.db\n")
	check.Lacks(t, held, "socket:")
	check.Lacks(t, held, n.private(""))

	l.order("sleep")
	n.assertNothingRuns()
	check.Lacks(t, strings.Join(openFiles(n.PID()), "\n"), dir)
	check.Equal(t, "a sleeper's files", filesIn(t, dir), []string{dir + "/ledger.db"})
}

func TestSleeperCostsNoGoroutine(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", replicated, `data.park_after = "1h"`)
	l.store(1)
	l.awaitStreamed()
	l.order("sleep")
	check.Equal(t, "the copy is current", l.status().Replication.Current, true)
	pid := n.PID()
	check.OK(t, syscall.Kill(pid, syscall.SIGQUIT)) // Go prints every goroutine, and exits.
	eventually(t, "the node has exited", func() bool { return !alive(pid) })
	n.Kill()
	// One goroutine runs the scheduled work, one looks for instances' first files, and one for data to salvage.
	const loop = "internal/data/datadir.(*Service).Run"
	check.Equal(t, "loops of the data service", strings.Count(n.Output(), loop), 3)
	for stack := range strings.SplitSeq(n.Output(), "\n\n") {
		// A goroutine that is running or runnable may have finished its work and not yet exited.
		if head, _, _ := strings.Cut(stack, "\n"); !strings.Contains(stack, loop) && !strings.Contains(head, "[runn") {
			check.Lacks(t, stack, "internal/data/datadir.")
			check.Lacks(t, stack, "internal/data/walstream.")
		}
	}
}

func TestAgentThatDiesIsReplacedAndNothingIsLost(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", replicated)
	l.store(1)
	killed := l.agent()
	check.OK(t, syscall.Kill(killed, syscall.SIGKILL))
	l.store(2)
	check.Equal(t, "it is the same agent", l.agent() == killed, false)
	l.loseData()
	l.assertHas("1 2", "")
}
