package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestFirstVisitorWaitsForReadinessAndNotForTheListener(t *testing.T) {
	t.Parallel()
	quick(t)
	a := startNode(t).sleeper("blog")
	a.turnOn("unready")
	probes := a.count("probe")
	visit := a.beginVisit("/deliver")

	// If the pause between probes kept growing, there would never be this many.
	a.await("probe", probes+100)
	check.Equal(t, "deliveries while unready", a.count("delivery"), 0)
	a.turnOff("unready")
	check.Contains(t, served(t, visit()).header.Get("Server-Timing"), "wake;dur=")
	check.Equal(t, "Server-Timing once awake", a.visit("/").header.Get("Server-Timing"), "")
	a.assertHistory("wake sleep wake")
}

func TestLargePostToASleeperIsDeliveredIntactOnce(t *testing.T) {
	t.Parallel()
	quick(t)
	a := startNode(t).deploy("blog")
	body := make([]byte, 5<<20)
	_, _ = rand.Read(body) // rand.Read never fails.
	for _, c := range []struct {
		name    string
		body    io.Reader
		headers []string
	}{
		{"length", bytes.NewReader(body), nil},
		{"chunked", io.MultiReader(bytes.NewReader(body)), nil},
		{"expect", bytes.NewReader(body), []string{"Expect", "100-continue"}},
	} {
		a.order("sleep")
		r := served(t, a.node.send(http.MethodPost, a.host, "/deliver?n="+c.name, c.body, c.headers...))
		check.Equal(t, "digest with "+c.name, r.body, fmt.Sprintf("%x", sha256.Sum256(body)))
	}
	check.Equal(t, "deliveries", a.count("delivery"), 3)
}

func TestRequestsAcrossTheIdleDeadlineAreEachServedOnce(t *testing.T) {
	t.Parallel()
	base := startNode(t).app("blog", `sleep.idle = "100ms"`)
	base.deploy("--no-wake")
	const instances, each = 10, 20
	sweeps := make(map[*app]func() []sample)
	for i := range instances {
		a := base.add("t" + strconv.Itoa(i))
		visitor := a.startPosting(0)
		sweeps[a] = background(func() []sample {
			for step := range each {
				visitor.once()
				time.Sleep(90*time.Millisecond + time.Duration(step*instances+i)*100*time.Microsecond)
			}
			return visitor.stop()
		})
	}
	for a, sweep := range sweeps {
		a.assertDeliveredOnce(sweep())
		a.awaitPhase(lifecycle.PhaseAsleep)
		a.assertLife(strings.TrimSpace(strings.Repeat("start signal exit ", a.count("start"))))
	}
}

func TestMissingCommandIsNamed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for appName, command := range map[string]string{"array": `["no-such-server"]`, "shell": `"no-such-server --port $PORT"`} {
		a := n.app(appName, "command = "+command, `wake.max_wait = "10m"`)
		check.Contains(t, n.exits(1, "deploy", a.dir), "no-such-server", "not found")
		answered(t, a.get("/"), http.StatusServiceUnavailable, "wake-failed")
		check.Contains(t, a.order("why"), "no-such-server", "not found")
		check.Contains(t, a.order("logs"), "no-such-server", "not found")
	}
}

func TestWaiterThatHangsUpLeavesAndTheInstanceSleepsAgain(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog", `sleep.idle = "100ms"`, `wake.max_wait = "10m"`)
	a.turnOn("unready")
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { _, _ = a.node.open(ctx, http.MethodPost, a.host, "/deliver", strings.NewReader("gone")) }()
	a.awaitWaiting(1)
	hangUp()
	a.awaitWaiting(0)

	a.turnOff("unready")
	a.awaitPhase(lifecycle.PhaseAsleep)
	a.assertHistory("wake sleep wake sleep")
	check.Equal(t, "deliveries", a.count("delivery"), 0)
}

func TestRequestPastTheWaitingLimitIsRefused(t *testing.T) {
	t.Parallel()
	a := startNode(t, "--max-waiting-instance", "2").sleeper("blog")
	a.turnOn("unready")
	first, second := a.beginVisit("/"), a.beginVisit("/")
	a.awaitWaiting(2)
	answered(t, a.get("/"), http.StatusServiceUnavailable, "overloaded")
	a.turnOff("unready")
	served(t, first())
	served(t, second())
}

func TestOnlyANavigationGetsTheWakingPage(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog", `wake.page_after = "200ms"`)
	a.turnOn("unready")
	others := []func() reply{
		a.beginVisit("/"),
		background(func() reply { return a.post("/", "a=form", browser...) }),
		background(func() reply { return a.get("/", "Accept", "text/html", "Sec-Fetch-Mode", "cors") }),
	}
	a.awaitWaiting(len(others))

	began := time.Now()
	page := a.get("/", browser...)
	atLeast(t, "time before the page", time.Since(began), 200*time.Millisecond)
	answered(t, page, http.StatusServiceUnavailable, "waking")
	check.Equal(t, "Retry-After", page.header.Get("Retry-After"), "5")
	check.Contains(t, page.body, "waking up", `http-equiv="refresh"`)
	check.Lacks(t, page.body, "<script")
	answered(t, a.node.send(http.MethodHead, a.host, "/", nil, browser...), http.StatusServiceUnavailable, "waking")

	a.turnOff("unready")
	for _, other := range others {
		served(t, other())
	}
	served(t, a.get("/", browser...))
}

func TestCrashedAppIsStartedAgainByTheNextRequest(t *testing.T) {
	t.Parallel()
	quick(t)
	a := startNode(t).deploy("blog")
	answered(t, a.post("/crash", "once"), http.StatusBadGateway, "upstream")
	a.awaitPhase(lifecycle.PhaseAsleep)
	check.Contains(t, a.order("why"), "crashed", "status 3")
	a.visit("/")
	a.assertHistory("wake crash wake")
}

func TestGetThatACrashLeavesInTheBacklogGoesToTheNextLaunch(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{`protocol = "http"`, `protocol = "h2c"`, `listen = "unix"`, `listen = "fd"`} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			a := startNode(t).deploy("blog", setting)
			answered(t, a.post("/crash?slowly", ""), http.StatusBadGateway, "upstream")
			a.visit("/")
			a.assertHistory("wake crash wake")
		})
	}
}
