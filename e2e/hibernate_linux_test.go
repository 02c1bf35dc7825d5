package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/swapfile"
)

const (
	hibernatesSoon = `sleep.hibernate = "50ms"`
	// heavy makes the test app large, and slow to start, as an app must be for hibernation to be worth it.
	heavy   = `env.BALLAST_MIB = "48"`
	ballast = 48 << 20
)

// TestHibernation is not parallel, so that it gives up the machine's swap as soon as it can.
func TestHibernation(t *testing.T) {
	swap := swapfile.ForTest(t, 1<<30)
	t.Run("together", func(t *testing.T) {
		for title, test := range map[string]func(*testing.T){
			"whatever wants it gets the same process": hibernatorResumesForWhateverWantsIt,
			"the first resume is learned ahead":       firstResumeIsLearned,
			"kills in mid page-out":                   killsInMidPageOutLoseNothing,
			"visitors in mid page-out":                visitorsInMidPageOutLoseNothing,
			"a container":                             containerHibernates,
			"replicas":                                replicasHibernate,
			"PostgreSQL with its app":                 dependencyHibernatesWithItsApp,
			"a shared dependency":                     sharedDependencyStaysAwake,
			"streams through another node":            streamsAreKeptThroughAnyNode,
			"a snapshot, a deploy and a move":         hibernatorKeepsItsData,
			"a deploy to tenants":                     tenantsHibernateUntilTheirTurn,
			"gunicorn's workers":                      func(t *testing.T) { serverLosesNoWorker(t, watchdogs["gunicorn"], lifecycle.PhaseHibernating) },
			"uWSGI's workers":                         func(t *testing.T) { serverLosesNoWorker(t, watchdogs["uWSGI"], lifecycle.PhaseHibernating) },
			"a budget":                                budgetHibernatesBeforeItStops,
		} {
			t.Run(title, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	t.Run("swap that is turned off, and swap that fills", func(t *testing.T) { swapComesAndGoes(t, swap) })
}

// awaitHibernating returns once the kernel has the processes frozen and their memory in swap.
func (a *app) awaitHibernating(pids ...int) {
	a.t.Helper()
	eventually(a.t, a.name+" has given its memory back", func() bool {
		return a.status().Phase == lifecycle.PhaseHibernating && !slices.ContainsFunc(pids, func(pid int) bool {
			resident, swapped := memory.Process(pid).Private()
			return !a.node.isFrozen(pid) || resident > swapped/20 || cgroup.AccountOf(pid).Charge().Total > 4<<20
		})
	})
}

// awaitLearned returns once a process has been paged out with its working set known.
func (a *app) awaitLearned(pid int) {
	a.t.Helper()
	eventually(a.t, "the working set is recorded", func() bool {
		found, _ := filepath.Glob(filepath.Join(a.node.State(), "run", "*", "*", runner.WorkingSetDir, strconv.Itoa(pid)))
		return found != nil
	})
	a.awaitHibernating(pid)
}

func hibernatorResumesForWhateverWantsIt(t *testing.T) {
	n := startNode(t)
	a := n.deploy("blog", hibernatesSoon, heavy, `limits.memory = "300MiB"`, `sleep.ignore = [{ path = "/healthz" }]`, `sleep.streams = "keep"`,
		sweep(rarely, `path = "/tick"`))
	server := a.visit("/").pid()
	a.openSocket() // The restart closes it.
	a.awaitLearned(server)
	resumes := len(a.eventsOf(lifecycle.PagedIn))
	for _, leave := range []func(){
		func() { answered(t, a.get("/healthz"), http.StatusOK, "ignored") },
		func() { check.Contains(t, a.order("why"), "blog is hibernating") },
		func() { check.OK(t, n.Leave()); n.start() },
		func() { check.OK(t, n.Upgrade()) },
		func() { n.kill(); n.start() },
	} {
		leave()
		check.Equal(t, "the phase", a.status().Phase, lifecycle.PhaseHibernating)
		a.awaitHibernating(server)
	}
	check.Equal(t, "resumes", len(a.eventsOf(lifecycle.PagedIn)), resumes)

	for _, want := range []func(){
		func() { check.Equal(t, "process", served(t, a.post("/deliver?n=1", "payload")).pid(), server) },
		func() { check.Contains(t, n.run("schedule", "run", "blog", "sweep"), "200") },
		func() { n.run("exec", "blog", "--", "true") },
	} {
		want()
		a.awaitHibernating(server)
	}
	var savings types.AppSavings
	eventually(t, "savings count what has been given back", func() bool {
		savings = check.Decode[types.Savings](t, n.run("savings", "--json")).Apps[0]
		return savings.Hibernating == 1 && savings.InUseBytes < ballast/10
	})
	check.Equal(t, "savings count it whole if always on", savings.AlwaysOnBytes != nil && *savings.AlwaysOnBytes > ballast/2, true)
	check.Equal(t, "savings have the time of a resume", savings.ResumeMS != nil, true)
	check.Contains(t, n.run("events", "blog"), "resumed in ")
	a.order("stop")
	a.assertLife("start signal exit")
}

func firstResumeIsLearned(t *testing.T) {
	a := startNode(t).deploy("blog", hibernatesSoon, heavy, `sleep.working = "ignore"`)
	server := a.await("start", 1).pid
	majorFaults := func() int {
		const field = 9
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", server))
		faults, err := strconv.Atoi(runner.StatFields(string(stat))[field])
		check.OK(t, err)
		return faults
	}
	a.awaitLearned(server)
	unlearned := majorFaults()
	check.Equal(t, "process", a.visit("/").pid(), server)
	if learned := majorFaults() - unlearned; learned > unlearned/4 {
		t.Errorf("the first visit took %d major faults, and the rehearsal %d", learned, unlearned)
	}
}

func killsInMidPageOutLoseNothing(t *testing.T) {
	n := startNode(t)
	a := n.deploy("blog", hibernatesSoon, heavy)
	awaitPageOut := func(pid int) {
		t.Helper()
		_, before := memory.Process(pid).Private()
		eventually(t, "a page-out has begun", func() bool {
			_, swapped := memory.Process(pid).Private()
			return swapped > before || swapped > ballast
		})
	}
	server := a.visit("/").pid()
	awaitPageOut(server)
	n.kill()
	n.start()
	a.awaitHibernating(server)
	check.Equal(t, "process", a.visit("/").pid(), server)

	a.order("restart")
	server = a.visit("/").pid()
	awaitPageOut(server)
	check.OK(t, syscall.Kill(server, syscall.SIGKILL))
	a.awaitEvent(lifecycle.Crashed, 1)
	a.awaitHibernating(a.visit("/").pid())
}

func visitorsInMidPageOutLoseNothing(t *testing.T) {
	a := startNode(t).deploy("blog", `sleep.hibernate = "10ms"`, heavy, `sleep.working = "ignore"`)
	visitors := startSampler(t, 1, func(number int) reply {
		time.Sleep(time.Duration(number%20) * 10 * time.Millisecond) // The pause varies so that requests meet each moment of a page-out.
		return a.post("/deliver?n="+strconv.Itoa(number), "payload")
	})
	for n, swap := range []string{"overlap", "hold"} {
		a.awaitEvent(lifecycle.Napped, 15*(n+1))
		a.deploy("--swap", swap)
	}
	a.assertDeliveredOnce(visitors.stop())
}

func containerHibernates(t *testing.T) {
	n := startDockerNode(t)
	a := n.container("blog", hibernatesSoon, heavy, `limits.memory = "300MiB"`)
	a.deploy()
	for _, between := range []func(){func() {}, func() { n.kill(); n.start() }, func() {}} {
		a.visit("/")
		eventually(t, "it is paused, and has given its memory back", func() bool {
			s := check.Decode[types.Savings](t, n.run("savings", "--json")).Apps[0]
			isPaused := slices.Equal(slices.Collect(maps.Values(n.states())), []container.ContainerState{container.StatePaused})
			return isPaused && s.Hibernating == 1 && s.InUseBytes > 0 && s.InUseBytes < ballast/10
		})
		between()
	}
	a.order("sleep")
	a.assertLife("start signal exit")
}

func replicasHibernate(t *testing.T) {
	n := startNode(t)
	a := n.deploy("blog", hibernatesSoon, heavy, `scale = { min = 2, max = 2 }`)
	replicas := []int{a.await("start", 1).pid, a.await("start", 2).pid}
	for _, pid := range replicas {
		a.awaitLearned(pid)
	}
	a.awaitHibernating(replicas...)
	check.OK(t, n.Upgrade())
	check.Equal(t, "the phase", a.status().Phase, lifecycle.PhaseHibernating)
	got := []int{a.visit("/").pid(), a.visit("/").pid()}
	check.Equal(t, "the replicas that answer", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(replicas)))
}

// sessionApp keeps one connection to PostgreSQL for good, and answers with the ID of the backend.
const sessionApp = `
import os, subprocess
env = os.environ
psql = subprocess.Popen([env["PSQL"], "-XAtq", "-h", env["DB_HOST"], "-p", env["DB_PORT"], "-U", "postgres"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
def application(environ, start_response):
    psql.stdin.write(b"select pg_backend_pid();\n")
    start_response("200 OK", [])
    return [psql.stdout.readline().strip()]
`

func dependencyHibernatesWithItsApp(t *testing.T) {
	needProgram(t, "gunicorn")
	n := startNode(t)
	db, bin, _ := n.postgres()
	web := n.app("web", needsDB, hibernatesSoon, `sleep.max_frozen = "3s"`, `env.PGPASSWORD = "secret"`, fmt.Sprintf(`env.PSQL = "%s/psql"`, bin),
		`command = "exec gunicorn --bind $HOST:$PORT app"`)
	web.writeAll(tree{"app.py": sessionApp})
	web.deploy()
	backend, err := strconv.Atoi(web.visit("/").body)
	check.OK(t, err)
	upgrade := func() {
		n.upgrade()
		n.awaitOneProcess()
	}
	for _, between := range []func(){func() {}, func() { time.Sleep(4 * time.Second) }, upgrade, upgrade} {
		web.awaitHibernating()
		db.awaitHibernating(backend)
		between()
		check.Equal(t, "the backend", web.visit("/").body, strconv.Itoa(backend))
	}
	db.awaitLearned(backend)
	web.order("sleep")
	db.awaitPhase(lifecycle.PhaseAwake)
}

func sharedDependencyStaysAwake(t *testing.T) {
	n := startNode(t)
	own, shared := n.database("own", heavy), n.database("shared", hibernatesSoon)
	web := n.deploy("web", hibernatesSoon, heavy, `needs = ["own", { app = "shared", shared = true }]`)
	server := web.visit("/").pid()
	web.awaitLearned(server)
	own.awaitHibernating()
	check.Equal(t, "the shared one", shared.status().Phase, lifecycle.PhaseAwake)

	dependency := own.await("start", own.count("start")).pid
	own.awaitLearned(dependency)
	web.awaitHibernating(server)
	resumes := len(own.eventsOf(lifecycle.PagedIn))
	check.OK(t, n.Upgrade())
	own.awaitHibernating(dependency)
	check.Equal(t, "resumes of the dependency in an upgrade", len(own.eventsOf(lifecycle.PagedIn)), resumes)
	web.visit("/")
	check.Equal(t, "why it resumed", own.awaitEvent(lifecycle.PagedIn, resumes+1).Cause, lifecycle.ByNeed)
}

func streamsAreKeptThroughAnyNode(t *testing.T) {
	c := startCluster(t, 2)
	a := c.nodes[0].deploy("chat", hibernatesSoon, heavy, `sleep.streams = "keep"`, `sleep.idle = "2s"`)
	a.moveTo(c.nodes[0])
	finish := a.on(c.nodes[1]).beginSlow("text/event-stream")
	near, far := a.openSocket(), a.on(c.nodes[1]).openSocket()
	server := a.visit("/").pid()
	a.awaitLearned(server)
	time.Sleep(3 * time.Second)
	a.awaitHibernating(server)
	check.Contains(t, a.order("why"), "3 connections are open")
	assertEchoes(t, near)
	a.awaitHibernating(server)
	assertEchoes(t, far)

	a.awaitHibernating(server)
	a.turnOff("hold")
	check.OK(t, near.CloseNow())
	a.await("socket-closed", 1)
	a.visit("/")
	finish()
	check.OK(t, far.CloseNow())
	a.awaitPhase(lifecycle.PhaseAsleep)
	check.Equal(t, "exits", a.count("exit"), a.count("start"))
}

func hibernatorKeepsItsData(t *testing.T) {
	c := startCluster(t, 2)
	l := c.nodes[0].ledger("shop", replicated, hibernatesSoon)
	l.moveTo(c.nodes[0])
	for number, change := range []func(){
		func() { l.snapshot() },
		func() { l.deploy("--swap", "hold") },
		func() { l.moveTo(c.nodes[1]) },
		func() { l.order("stop"); l.order("start") },
	} {
		l.store(number)
		l.awaitPhase(lifecycle.PhaseHibernating)
		change()
	}
	l.assertHas("0 1 2 3", "")
}

func tenantsHibernateUntilTheirTurn(t *testing.T) {
	a := startNode(t).deploy("blog", hibernatesSoon, heavy, `deploy.concurrency = 1`)
	all := []*app{a, a.add("first"), a.add("second")}
	for _, tenant := range all {
		tenant.awaitLearned(tenant.visit("/").pid())
	}
	a.turnOn("unready")
	deployed := a.node.begin("deploy", a.dir)
	eventually(t, "one tenant tries the release", func() bool { return slices.ContainsFunc(all, func(a *app) bool { return a.count("start") == 2 }) })
	waiting := slices.DeleteFunc(slices.Clone(all), func(a *app) bool { return a.status().Phase != lifecycle.PhaseHibernating })
	check.Equal(t, "tenants that hibernate meanwhile", len(waiting), 2)
	waiting[0].assertServes("v1")
	a.turnOff("unready")
	check.Equal(t, "the deploy's status", deployed().Status, 0)
	for _, tenant := range all {
		tenant.awaitGood(2)
	}
}

func budgetHibernatesBeforeItStops(t *testing.T) {
	n := startNode(t, "--memory-budget", "100MiB")
	plain := n.deploy("plain", heavy)
	bear := n.deploy("bear", heavy, `sleep.hibernate = "10m"`)
	check.Equal(t, "why it hibernated", bear.awaitEvent(lifecycle.Hibernated, 1).Cause, lifecycle.ByMemory)
	check.Equal(t, "the older app, which cannot", plain.status().Phase, lifecycle.PhaseAwake)
}

func swapComesAndGoes(t *testing.T, swap *swapfile.File) {
	n := startNode(t)
	a := n.deploy("blog", hibernatesSoon, heavy)
	server := a.visit("/").pid()
	a.awaitLearned(server)
	check.Contains(t, n.Try("", "doctor").Stdout, "small reads a second")

	check.OK(t, swap.Resize(0))
	require.Part(t, memory.Read().Swap == 0, "a machine with no swap of its own")
	a.awaitPhase(lifecycle.PhaseNapping)
	check.Contains(t, a.order("status"), "It naps instead of hibernating: the machine has no swap")
	check.Equal(t, "process", a.visit("/").pid(), server)
	a.awaitPhase(lifecycle.PhaseNapping)

	check.OK(t, swap.Resize(ballast*7/4))
	a.awaitHibernating(server)
	newer := a.add("newer")
	server = newer.visit("/").pid()
	check.Equal(t, "why the oldest slept", a.awaitEvent(lifecycle.Slept, 1).Cause, lifecycle.ByMemory)
	a.assertLife("start signal exit")
	newer.awaitHibernating(server)
	check.Equal(t, "process", newer.visit("/").pid(), server)
}
