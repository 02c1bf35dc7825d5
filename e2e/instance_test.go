package e2e

import (
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
)

func TestImportAddsAllRowsOrNone(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.deploy("blog", `hosts = ["www.example.com"]`)
	taken := write(t, n.Dir, "taken.csv", "name,host\nacme,\nbolt,www.example.com\n")
	contains(t, n.exits(1, "instance", "import", "blog", taken), "taken.csv:3", "belongs to blog")
	contains(t, n.exits(2, "instance", "import", "blog", write(t, n.Dir, "bad.csv", "name\nacme\nnot a name!\n")), "bad.csv:3")
	equal(t, "instances", n.instances(), []name.Instance{"blog"})

	sheet := write(t, n.Dir, "sheet.csv", "\ufeffOur tenants;\r\n\r\nName;HOST\r\nacme;acme.example.com\r\n;\r\nbolt;\r\n")
	equal(t, "output", n.run("instance", "import", "blog", sheet), "added 2 instances to blog; 0 existed already\n")
	equal(t, "output", n.run("instance", "import", "blog", sheet), "added 0 instances to blog; 2 existed already\n")
	equal(t, "instances", n.instances(), []name.Instance{"blog", "blog/acme", "blog/bolt"})
	equal(t, "instance", served(t, n.get("acme.example.com")).body, "blog/acme")
}

func TestRemovedInstancesDataIsKeptAndReusedOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog")
	acme := a.add("acme")
	acme.visit("/deliver")
	data := acme.dataDir()
	equal(t, "output", acme.order("rm"), "removed blog/acme\nkept its data in "+data+"\n")
	n.assertNothingRuns()
	answered(t, acme.get("/"), http.StatusNotFound, "unknown-host")

	equal(t, "deliveries in reused data", a.add("acme", "--reuse-data").count("delivery"), 1)
	acme.order("rm")
	contains(t, n.exits(0, "instance", "add", "blog/acme"), "--reuse-data", data)
	equal(t, "deliveries in new data", a.instance("acme").count("delivery"), 0)
	equal(t, "kept data exists", exists(data), true)
}

func TestDataIsDeletedOnlyWithConsent(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	data := a.dataDir()
	contains(t, n.exits(2, "rm", "blog", "--delete-data"), "--yes")
	a.assertLife("start")

	n.run("rm", "blog", "--delete-data", "--yes")
	equal(t, "data exists", exists(data), false)
	n.exits(1, "rm", "blog")
	n.run("rm", "blog", "--if-exists")
}

func TestAppRemovalTakesAllButTheData(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("env", "set", "blog", "KEY=old")
	a := n.deploy("blog")
	acme := a.add("acme")
	a.visit("/deliver")
	acme.visit("/")
	data, acmesData := a.dataDir(), acme.dataDir()
	contains(t, n.run("app", "rm", "blog"), data, acmesData)
	n.assertNothingRuns()
	n.kill()
	n.start()
	equal(t, "instances", n.instances(), nil)
	n.exits(1, "releases", "blog")

	a.deploy("--reuse-data")
	equal(t, "deliveries", a.count("delivery"), 1)
	a.assertSees(map[string]string{"KEY": ""})
	n.run("app", "rm", "blog", "--delete-data", "--yes")
	equal(t, "any data exists", exists(data) || exists(acmesData), false)
	n.exits(1, "app", "rm", "blog")
	n.run("app", "rm", "blog", "--if-exists")
}

func TestRemovalDuringAWakeLeavesNothing(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog")
	a.turnOn("unready")
	visit := a.beginVisit("/")
	a.await("listen", 2)
	a.order("rm")
	answered(t, visit(), http.StatusServiceUnavailable, "stopped")
	a.node.assertNothingRuns()
}
