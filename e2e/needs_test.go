package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const needsDB = `needs = ["db"]`

// database returns a sleeping TCP app that only its dependents can reach.
func (n *node) database(appName string, settings ...string) *app {
	n.t.Helper()
	return n.sleeper(appName, append(settings, greets, privateTCP)...)
}

// sleepOnceUnneeded puts a dependency to sleep as soon as its dependents have let go of it.
func (a *app) sleepOnceUnneeded() {
	a.t.Helper()
	eventually(a.t, "nothing needs "+a.name, func() bool { return !slices.Contains(a.awakeBecause(), lifecycle.AwakeNeeded) })
	a.order("sleep")
}

// addressOf returns the address at which the app finds a dependency.
func (a *app) addressOf(prefix string) string {
	a.t.Helper()
	env := a.environment()
	return env[prefix+"_HOST"] + ":" + env[prefix+"_PORT"]
}

func TestDependenciesWakeTogetherStayWhileNeededAndThenSleep(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db, api := n.database("db", idlesSoon), n.sleeper("search-api", "public = false", idlesSoon)
	answered(t, api.get("/"), http.StatusNotFound, "unknown-host")
	check.Equal(t, "has a URL or hosts", api.status().URL != nil || len(api.status().Hosts) > 0, false)
	web := n.sleeper("web", `needs = [{ app = "db", as = "store" }, "search-api"]`)
	db.awaitPhase(lifecycle.PhaseAsleep)
	api.awaitPhase(lifecycle.PhaseAsleep)

	db.turnOn("deaf")
	api.turnOn("deaf")
	visit := web.beginVisit("/")
	db.await("start", 3)
	api.await("start", 3)
	db.turnOff("deaf")
	db.awaitPhase(lifecycle.PhaseAwake)
	check.Equal(t, "starts while one is not ready", web.count("start"), 1)
	api.turnOff("deaf")
	served(t, visit())

	assertGreets(t, web.addressOf("STORE"), "db")
	check.Equal(t, "URL", web.variable("SEARCH_API_URL"), "http://"+web.addressOf("SEARCH_API"))
	resp, err := http.Get(web.variable("SEARCH_API_URL"))
	check.OK(t, err)
	check.OK(t, resp.Body.Close())
	check.Equal(t, "who answered", resp.Header.Get("App-Pid"), fmt.Sprint(api.await("start", 3).pid))

	db.awaitAwakeOnlyFor(lifecycle.AwakeNeeded)
	check.Contains(t, db.order("why"), "web")
	check.Contains(t, n.exits(1, "sleep", "db"), "web")
	web.order("sleep")
	db.awaitPhase(lifecycle.PhaseAsleep)
}

func TestTenantsAndPreviewsGetTheirOwnDependencyUnlessItIsShared(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("env", "set", "db", "KEY=live")
	db := n.database("db")
	n.database("cache")
	web := n.deploy("web", `needs = ["db", { app = "cache", shared = true }]`)
	acme := web.add("acme")
	preview, _ := web.preview("pr")
	for dependent, own := range map[*app]string{web: "db", acme: "db/acme", preview: "db/pr"} {
		assertGreets(t, dependent.addressOf("DB"), own)
		assertGreets(t, dependent.addressOf("CACHE"), "cache")
	}
	check.Equal(t, "the tenant's secret", n.run("exec", "db/acme", "--", "sh", "-c", "echo $KEY"), "live\n")
	check.Equal(t, "the preview's secret", n.run("exec", "db/pr", "--", "sh", "-c", "echo $KEY"), "\n")
	check.Contains(t, n.exits(1, "rm", "db/acme"), "web/acme needs db/acme")
	check.Contains(t, n.exits(1, "rm", "cache"), "web needs cache")
	check.Contains(t, n.exits(1, "app", "rm", "db"), "web needs db")

	acmesData, previewsData := db.instance("acme").dataDir(), db.instance("pr").dataDir()
	acme.order("rm")
	preview.order("rm")
	check.Equal(t, "instances", n.instances(), []name.Instance{"cache", "db", "web"})
	check.Equal(t, "the tenant's and the preview's data exist", []bool{check.Exists(acmesData), check.Exists(previewsData)}, []bool{true, false})
	web.add("acme", "--reuse-data").visit("/")
	check.Equal(t, "reused data", db.instance("acme").dataDir(), acmesData)
	n.run("app", "rm", "web")
	check.Equal(t, "instances", n.instances(), []name.Instance{"cache", "db"})
}

func TestDependencyIsFoundAgainAfterItsCrashAndItsSwap(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.database("db")
	web := n.deploy("web", needsDB)
	address := web.addressOf("DB")
	check.OK(t, syscall.Kill(db.await("start", 2).pid, syscall.SIGKILL))
	db.await("start", 3)
	assertGreets(t, address, "db")
	db.deploy()
	assertGreets(t, address, "db")
	web.assertLife("start")
}

func TestDependencyOutlastsItsDependentInAShutdown(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.database("db")
	web := n.deploy("web", needsDB)
	address := web.addressOf("DB")
	web.await("start", 1)
	db.await("start", 2)
	web.turnOn("linger")
	stopped := background(n.Stop)
	web.await("signal", 1)
	assertGreets(t, address, "db")
	check.Equal(t, "the database's signals", db.count("signal"), 1)
	web.turnOff("linger")
	check.OK(t, stopped())
	db.assertLife("start signal exit start signal exit")
	n.assertNothingRuns()
}

func TestSuccessorKeepsTheAddressOfADependency(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.database("db")
	web := n.deploy("web", needsDB)
	address := web.addressOf("DB")
	n.kill()
	n.start()
	db.awaitAwakeFor(lifecycle.AwakeNeeded)
	check.Contains(t, db.refusesSleep(), "web")
	assertGreets(t, address, "db")
	web.assertLife("start")
	check.Equal(t, "the database's starts", db.count("start"), 2)
	web.order("sleep")
	db.sleepOnceUnneeded()
	check.Lacks(t, db.history(), "fail")
}

func TestDependenciesGoThoughTheNodeDiesRemovingTheirDependent(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.database("db")
	n.deploy("api", "public = false", needsDB)
	web := n.deploy("web", `needs = ["api"]`)
	web.add("stays").visit("/")
	db.add("own")
	n.deploy("shop").add("acme")
	before := n.instances()

	acme := web.add("acme")
	acme.visit("/")
	preview, _ := web.preview("pr")
	acmesData, previewsData := db.instance("acme").dataDir(), db.instance("pr").dataDir()
	acme.dieRemoving()
	preview.dieRemoving()
	eventually(t, "only theirs have gone", func() bool { return slices.Equal(n.instances(), before) && !check.Exists(previewsData) })
	check.Equal(t, "the tenant's data is kept", check.Exists(acmesData), true)
}

func TestDependencyThatWritesOutsideItsDataIsNeverCopied(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	n := startNode(t, "--allow-mount", outside)
	n.deploy("db", fmt.Sprintf("mount = [{ source = %q }]", outside))
	a := n.deploy("web", `needs = ["db"]`)
	check.Contains(t, n.exits(1, "deploy", a.dir, "--preview", "pr"), "a second db would write to "+outside, "shared = true")
}
