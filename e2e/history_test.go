package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (b bearer) history(instance string) string {
	b.node.t.Helper()
	return b.expect(http.StatusOK, http.MethodGet, "/v1/apps/blog/instances/"+instance+"/history", "")
}

func TestDayStopsGrowingOnceAFailureLeavesNothingServing(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a, owner := n.deploy("blog", `deploy.swap = "hold"`).add("acme"), n.bearer("owner")
	a.visit("/")
	eventually(t, "it has settled", func() bool { return a.status().Good != 0 })
	a.turnOn("fail")
	n.exits(1, "restart", "blog/acme")
	a.awaitEvent(lifecycle.NotWoken, 1)
	timeAwake := func() time.Duration {
		h := decode[types.History](t, owner.history("acme"))
		awake, _ := h.Day.Totals()
		return awake
	}
	before := timeAwake()
	time.Sleep(10 * time.Millisecond)
	equal(t, "its time awake", timeAwake(), before)
}

func TestPreviewLearnsNothingOfARemovedNamesake(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog")
	a.add("acme").visit("/reset/secret")
	contains(t, n.bearer("owner").history("acme"), "/reset/secret")
	n.run("rm", "blog/acme", "--delete-data", "--yes")
	a.preview("acme", "--no-wake")
	pull := n.bearer("pull", "--app", "blog", "--previews")
	lacks(t, pull.history("acme"), "secret")
	for _, target := range []string{"/v1/events", "/v1/apps/blog/instances/acme/why"} {
		lacks(t, pull.expect(http.StatusOK, http.MethodGet, target, ""), "secret")
	}
}

func TestWhatThawsANapperCountsAmongItsWakers(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog").add("acme")
	a.configure(`sleep.nap = "10ms"`)
	a.deploy()
	a.visit("/")
	a.awaitPhase(lifecycle.PhaseNapping)
	a.visit("/healthz")
	contains(t, n.bearer("owner").history("acme"), `{ path = \"/healthz\" }`)
}

func TestSleeperWithAWorkerThatAlwaysRunsStillSaves(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", `worker = [{ name = "bot", command = ["sleep", "600"], always = true }]`)
	var s types.Savings
	eventually(t, "both have been measured", func() bool {
		s = decode[types.Savings](t, n.run("savings", "--json"))
		return s.Apps[0].EachBytes != nil && *s.Apps[0].EachBytes > 4<<20
	})
	a.order("sleep")
	s = decode[types.Savings](t, n.run("savings", "--json"))
	equal(t, "running, and always on", []int64{int64(s.Apps[0].Running), s.AlwaysOnBytes}, []int64{0, *s.Apps[0].EachBytes})
}

func TestViewerCannotFillTheEventsWithSignIns(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	viewer := n.bearer("guest", "--role", "viewer")
	firstMinute := time.Now().Truncate(time.Minute)
	for range 5 {
		viewer.signedIn()
	}
	minutes := 1 + int(time.Since(firstMinute)/time.Minute)
	if count := n.countChanges("sign-in"); count < 1 || count > minutes {
		t.Errorf("five sign-ins made %d events, want at most one in each of %d minutes", count, minutes)
	}
}

func TestConsoleOnLoopbackHasANameThatNoAppShares(t *testing.T) {
	t.Parallel()
	var hosts [2]string
	for i := range hosts {
		n := startNode(t, "--api", "127.0.0.1:0")
		_, port, err := net.SplitHostPort(apiAddress.FindStringSubmatch(n.Output())[1])
		must(t, err)
		link, err := url.Parse(strings.TrimSpace(n.run("console")))
		must(t, err)
		contains(t, link.Host, fmt.Sprint(".localhost:", port))
		hosts[i] = link.Hostname()
	}
	equal(t, "two nodes have one name", hosts[0] == hosts[1], false)
}
