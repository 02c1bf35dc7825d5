package e2e

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/webhook"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestSavingsRestOnMeasuredUseAndOutlastTheNode(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	check.Contains(t, n.Try("", "savings").Stderr, "no instances")
	a := n.deploy("blog")
	a.add("acme")
	a.add("off").order("stop")
	n.app("unrun").deploy("--no-wake")
	savings := func() types.Savings { return check.Decode[types.Savings](t, n.run("savings", "--json")) }
	var s types.Savings
	eventually(t, "it has been measured", func() bool { s = savings(); return s.InUseBytes > 1<<20 })
	blog := s.Apps[0]
	check.Equal(t, "instances, running and unmeasured", []int{blog.Instances, blog.Running, s.Unmeasured}, []int{2, 1, 1})
	check.Equal(t, "always on", s.AlwaysOnBytes, s.InUseBytes+*blog.EachBytes)
	n.stop()
	n.start()
	s = savings()
	check.Equal(t, "in use, and always on", []int64{s.InUseBytes, s.AlwaysOnBytes}, []int64{0, 2 * *s.Apps[0].EachBytes})
	check.Contains(t, n.run("savings"), "(100%)")
}

func TestListWatchPrintsEachChange(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	watch := n.Command(t.Context(), "ls", "--watch")
	out, err := watch.StdoutPipe()
	check.OK(t, err)
	watch.Stderr = watch.Stdout
	check.OK(t, watch.Start())
	lines := bufio.NewScanner(out)
	await := func(text string) {
		for !strings.Contains(lines.Text(), text) {
			if !lines.Scan() {
				t.Fatalf("it ended before it had said %q", text)
			}
		}
	}
	await("blog is awake, at v1")
	a.order("sleep")
	await("blog is asleep")
	n.stop()
	await("the node has gone away")
	n.start()
	a.visit("/")
	await("blog is awake")
	check.OK(t, watch.Process.Signal(os.Interrupt))
	check.OK(t, watch.Wait())
}

func TestMetricsAreByAppAndGoWithIt(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog", replicated, sweep(rarely, `path = "/tick"`))
	a.deploy()
	n.run("schedule", "run", "blog", "sweep")
	acme := a.add("acme")
	a.add("idle")
	a.turnOn("unready")
	visit := acme.beginVisit("/")
	acme.awaitWaiting(1)
	acme.awaitPhase(lifecycle.PhaseWaking)
	prometheus := n.bearer("prometheus", "--role", "viewer")
	scraped := prometheus.expect(http.StatusOK, http.MethodGet, "/metrics", "")
	check.Contains(t, scraped,
		`torpor_instances{app="blog",phase="awake"} 1`, `torpor_instances{app="blog",phase="waking"} 1`, `torpor_instances{app="blog",phase="asleep"} 1`,
		`torpor_waiting_requests{app="blog"} 1`, `torpor_wake_seconds_count{app="blog"} 1`, `torpor_swaps_total{app="blog",mode="overlap"} 1`,
		`torpor_ticks_total{app="blog",outcome="done"} 1`, `torpor_replication_lag_seconds{app="blog"}`,
		`torpor_halts_total{app="blog",cause="failure"} 0`, `torpor_ticks_total{app="blog",outcome="failed"} 0`)
	check.Lacks(t, scraped, "acme")
	a.turnOff("unready")
	served(t, visit())
	check.Contains(t, prometheus.expect(http.StatusOK, http.MethodGet, "/metrics", ""), `torpor_wakes_total{app="blog",cause="request"} 1`, `torpor_wake_seconds_count{app="blog"} 2`)
	n.run("app", "rm", "blog")
	check.Lacks(t, prometheus.expect(http.StatusOK, http.MethodGet, "/metrics", ""), "blog")
}

// receiver takes webhooks once the test opens it.
type receiver struct {
	t      *testing.T
	secret string

	mu       sync.Mutex // guards the rest
	open     bool
	attempts map[string]int // by id
	types    []string
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body) // The signature shows whether the body is whole.
	id, mac := req.Header.Get("Webhook-Id"), hmac.New(sha256.New, []byte(r.secret))
	_, _ = fmt.Fprintf(mac, "%s.%s.%s", id, req.Header.Get("Webhook-Timestamp"), body)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempts[id]++
	if !r.open || req.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	var m webhook.Message
	if json.Unmarshal(body, &m) == nil {
		// A webhook that was being sent as the node stopped may come twice.
		r.types = slices.Compact(append(r.types, m.Type+" "+string(m.Data.Instance)))
	}
}

func (r *receiver) await(what string, holds func() bool) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return holds()
	})
}

func TestWebhooksAreSignedAndRetriedAcrossARestart(t *testing.T) {
	t.Parallel()
	r := &receiver{t: t, secret: "a secret of some length", attempts: make(map[string]int)}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	n := newNode(t, "--webhook", server.URL+"/sesame")
	check.Contains(t, n.refusal(), "--webhook-secret-file")
	bucket := filepath.Join(n.Dir, "bucket")
	n.Flags = append(n.Flags, "--bucket", bucket, "--webhook-secret-file", check.Write(t, n.Dir, "secret", "\ufeff"+r.secret+"\r\n"))
	n.start()

	a := n.deploy("blog", sweep(rarely, `command = "false"`))
	n.Try("", "schedule", "run", "blog", "sweep")
	a.configure(`deploy.migrate = "false"`)
	n.exits(1, "deploy", a.dir)
	n.awaitStateUploaded() // An upload would make the directory again.
	check.OK(t, os.RemoveAll(bucket))
	check.Write(t, n.Dir, "bucket", "in the way")
	n.deploy("shop", replicated).awaitCopyError()
	r.await("one has been tried again", func() bool { return slices.Max(append(slices.Collect(maps.Values(r.attempts)), 0)) > 1 })
	check.Lacks(t, n.Output(), "sesame")
	n.stop()

	check.OK(t, os.Remove(bucket))
	r.await("it is let", func() bool { r.open = true; return true })
	n.start()
	r.await("all have come", func() bool { return len(r.types) >= 4 })
	r.await("they are in order", func() bool {
		check.Equal(t, "webhooks", r.types[:4], []string{"tick.failed blog", "rollout.halted blog", "instance.down blog", "replication.failed shop"})
		return true
	})
}

func TestAPIRefusesAnotherOriginsPageWhateverItsToken(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	admin := n.bearer("admin", "--role", "admin")
	for want, all := range map[int][][]string{
		http.StatusForbidden: {{"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site"}, {"Origin", "http://blog.localhost"}, {"Origin", "null"}},
		http.StatusOK:        {{"Sec-Fetch-Site", "same-origin"}, {"Origin", admin.url}},
	} {
		for _, header := range all {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, admin.url+"/v1/instances", nil)
			check.OK(t, err)
			req.Header = http.Header{header[0]: header[1:], "Authorization": {"Bearer " + admin.secret}}
			resp, err := n.visitors.RoundTrip(req)
			check.OK(t, err)
			check.OK(t, resp.Body.Close())
			check.Equal(t, fmt.Sprint("status with ", header), resp.StatusCode, want)
		}
	}
}

func TestOverviewAndSignInWorkAcrossNodes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	here, other := c.add("--api", rig.OwnAddress()), c.add("--api", rig.OwnAddress())
	c.awaitAllUp()
	a := here.deploy("blog")
	a.moveTo(other)
	overview := func() types.Overview {
		o, err := here.api().Overview(t.Context(), types.OverviewQuery{Search: "blog.localhost"})
		check.OK(t, err)
		return o
	}
	eventually(t, "it has been measured", func() bool { return overview().Instances[0].MemoryBytes != nil })
	awake, _ := overview().Instances[0].Day.Totals()
	check.Equal(t, "it has been awake", awake > 0, true)

	code := check.Decode[types.SignIn](t, other.run("console", "--json")).Code
	jar, err := cookiejar.New(nil)
	check.OK(t, err)
	resp, err := (&http.Client{Jar: jar, Transport: here.visitors}).PostForm(here.bearer("any").url+"/console/sign-in", url.Values{"secret": {code}})
	check.OK(t, err)
	page, err := io.ReadAll(resp.Body)
	check.OK(t, errors.Join(err, resp.Body.Close()))
	check.Contains(t, string(page), `id="row-blog"`, `id="node-n2"`)

	other.stop()
	o := overview()
	check.Equal(t, "unknown instances, and why", fmt.Sprint(o.Phases[types.PhaseUnknown], o.Savings.Incomplete), "1 [node n2 does not answer]")
}

func TestDownIsAnnouncedOnceForEachFailure(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	assertDowns := func(when string, want int) {
		t.Helper()
		a.awaitPhase(lifecycle.PhaseDown)
		n.exits(1, "wake", "blog")
		check.Equal(t, "down events "+when, len(a.eventsOf(lifecycle.WentDown)), want)
	}
	assertDowns("after the deploy", 1)
	n.run("data", "snapshot", "blog")
	assertDowns("after a snapshot", 1)
	n.stop()
	n.start()
	assertDowns("after a restart", 1)
	n.exits(1, "retry", "blog")
	assertDowns("after a retry", 2)

	a.turnOn("unready")
	a.deploy("--detach")
	eventually(t, "v3 has migrated and started", func() bool { return strings.HasSuffix(a.story("start"), "start v3") })
	a.events() // Reading events waits for the journal.
	n.powerOff()
	n.start()
	assertDowns("after a power cut in a first run", 3)
}

func TestDownIsAnnouncedOfASleeperWhoseSiblingFails(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	late := a.add("late")
	late.assertServes("v1")
	late.order("sleep")
	a.turnOn("unready@v2")
	a.deploy("--detach")
	a.await("start", 2)
	a.order("stop")
	a.turnOn("migrate-fail")
	n.exits(1, "wake", "blog/late")
	n.Try("", "start", "blog")
	a.awaitPhase(lifecycle.PhaseDown)
	check.Equal(t, "down events", len(a.eventsOf(lifecycle.WentDown)), 1)
}

func TestTokenForPreviewsSeesNoOtherInstancesFailure(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog")
	a.preview("pr")
	a.turnOn(a.own("fail"))
	n.exits(1, "promote", "blog", "v2")
	const releases = "/v1/apps/blog/releases"
	check.Contains(t, n.bearer("team", "--app", "blog").expect(http.StatusOK, http.MethodGet, releases, ""), `"halt"`)
	check.Lacks(t, n.bearer("pull", "--app", "blog", "--previews").expect(http.StatusOK, http.MethodGet, releases, ""), `"halt"`)
}

// signedIn returns a client that has a session, and the console's address.
func (b bearer) signedIn() (*http.Client, string) {
	t := b.node.t
	jar, err := cookiejar.New(nil)
	check.OK(t, err)
	client := &http.Client{Jar: jar, Transport: b.node.visitors}
	resp, err := client.PostForm(b.url+"/console/sign-in", url.Values{"secret": {b.secret}})
	check.OK(t, err)
	check.OK(t, resp.Body.Close())
	return client, b.url + "/console"
}

func TestWakeFromTheConsoleDoesNotHoldUpAnUpgrade(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog")
	a.order("sleep")
	a.turnOn("unready")
	client, console := n.bearer("owner").signedIn()
	pressed := background(func() string {
		resp, err := client.PostForm(console+"/act?do=wake&instance=blog&turn=0", nil)
		if err != nil {
			return err.Error()
		}
		page, err := io.ReadAll(resp.Body)
		return fmt.Sprint(string(page), err, resp.Body.Close())
	})
	a.awaitPhase(lifecycle.PhaseWaking)
	check.OK(t, n.Upgrade())
	a.turnOff("unready")
	check.Contains(t, pressed(), `id="phase"><span class="phase awake">`)
}
