package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestSignalReachesTheServerBehindAShellAndNothingIsLeft(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		kinds := []string{"group"}
		if runtime.GOOS == "linux" { // Elsewhere nothing can follow a process out of its session.
			kinds = append(kinds, "session")
		}
		for _, kind := range kinds {
			a := n.deploy(kind, fmt.Sprintf(`command = "%s; echo done"`, testApp), fmt.Sprintf("env.CHILD = %q", kind))
			child := a.await("child", 1)
			a.order("sleep")
			a.assertLife("start signal exit")
			server := a.await("signal", 1)
			check.Equal(t, "signal", server.detail, "terminated")
			check.Equal(t, "server or child alive", alive(server.pid) || alive(child.pid), false)
			n.assertNothingRuns()
		}
	})
}

func TestAppThatIgnoresItsSignalIsKilledAndANewLaunchServes(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", `stop.grace = "3s"`, `stop.signal = "INT"`, `env.CHILD = "group"`)
		child := a.await("child", 1)
		a.turnOn("linger")
		ordered := time.Now()
		sleep := n.begin("sleep", "blog")
		old := a.await("signal", 1)
		check.Equal(t, "signal", old.detail, "interrupt")

		a.visit("/")
		atLeast(t, "time to the next launch", time.Since(ordered), 3*time.Second)
		check.Equal(t, "old server or child alive", alive(old.pid) || alive(child.pid), false)
		check.Equal(t, "exit status of sleep", sleep().Status, 0)
		a.assertLife("start signal start")
		a.assertHistory("wake sleep wake")
	})
}

func TestCrashTakesTheAppsChildrenWithIt(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", `env.CHILD = "group"`)
		child := a.await("child", 1)
		a.post("/crash", "once")
		a.awaitPhase(lifecycle.PhaseAsleep)
		check.Equal(t, "child alive", alive(child.pid), false)
	})
}

func TestSleepersVisitorsNeverSeeWhoTookItsPort(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog")
		var intruded atomic.Bool
		var l net.Listener
		eventually(t, "its old port is taken", func() bool {
			a.visit("/")
			a.order("sleep")
			var err error // Another test may take the port first.
			l, err = net.Listen("tcp", a.await("listen", a.count("listen")).detail)
			return err == nil
		})
		other := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { intruded.Store(true) })}
		go func() { _ = other.Serve(l) }()
		defer func() { _ = other.Close() }()

		check.Equal(t, "body", a.visit("/").body, "blog")
		check.Equal(t, "the other server was asked", intruded.Load(), false)
	})
}

func TestEachWayOfListeningSleepsWakesAndIsAdopted(t *testing.T) {
	t.Parallel()
	for title, c := range map[string]struct{ listen, below string }{
		"unix":                  {listen: "unix"},
		"fd":                    {listen: "fd"},
		"unix with a long path": {listen: "unix", below: strings.Repeat("long", 50)},
		"fd with a long path":   {listen: "fd", below: strings.Repeat("long", 50)},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			n.Dir = filepath.Join(n.Dir, c.below)
			check.OK(t, os.MkdirAll(n.Dir, 0o755))
			n.start()
			a := n.sleeper("blog", fmt.Sprintf("listen = %q", c.listen))
			env := a.environment()
			check.Equal(t, "has SOCKET", env["SOCKET"] != "", c.listen == "unix")
			check.Equal(t, "has LISTEN_FDS", env["LISTEN_FDS"] != "", c.listen == "fd")

			n.kill()
			n.start()
			a.visit("/")
			a.order("sleep")
			a.assertLife("start signal exit start signal exit")
			check.Equal(t, "socket left", check.Exists(env["SOCKET"]), false)
		})
	}
}

func TestAwakeAppIsAdoptedAndItsOutputStillReachesTheLog(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog")
		before := a.visit("/say?text=said-before")
		direct := url.URL{Scheme: "http", Host: a.await("listen", 1).detail, Path: "/say", RawQuery: "text=said-between"}
		a.order("logs") // A kill in the midst of copying a line would repeat it.
		n.kill()
		resp, err := http.Get(direct.String())
		check.OK(t, err)
		check.OK(t, resp.Body.Close())
		n.start()

		check.Equal(t, "process", a.visit("/say?text=said-after").pid(), before.pid())
		a.order("sleep")
		var said []string
		for _, word := range strings.Fields(a.order("logs")) {
			if when, ok := strings.CutPrefix(word, "said-"); ok {
				said = append(said, when)
			}
		}
		check.Equal(t, "log", said, []string{"before", "between", "after"})
		a.assertLife("start signal exit")
		a.assertHistory("wake adopt sleep")
	})
}

func TestLaunchGetsACgroupOfItsOwn(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	require.Part(t, n.Cgroup() != "", "cgroups")
	a := n.deploy("blog")
	groups := func() []string {
		files, err := filepath.Glob(filepath.Join(n.Cgroup(), "*", "cgroup.procs"))
		check.OK(t, err)
		return files
	}
	first := groups()
	if len(first) != 1 {
		t.Fatalf("got cgroups %q, want one", first)
	}
	members, err := os.ReadFile(first[0])
	check.OK(t, err)
	check.Equal(t, "members", string(members), fmt.Sprintln(a.visit("/").pid()))
	a.order("restart")
	eventually(t, "a new cgroup has replaced it", func() bool { return len(groups()) == 1 && !check.Exists(first[0]) })
}

func TestListenerOfAnotherProgramOnAFixedPortGetsNoTraffic(t *testing.T) {
	t.Parallel()
	require.Part(t, runtime.GOOS == "linux", "Linux, to look up a port's owner")
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		var intruded atomic.Bool
		other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { intruded.Store(true) }))
		defer other.Close()
		port := other.Listener.Addr().(*net.TCPAddr).Port
		a := n.app("blog", fmt.Sprintf("port = %d", port), `ready.timeout = "3s"`)
		a.turnOn("deaf")
		check.Contains(t, n.exits(1, "deploy", a.dir), fmt.Sprint(port))
		check.Equal(t, "status", a.get("/").status, http.StatusServiceUnavailable)
		check.Equal(t, "the other server was asked", intruded.Load(), false)
	})
}
