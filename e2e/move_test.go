package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// on returns the instance as it is visited and commanded through another node.
func (a *app) on(m *member) *app {
	there := *a
	there.node, there.data = m.node, ""
	return &there
}

func (l ledger) on(m *member) ledger { return ledger{l.app.on(m)} }

func (a *app) moveTo(m *member) {
	a.t.Helper()
	a.node.run("move", a.name, m.name)
}

// startStoringThrough sends each number to the next of the edges.
func (l ledger) startStoringThrough(edges ...*member) *sampler {
	return startSampler(l.t, len(edges), func(number int) reply {
		return l.on(edges[number%len(edges)]).post("/?n="+strconv.Itoa(number), "")
	})
}

func TestMovesAndDrainsLoseNoWriteThroughAnyEdge(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	first := c.nodes[0]
	second := c.nodes[1]
	third := c.nodes[2]
	streamed, plain := first.ledger("shop", replicated), second.ledger("blog")
	streamed.jot("kept")
	loads := []*sampler{streamed.startStoringThrough(c.nodes...), plain.startStoringThrough(c.nodes...)}
	for _, to := range []*member{second, third, first, second} {
		for n, l := range []ledger{streamed, plain} {
			l.on(third).moveTo(to)
			check.Equal(t, "owner", l.status().Node, to.name)
			loads[n].awaitServed()
		}
	}
	check.Contains(t, first.run("move", "blog", "n2"), "already")
	check.Contains(t, first.run("node", "drain", "n2"), "moved blog from n2", "moved shop from n2")
	check.Contains(t, first.exits(1, "move", "blog", "n2"), "n2 is drained")
	for n, l := range []ledger{streamed, plain} {
		loads[n].awaitServed()
		l.assertStoredOnce(loads[n].stop())
	}
	check.Equal(t, "note", streamed.visit("/note").body, "kept")
	for n := range 3 {
		check.Equal(t, "a new instance is on the drained node", plain.add(fmt.Sprint("tenant", n)).status().Node == "n2", false)
	}
	first.run("node", "drain", "n2", "--undo")
	plain.moveTo(second)
	check.Contains(t, first.exits(1, "move", "blog", "n9"), "no node n9")
}

func TestTimersGoodReleaseAndMarkerGoAlong(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	first, second := c.nodes[0], c.nodes[1]
	a := first.deploy("blog", `schedule = [{ name = "sweep", every = "1h", path = "/tick" }]`, `sleep.next_due = "/due"`)
	a.moveTo(first)
	alarm := time.Now().Add(48 * time.Hour).Truncate(time.Second)
	a.set("due", fmt.Sprintf(`{"due": %d}`, alarm.Unix()))
	a.caller().setOnce("remind", time.Now().Add(24*time.Hour), "/tick")
	a.order("sleep")
	timers, before := a.timers(), a.dataDir()
	check.Equal(t, "timers", len(timers), 3)

	a.moveTo(second)
	check.Equal(t, "timers", a.timers(), timers)
	check.Equal(t, "phase and good release", fmt.Sprint(a.status().Phase, " ", a.status().Good), "asleep v1")
	eventually(t, "the first node has dropped the data", func() bool { return !check.Exists(before) })
	moved := a.eventsOf(lifecycle.Moved)
	check.Equal(t, "the last arrival", moved[len(moved)-1].Node+" "+moved[len(moved)-1].Detail, "n2 came from n1")

	l := first.ledger("shop")
	l.moveTo(first)
	l.store(1)
	l.configure(negating(), `env.BROKEN = "1"`)
	check.Contains(t, second.exits(1, "deploy", l.dir), "told to fail", "is down")
	l.moveTo(second)
	answered(t, l.get("/"), http.StatusServiceUnavailable, "down")
	check.Equal(t, "marker", l.status().Marker.String(), "v2")
	first.run("rollback", "shop", "--restore-data")
	l.assertHas("1", "")
}

func TestInstancesThatNeedEachOtherStayTogether(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	first, second := c.nodes[0], c.nodes[1]
	db := second.database("db")
	web := first.deploy("web", needsDB)
	check.Equal(t, "owners", []string{db.status().Node, web.status().Node}, []string{"n2", "n2"})
	check.Contains(t, first.run("move", "db", "n1"), "moved web, db from n2 to n1")
	web.on(second).visit("/")
	db.awaitPhase(lifecycle.PhaseAwake)

	acme := web.add("acme")
	acme.visit("/")
	check.Equal(t, "owner of its database", db.instance("acme").status().Node, acme.status().Node)

	apart := first.deploy("blog")
	apart.moveTo(second)
	apart.configure(needsDB)
	check.Contains(t, first.exits(1, "deploy", apart.dir), "torpor move db n2")
}

func TestPlacementSpreadsInstancesOverTheNodesWithTheirLabels(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	first := c.add()
	c.add("--label", "disk=ssd")
	c.add("--label", "disk=ssd")
	c.awaitAllUp()
	a := first.app("blog", `placement.labels = { disk = "tape" }`)
	check.Contains(t, first.exits(1, "deploy", a.dir), "no node can take it", "n1 lacks the label disk=tape")
	a.configure(`placement.labels = { disk = "ssd" }`)
	a.deploy()
	first.run("instance", "import", "blog", check.Write(t, first.Dir, "tenants.csv", "name\na\nb\nc\nd\ne\nf\ng\n"))
	owned := make(map[string]bool)
	for _, s := range check.Decode[[]types.Status](t, first.run("ls", "--json")) {
		owned[s.Node+" "+string(s.Phase)] = true
	}
	check.Equal(t, "sleepers on n1, n2 and n3", []bool{owned["n1 asleep"], owned["n2 asleep"], owned["n3 asleep"]}, []bool{false, true, true})
	check.Contains(t, first.exits(1, "move", "blog", "n1"), "n1 lacks the label disk=ssd")
}

func TestInstanceWhoseOnlyCopyIsMissingDoesNotArriveEmpty(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	l := c.nodes[0].ledger("blog", replicated, parksSoon)
	l.moveTo(c.nodes[0])
	l.store(1)
	l.order("sleep")
	l.awaitPhase(lifecycle.PhaseParked)
	check.OK(t, os.RemoveAll(filepath.Join(c.Bucket, "instances")))
	l.moveTo(c.nodes[1])
	check.Contains(t, l.node.exits(1, "wake", "blog"), "should have a copy of blog and has none")
}

func TestTokenHasTheSameRoleThroughAnotherNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	here, owner := c.add("--api", rig.OwnAddress()), c.add()
	c.awaitAllUp()
	a := here.deploy("blog")
	a.moveTo(owner)
	a.order("sleep")
	a.visit("/private-path")
	const path = "/v1/apps/blog/instances/-"
	viewer, deployer := here.bearer("viewer", "--role", "viewer"), here.bearer("deployer")
	check.Contains(t, deployer.expect(http.StatusOK, http.MethodGet, path+"/why", ""), "private-path")
	for _, target := range []string{path + "/why", "/v1/events"} {
		check.Lacks(t, viewer.expect(http.StatusOK, http.MethodGet, target, ""), "private-path")
	}
	viewer.expect(http.StatusForbidden, http.MethodGet, path+"/logs", "")
	deployer.expect(http.StatusForbidden, http.MethodPost, path+"/move", `{"node": "n1"}`)
	deployer.expect(http.StatusNotFound, http.MethodPost, "/peer/call/send", "{}")
}

// startPairOnS3 starts a cluster of two nodes whose bucket is on an S3 server.
func startPairOnS3(t *testing.T, server *s3test.Server) *cluster {
	t.Helper()
	c := newCluster(t)
	c.Bucket = server.URL()
	for range 2 {
		n := newNode(t)
		n.Env = server.Env()
		c.enrol(n, c.Add)
	}
	c.awaitAllUp()
	return c
}

func TestVisitorWaitsForADependencyThatArrivesLongAfterItsApp(t *testing.T) {
	t.Parallel()
	require.Slow(t)
	const longerThanACommandWaits = 35 * time.Second
	server := s3test.New(t)
	c := startPairOnS3(t, server)
	from, to := c.nodes[0], c.nodes[1]
	db := from.database("db")
	db.moveTo(from)
	web := from.deploy("web", `needs = ["db"]`, `ready.timeout = "5m"`, `wake.max_wait = "5m"`)
	web.moveTo(from)
	web.visit("/")
	data, rows := *db.status().DataDir, make([]byte, 4096)
	_, _ = rand.Read(rows) // It never fails. The bytes must not compress.
	check.OK(t, os.WriteFile(filepath.Join(data, "rows"), rows, 0o644))

	// The directory's name ends with the instance's ID, which its keys in the bucket have too.
	isFetch := func(r *http.Request) bool {
		drafts, _ := filepath.Glob(filepath.Join(to.State(), "apps", "db", "seed*", "*")) // The pattern is valid.
		return drafts != nil && strings.Contains(r.URL.Path, filepath.Ext(data)[1:])
	}
	var isFetching atomic.Bool
	slowUntil := sync.OnceValue(func() time.Time {
		isFetching.Store(true)
		return time.Now().Add(longerThanACommandWaits)
	})
	server.Trickle(func(r *http.Request) bool { return isFetch(r) && time.Now().Before(slowUntil()) })
	moved := from.begin("move", "web", to.name)
	eventually(t, "the dependency is being fetched", isFetching.Load)
	web.on(to).visit("/")
	moved()
}
