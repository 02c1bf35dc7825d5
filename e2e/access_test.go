package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/ingress/accesslog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// onlyAnn lets in ann, whose password is "secret".
const onlyAnn = `access.basic_auth = ["ann:$2y$04$Y3dS13fpd9UALmDQEnmkX.wpPinRlqbnFiLJBW6UGddP7nsX4Dd26"]`

// as returns the headers of a request through a trusted proxy, with credentials unless they are empty.
func as(client, credentials string, headers ...string) []string {
	if credentials != "" {
		headers = append(headers, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)))
	}
	return append(headers, "X-Forwarded-For", client)
}

func TestRefusedVisitorsWakeNeitherSleeperAndOneStoppedInMidWakeStaysSo(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--trusted-proxy", "127.0.0.0/8")
	a := n.sleeper("blog", onlyAnn, `access.allow = ["203.0.113.0/24"]`)
	b := a.add("acme")
	ann := as("203.0.113.7", "ann:secret")
	for _, instance := range []*app{a, b} {
		r := instance.get("/", as("203.0.113.7", "ann:guess")...)
		answered(t, r, http.StatusUnauthorized, "auth")
		check.Contains(t, r.header.Get("WWW-Authenticate"), "Basic realm=")
		answered(t, instance.post("/", "text", as("203.0.113.7, 198.51.100.1", "ann:secret")...), http.StatusForbidden, "address")
		check.Equal(t, "phase", instance.status().Phase, lifecycle.PhaseAsleep)
	}
	a.assertHistory("wake sleep")
	b.assertHistory("")

	a.turnOn("unready")
	stopped := background(func() reply { return a.get("/", ann...) })
	other := background(func() reply { return b.get("/", ann...) })
	a.awaitWaiting(1)
	b.awaitWaiting(1)
	a.await("start", 2)
	a.order("stop")
	a.turnOff("unready")
	answered(t, stopped(), http.StatusServiceUnavailable, "stopped")
	served(t, other())
	answered(t, a.get("/", ann...), http.StatusServiceUnavailable, "stopped")
	check.Equal(t, "starts", a.count("start"), 2)
	served(t, b.get("/", ann...))
}

func TestAccessRulesComeBeforeFilesAndIgnoreRulesAndEarnNoCredit(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--trusted-proxy", "127.0.0.0/8")
	a := n.app("blog", onlyAnn, `access.rate = { per_second = 0.001, burst = 5 }`, idlesSoon,
		`sleep.ignore = [{ path = "/healthz" }]`, `static = [{ path = "/files", dir = "files", max_age = "1h" }]`)
	check.Write(t, a.dir, "files/a.txt", "private")
	a.deploy()
	knocks := startSampler(t, 1, func(number int) reply { return a.get("/", as(fmt.Sprintf("2001:db8:%x::1", number), "")...) })
	a.awaitPhase(lifecycle.PhaseAsleep)
	for _, knock := range knocks.stop() {
		answered(t, knock.reply, http.StatusUnauthorized, "auth")
	}

	anonymous, ann := as("203.0.113.7", ""), as("203.0.113.7", "ann:secret")
	answered(t, a.get("/files/a.txt", anonymous...), http.StatusUnauthorized, "auth")
	answered(t, a.get("/healthz", anonymous...), http.StatusUnauthorized, "auth")
	answered(t, a.get("/", as("203.0.113.7", "bob:secret")...), http.StatusUnauthorized, "auth")
	answered(t, a.get("/healthz", ann...), http.StatusOK, "ignored")
	check.Equal(t, "Cache-Control", served(t, a.get("/files/a.txt", ann...)).header.Get("Cache-Control"), "private, max-age=3600")
	if r := a.get("/", ann...); r.status != http.StatusTooManyRequests || r.reason() != "rate" || r.header.Get("Retry-After") == "" {
		t.Errorf("got %v; want a 429 with Retry-After", r)
	}
	a.assertHistory("wake sleep")
}

func TestAccessRulesFollowTheInstalledReleaseWhileAnotherServes(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog")
	a.configure(onlyAnn, `env.BROKEN = "yes"`)
	a.node.exits(1, "deploy", a.dir)
	answered(t, a.get("/"), http.StatusUnauthorized, "auth")
	check.Equal(t, "release", served(t, a.get("/", as("", "ann:secret")...)).header.Get("App-Release"), "v1")
}

func TestAddressListsCloseAPublishedPortWithNoWake(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	closed, open := n.spareAddress(), n.spareAddress()
	a := n.sleeper("closed", greets, publishes(closed), `access.deny = ["127.0.0.0/8"]`)
	n.sleeper("open", greets, publishes(open), `access.allow = ["127.0.0.0/8"]`)
	_, err := dial(t, closed).lines.ReadByte()
	check.Equal(t, "what a refused client reads", err, io.EOF)
	_, err = dial(t, open).lines.ReadByte()
	check.OK(t, err)
	a.assertHistory("wake sleep")
}

func TestAppsOwnPagesKeepTheStatusAndHeaders(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("blog", onlyAnn, `wake.page_after = "0s"`, `pages = { waking = "waking.html", error = "p/error.html", refused = "large.html" }`)
	check.Write(t, a.dir, "waking.html", "<p>One moment {{.Text}}")
	check.Write(t, a.dir, "p/error.html", "<p>Sorry")
	check.Write(t, a.dir, "large.html", strings.Repeat("x", 128<<10+1))
	a.deploy()
	a.order("sleep")
	a.turnOn("unready")

	r := a.get("/", as("", "ann:secret", browser...)...)
	answered(t, r, http.StatusServiceUnavailable, "waking")
	check.Equal(t, "page", []string{r.body, r.header.Get("Refresh"), r.header.Get("Retry-After")}, []string{"<p>One moment {{.Text}}", "1", "5"})
	a.order("stop")
	r = a.get("/", as("", "ann:secret", browser...)...)
	answered(t, r, http.StatusServiceUnavailable, "stopped")
	check.Equal(t, "page", []string{r.body, r.header.Get("Refresh")}, []string{"<p>Sorry", ""})
	check.Equal(t, "for a script", a.get("/", as("", "ann:secret")...).body, "This app has been stopped.\n")

	check.Contains(t, a.get("/", browser...).body, "needs a user name and a password")
	check.Contains(t, n.Output(), "large.html is over the limit of 128 KiB")
}

func TestAccessLogHasEachRequestAndNoSecret(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--trusted-proxy", "127.0.0.0/8")
	path := filepath.Join(n.Dir, "access.log")
	n.Flags = append(n.Flags, "--access-log", path)
	n.start()
	a := n.sleeper("blog", onlyAnn)
	served(t, a.get("/a%0Ab?token=secret", as("203.0.113.7", "ann:secret", "Cookie", "secret", "Referer", "/?secret")...))
	a.get("/", as("203.0.113.8", "secret:")...)
	n.get("nobody.localhost")
	chat := n.deploy("chat")
	_ = chat.openSocket().CloseNow()

	var text []byte
	eventually(t, "the log has every request", func() bool {
		text, _ = os.ReadFile(path) // A missing file counts as empty.
		return strings.Count(string(text), "\n") == 4
	})
	check.Lacks(t, string(text), "secret")
	var got string
	for line := range strings.Lines(string(text)) {
		e := check.Decode[accesslog.Entry](t, line)
		got += fmt.Sprintln(e.Host, e.Path, e.Status, e.Reason, e.User, e.Bytes, e.WaitedMS > 0, e.Client)
	}
	check.Contains(t, got, "blog.localhost /a%0Ab 200  ann 4 true 203.0.113.7\n", "blog.localhost / 401 auth  43 false 203.0.113.8\n",
		"nobody.localhost / 404 unknown-host", "chat.localhost /socket 101")
}
