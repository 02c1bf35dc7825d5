package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const napsSoon = `sleep.nap = "50ms"`

// isFrozen asks the kernel, and not the node.
func (n *node) isFrozen(pid int) bool {
	if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); strings.Contains(string(stat), ") T ") {
		return true
	}
	if n.Cgroup() == "" {
		return false
	}
	groups, _ := cgroup.Group(n.Cgroup()).Children() // A cgroup may be removed while they are listed.
	return slices.ContainsFunc(groups, func(g cgroup.Group) bool {
		pids, _ := g.Processes()
		events, _ := os.ReadFile(filepath.Join(string(g), "cgroup.events"))
		return slices.Contains(pids, pid) && strings.Contains(string(events), "frozen 1")
	})
}

func (a *app) awaitFrozen(pids ...int) {
	a.t.Helper()
	a.awaitPhase(lifecycle.PhaseNapping)
	for _, pid := range pids {
		eventually(a.t, "the process is frozen", func() bool { return a.node.isFrozen(pid) })
	}
}

func TestNapperIsFrozenAndWhateverWantsItThawsIt(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", napsSoon, `sleep.ignore = [{ path = "/healthz" }]`, sweep(rarely, `path = "/tick"`),
			fmt.Sprintf(`worker = [{ name = "mailer", command = [%q, "worker"] }]`, testApp))
		finish := a.beginSlow("text/plain") // The open request keeps a nap from freezing the worker as it starts.
		worker := a.await("worker", 1).pid
		a.turnOff("hold")
		finish()
		server := a.visit("/").pid()
		for _, want := range []func(){
			func() { answered(t, a.get("/healthz"), http.StatusOK, "ignored") },
			func() { check.Equal(t, "process", served(t, a.post("/deliver?n=1", "payload")).pid(), server) },
			func() { check.Contains(t, n.run("schedule", "run", "blog", "sweep"), "200") },
			func() { check.Contains(t, a.order("why"), "blog is napping") },
			func() { n.run("exec", "blog", "--", "true") },
			func() { check.OK(t, n.Upgrade()); a.visit("/") },
			func() { n.kill(); n.start(); a.visit("/") },
		} {
			a.awaitFrozen(server, worker)
			want()
		}
		a.awaitFrozen(server, worker)
		a.order("stop")
		a.assertLife("start signal exit")
		check.Equal(t, "signals to the worker", a.count("worker-signal"), 1)

		a.order("start")
		server = a.visit("/").pid()
		a.awaitFrozen(server)
		check.OK(t, syscall.Kill(server, syscall.SIGKILL))
		a.awaitEvent(lifecycle.Crashed, 1)
		a.visit("/")
	})
}

func TestNapsAndSwapsUnderRequestsLoseNone(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", `sleep.nap = "10ms"`, `sleep.working = "ignore"`) // A measurement would outlast the gaps.
	visitors := startSampler(t, 1, func(number int) reply {
		time.Sleep(time.Duration(number%20) * time.Millisecond) // The pause varies so that requests meet each moment of a freeze.
		return a.post("/deliver?n="+strconv.Itoa(number), "payload")
	})
	for n, swap := range []string{"overlap", "hold", "overlap"} {
		a.awaitEvent(lifecycle.Thawed, 10*(n+1))
		a.deploy("--swap", swap)
	}
	a.assertDeliveredOnce(visitors.stop())

	a.configure(napsSoon, `sleep.idle = "1s"`)
	a.deploy()
	a.awaitPhase(lifecycle.PhaseAsleep)
	check.Equal(t, "exits", a.count("exit"), a.count("start"))
}

func TestNapOutlastsAnH2CAppsIdleTimeout(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("grpc", `protocol = "h2c"`, `sleep.nap = "10ms"`, `env.IDLE_TIMEOUT = "300ms"`)
	for number := range 12 {
		a.awaitFrozen(served(t, a.post("/deliver?n="+strconv.Itoa(number), "payload")).pid())
		time.Sleep(300 * time.Millisecond)
	}
}

func TestContainerNapsByPause(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a := n.container("blog", napsSoon)
	a.deploy()
	for _, between := range []func(){func() {}, func() { n.kill(); n.start() }, func() {}} {
		a.visit("/")
		eventually(t, "it is paused", func() bool {
			return slices.Equal(slices.Collect(maps.Values(n.states())), []container.ContainerState{container.StatePaused})
		})
		between()
	}
	a.order("sleep")
	a.assertLife("start signal exit")
}

func TestNapDoesNotKeepACommitFromTheBucket(t *testing.T) {
	t.Parallel()
	l := startNode(t).ledger("blog", replicated, `sleep.nap = "10ms"`, `sleep.idle = "never"`)
	l.store(1)
	l.awaitPhase(lifecycle.PhaseNapping)
	l.awaitStreamed()
	l.order("restart")
	served(t, l.post("/lock", ""))
	l.awaitPhase(lifecycle.PhaseNapping) // The app naps while it holds the write lock.
	l.awaitStreamed()
	l.loseData()
	l.assertHas("1 7", "")
}

func TestBudgetHasIdleInstancesSleepEarlyAndLosesNoRequest(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--memory-budget", "1MiB") // No instance fits in the budget, so they run one at a time.
	a := n.deploy("blog")
	first, second := a.add("first"), a.add("second")
	visits := []func() reply{first.beginVisit("/"), second.beginVisit("/")}
	served(t, visits[0]())
	served(t, visits[1]())
	a.awaitPhase(lifecycle.PhaseAsleep)
	check.Equal(t, "why it slept", a.awaitEvent(lifecycle.Slept, 1).Cause, lifecycle.ByMemory)
	a.assertLife("start signal exit")
}

func TestBudgetCountsAppsThatDeploysHaveStarted(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--memory-budget", "1MiB")
	first := n.deploy("first")
	n.deploy("second")
	check.Equal(t, "why it slept", first.awaitEvent(lifecycle.Slept, 1).Cause, lifecycle.ByMemory)
}

func TestFirstRunInHoldModeWaitsForRoomLikeAnyWake(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--memory-budget", "1MiB")
	n.deploy("busy", `sleep.idle = "never"`)
	eventually(t, "the busy app is known to fill the budget", func() bool {
		return check.Decode[types.Savings](t, n.run("savings", "--json")).InUseBytes > 1<<20
	})
	a := n.app("blog", byHold)
	a.deploy("--no-wake")
	a.visit("/")
	check.Contains(t, a.order("logs"), "beyond the memory budget")
}
