package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/cli/compose"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// quickly is the key with which a service's deploys settle soon.
const quickly = `x-torpor: {deploy.settle: 100ms}`

// answer returns what the witness says to a question.
func (a *app) answer(target string) string {
	a.t.Helper()
	return served(a.t, a.get(target)).body
}

// running returns the ids of the node's running containers, by their instances.
func (n dockerNode) running() map[string]string {
	ids := make(map[string]string)
	for _, c := range n.engine.Containers(n.id()) {
		if c.State == container.StateRunning {
			ids[c.Labels["host.torpor.instance"]] = c.ID
		}
	}
	return ids
}

func (n dockerNode) awaitNoContainerRuns() {
	n.t.Helper()
	eventually(n.t, "no container runs", func() bool { return len(n.running()) == 0 })
}

func TestProjectWakesAsOneAndSleepsOnlyWhenEveryServiceIsIdle(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{"compose.yaml": `
services:
  web: {WEB, volumes: ["jobs:/jobs"], ` + quickly + `}
  db: {image: IMAGE, command: [sleep, 500ms, serve], expose: [8080], ` + quickly + `}
  worker: {image: IMAGE, command: [spin, /jobs/one], volumes: ["jobs:/jobs"], ` + quickly + `}
volumes: {jobs: {}}
`})
	n.run("compose", web.dir, "--idle", "1s")
	n.awaitNoContainerRuns()

	check.Equal(t, "the first answer, from a service that is slow to start", web.answer("/ask?db:8080/write?/tmp/a"), "yes")
	check.Equal(t, "a job is queued", web.answer("/write?/jobs/one"), "yes")
	eventually(t, "the worker alone keeps the project awake", func() bool {
		return slices.Equal(n.app("shop").awakeBecause(), []lifecycle.AwakeCode{lifecycle.AwakeWorking})
	})
	check.Contains(t, n.run("why", "shop"), "shop-worker")
	check.Equal(t, "running containers", len(n.running()), 3)
	check.OK(t, os.Remove(filepath.Join(n.app("shop").dataDir(), "volumes/jobs/one")))
	n.awaitNoContainerRuns()

	n.run("stop", "shop")
	answered(t, web.get("/"), http.StatusServiceUnavailable, "stopped")
	n.run("start", "shop")
	check.Equal(t, "after a start", web.answer("/ask?db:8080/up"), "/up")
}

func TestJobWaitsForTheWholeProject(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{"compose.yaml": `
services:
  web: {WEB, x-torpor: {deploy.settle: 100ms, schedule: [{name: report, every: 24h, command: [WITNESS, fetch, "http://db:8080"]}]}}
  db: {image: IMAGE, command: [sleep, 2s, serve], expose: [8080], ` + quickly + `}
`})
	n.run("compose", web.dir)
	n.run("sleep", "shop")
	check.Contains(t, n.run("schedule", "run", "shop-web", "report"), "exited with status 0")
}

func TestServiceThatNeverSleepsKeepsOnlyTheDatabaseAwake(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{"compose.yaml": `
services:
  web: {WEB, ` + quickly + `}
  db: {image: IMAGE, ` + quickly + `}
  worker: {image: IMAGE, command: [sleep, 1h], x-torpor: {deploy.settle: 100ms, sleep: {idle: never}}}
`})
	n.run("compose", web.dir, "--idle", "1s")
	n.app("shop").awaitPhase(lifecycle.PhaseAsleep)
	n.app("shop-web").awaitPhase(lifecycle.PhaseAsleep)
	running := n.running()
	check.Equal(t, "db and worker run", running["shop-db"] != "" && running["shop-worker"] != "", true)
}

const proxiedProject = `
services:
  web: {WEB, depends_on: [api], ` + quickly + `}
  api:
    image: IMAGE
    command: [sleep, 300ms, serve]
    expose: [8080]
    environment: {VERSION: $VERSION}
    depends_on: {migrate: {condition: service_completed_successfully}}
    ` + quickly + `
  migrate: {image: IMAGE, command: [append, /db/log, "${VERSION}", exit, "${STATUS:-0}"], volumes: ["data:/db"], ` + quickly + `}
  db: {image: IMAGE, volumes: ["data:/db", "./conf:/conf"], ` + quickly + `}
volumes: {data: {}}
`

func TestComposeDeploysOnlyWhatChangedAndDropsNoRequest(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{"compose.yaml": proxiedProject, ".env": "VERSION=one"})
	n.run("compose", web.dir)
	before := n.running()
	check.Equal(t, "a second run", n.run("compose", web.dir), "unchanged: shop-migrate, shop-api, shop-db, shop-web\n")
	check.Equal(t, "containers", n.running(), before)

	visitors := startSampler(t, 2, func(int) reply { return web.get("/ask?api:8080/env?VERSION") })
	web.writeAll(tree{".env": "VERSION=two"})
	check.Contains(t, n.run("compose", web.dir), "unchanged: shop-db, shop-web")
	visitors.await("the new version answers", func(r reply) bool { return r.body == "two" })
	for _, s := range visitors.stop() {
		if s.body != "one" && s.body != "two" {
			t.Fatalf("a visitor got %s", s.reply)
		}
	}
	check.Equal(t, "the database's container", n.running()["shop-db"], before["shop-db"])

	web.writeAll(tree{".env": "VERSION=three\nSTATUS=3"})
	check.Contains(t, n.exits(1, "compose", web.dir), "status 3", "Not deployed: shop-api")
	check.Equal(t, "after a failed migration", web.answer("/ask?api:8080/env?VERSION"), "two")
	check.Equal(t, "the runs", web.answer("/ask?db:8080/read?/db/log"), "one two three")
}

func TestServiceWaitsForADependencyThatChangesInTheSameRun(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{".env": "VERSION=one", "compose.yaml": `
services:
  web: {WEB, depends_on: {migrate: {condition: service_completed_successfully}}, ` + quickly + `}
  migrate: {image: IMAGE, command: [need, "/db/$VERSION", fetch, "http://db:8080/"], volumes: ["data:/db"], depends_on: [db], ` + quickly + `}
  db: {image: IMAGE, command: [sleep, 1s, append, "/db/$VERSION", up, serve], expose: [8080], volumes: ["data:/db"], ` + quickly + `}
volumes: {data: {}}
`})
	n.run("compose", web.dir)
	data := n.app("shop-db").dataDir()
	for number := range 2000 { // The old database serves on while these are copied for the deploy's snapshot.
		check.Write(t, data, strconv.Itoa(number), "a row")
	}
	web.writeAll(tree{".env": "VERSION=two"})
	check.Contains(t, n.run("compose", web.dir), "unchanged: shop-web")
}

func TestServiceKeepsItsAddressThroughABrokenRelease(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{".env": "STEP=serve", "compose.yaml": `
services:
  web: {WEB, ` + quickly + `}
  api: {image: IMAGE, command: [$STEP], expose: [8080], ` + quickly + `}
  new: {image: IMAGE, profiles: [later], ` + quickly + `}
`})
	n.run("compose", web.dir)
	address := web.answer("/address?api")
	web.writeAll(tree{".env": "STEP=broken\nCOMPOSE_PROFILES=later"})
	n.exits(1, "compose", web.dir)
	n.run("stop", "shop-api")
	n.run("restart", "shop-new") // The engine would now give it the lowest address that is free.
	web.writeAll(tree{".env": "STEP=serve\nCOMPOSE_PROFILES=later"})
	n.run("compose", web.dir)
	n.run("start", "shop-api")
	check.Equal(t, "the address", web.answer("/address?api"), address)
}

func TestProjectOutlastsAnUpgradeAndACrashOfItsNode(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{"compose.yaml": proxiedProject, ".env": "VERSION=one"})
	n.run("compose", web.dir)
	before := n.running()
	n.upgrade()
	check.Equal(t, "after an upgrade", web.answer("/ask?api:8080/env?VERSION"), "one")
	n.kill()
	n.start()
	check.Equal(t, "the migration's runs", web.answer("/ask?db:8080/read?/db/log"), "one")
	check.Equal(t, "containers", n.running(), before)
	check.Lacks(t, n.app("shop").history()+n.app("shop-migrate").history(), "crash")
	n.run("sleep", "shop")
	check.Equal(t, "running containers", len(n.running()), 0)
}

func TestRelativeBindIsShippedFromALaptopAndNeverOverwritesAServicesData(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t, "--api", rig.OwnAddress(), "--bucket", newBucketDir(t))
	laptop := n.bearer("laptop", "--role", "admin").remote()
	web := n.stack("shop", tree{"conf/a": "one", "conf/old": "old", "data/rows": "first", "data/photo": "photo", "compose.yaml": `
services:
  web: {WEB, volumes: ["./conf:/conf:ro", "./data:/db"], x-torpor: {deploy.settle: 100ms, data.replicate: true}}
`})
	check.OK(t, os.Chmod(filepath.Join(web.dir, "conf/a"), 0o640))
	check.OK(t, os.Chown(filepath.Join(web.dir, "conf/a"), 999, 999))
	laptop.run("compose", web.dir)
	check.Equal(t, "mode and owner", web.answer("/mode?/conf/a"), "640 999")
	web.answer("/write?/db/rows")

	web.writeAll(tree{"conf/a": "two", "data/rows": "local", "data/new": "new"})
	check.OK(t, os.Remove(filepath.Join(web.dir, "conf/old")))
	check.Contains(t, laptop.exits(0, "compose", web.dir), `nothing in "project/data" was updated`)
	check.Equal(t, "the changed file", web.answer("/read?/conf/a"), "two")
	check.Equal(t, "the removed file", web.answer("/read?/conf/old"), "no")
	check.Equal(t, "the service's data", web.answer("/read?/db/rows")+web.answer("/read?/db/new"), "firstwrittenno")

	check.OK(t, os.RemoveAll(filepath.Join(web.dir, "data")))
	laptop.run("compose", web.dir)
	check.Equal(t, "after a deploy from a fresh checkout", web.answer("/read?/db/photo"), "photo")

	snapshot := check.Decode[struct{ ID string }](t, n.run("data", "snapshot", "shop", "--json")).ID
	web.answer("/write?/db/rows")
	n.run("data", "restore", "shop", snapshot)
	check.Equal(t, "after a restore", web.answer("/read?/db/rows"), "firstwritten")

	web.answer("/write?/db/late")
	n.run("sleep", "shop")
	project := n.app("shop")
	project.awaitCurrent()
	check.OK(t, os.RemoveAll(project.dataDir()))
	check.Equal(t, "from the bucket", web.answer("/read?/db/late"), "written")
	check.Equal(t, "its owner", web.answer("/mode?/conf/a"), "640 999")
}

func TestPreviewIsACopyThatNoOtherProjectReachesAndDownRemovesIt(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{".env": "WHO=live", "compose.yaml": `
services:
  web: {WEB, depends_on: [db], ` + quickly + `}
  db: {image: IMAGE, environment: {WHO: $WHO}, volumes: ["data:/db"], ` + quickly + `}
volumes: {data: {}}
`})
	n.run("compose", web.dir)
	web.answer("/ask?db:8080/write?/db/rows")
	web.writeAll(tree{".env": "WHO=preview"})
	n.run("compose", web.dir, "--preview", "pr-1")
	check.Contains(t, n.run("compose", web.dir, "--preview", "pr-1"), "unchanged: shop-db, shop-web")
	preview := n.app("shop-web").instance("pr-1")
	check.Equal(t, "databases", web.answer("/ask?db:8080/env?WHO")+" "+preview.answer("/ask?db:8080/env?WHO"), "live preview")
	check.Equal(t, "the preview's data", preview.answer("/ask?db:8080/read?/db/rows"), "no")
	check.Equal(t, "by address", preview.answer("/ask?"+web.answer("/address?db")+":8080/"), "no")

	tenant := n.app("shop-web").add("acme")
	check.Equal(t, "a tenant's data", tenant.answer("/ask?db:8080/read?/db/rows")+" "+tenant.answer("/ask?db:8080/env?WHO"), "no live")
	n.run("rm", "shop-web/acme", "--delete-data", "--yes")
	n.run("compose", "down", web.dir, "--preview", "pr-1")
	check.Equal(t, "instances", len(n.instances()), 3)

	check.Contains(t, n.run("compose", "down", web.dir), "removed shop-db", "kept data")
	check.Equal(t, "containers", len(n.states()), 0)
	networks, err := n.engine.NetworkList(t.Context(), client.NetworkListOptions{Filters: client.Filters{}.Add("name", n.id()).Add("label", "host.torpor.project")})
	check.OK(t, err)
	check.Equal(t, "networks", len(networks.Items), 0)
	n.run("compose", web.dir)
	check.Equal(t, "the data after a new deploy", web.answer("/ask?db:8080/read?/db/rows"), "written")
}

func TestAppThatTakesARemovedProjectsNameIsNotTakenForIt(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{"compose.yaml": `services: {web: {WEB, ` + quickly + `}}`})
	n.run("compose", web.dir)
	n.run("compose", "down", web.dir)
	n.deploy("shop")
	check.Contains(t, n.exits(1, "compose", "down", web.dir, "--delete-data", "--yes"), "did not make")
	check.Contains(t, n.exits(1, "compose", web.dir), "did not make")
	check.Equal(t, "instances", len(n.instances()), 1)
}

func TestCopyOfAProjectNeverWritesToTheProjectsPathOnTheNode(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	n := startDockerNode(t, "--allow-mount", data)
	web := n.stack("shop", tree{"compose.yaml": `services: {web: {WEB, volumes: ["` + data + `:/db"], ` + quickly + `}}`})
	n.run("compose", web.dir)
	check.Contains(t, n.exits(2, "compose", web.dir, "--preview", "pr-1"), "a preview would write to "+data)
	n.run("instance", "add", "shop-web/acme")
	check.Contains(t, n.exits(1, "wake", "shop-web/acme"), "would write to "+data)
}

func TestOnlyAnAppThatNeedsAServiceReachesIt(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{"compose.yaml": `services: {web: {WEB, ` + quickly + `}, db: {image: IMAGE, ` + quickly + `}}`})
	n.run("compose", web.dir)
	outsider := n.project("report", tree{"torpor.toml": fmt.Sprintf("name = 'report'\nimage = %q\nneeds = ['shop-db']\ndeploy.settle = '100ms'", n.witnessImage())})
	n.run("deploy", outsider.dir)
	check.Equal(t, "the dependency", outsider.answer("/ask?shop-db:8080/up"), "/up")
	check.Equal(t, "another service", outsider.answer("/ask?"+web.answer("/address?web")+":8080/up"), "no")

	intruder := n.project("intruder", tree{"torpor.toml": fmt.Sprintf("name = 'intruder'\nimage = %q\nproject = 'shop'\nnetworks = [{name = 'default'}]", n.witnessImage())})
	check.Contains(t, n.exits(1, "deploy", intruder.dir), "does not list it")
}

func TestVolumeStaysWhereItIsWhenASecondServiceMountsIt(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{
		"compose.yaml": `{services: {web: {WEB, volumes: ["data:/db"], ` + quickly + `}}, volumes: {data: {}}}`,
		"more.yaml":    `services: {backup: {image: IMAGE, volumes: ["data:/from"], ` + quickly + `}}`,
	})
	n.run("compose", web.dir)
	web.answer("/write?/db/rows")
	both := []string{"compose", filepath.Join(web.dir, "compose.yaml"), filepath.Join(web.dir, "more.yaml")}
	check.Contains(t, n.run(both...), "unchanged: shop-web")
	check.Equal(t, "what the new service sees", web.answer("/ask?backup:8080/read?/from/rows"), "written")

	n.run("data", "reset", "shop-web")
	web.answer("/write?/db/fresh")
	check.Equal(t, "after a reset", web.answer("/ask?backup:8080/read?/from/rows")+" "+web.answer("/ask?backup:8080/read?/from/fresh"), "no written")

	n.run("compose", "down", web.dir)
	n.run(both...)
	check.Equal(t, "after a removal and a new deploy", web.answer("/ask?backup:8080/read?/from/fresh"), "written")

	data := n.app("shop-web").dataDir()
	n.run("compose", "down", web.dir)
	n.run("compose", "down", t.TempDir(), "--name", "shop", "--delete-data", "--yes")
	check.Equal(t, "the data is left", check.Exists(data), false)
}

func TestServerThatExitsCleanlyIsStartedAgain(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{"compose.yaml": `services: {web: {WEB, ` + quickly + `}, db: {image: IMAGE, ` + quickly + `}}`})
	n.run("compose", web.dir)
	web.answer("/ask?db:8080/quit")
	eventually(t, "the database is back", func() bool { return web.answer("/ask?db:8080/up") == "/up" })
}

func TestTokenForOneServiceCannotMountAnothersData(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t, "--api", rig.OwnAddress())
	web := n.stack("shop", tree{"compose.yaml": `services: {web: {WEB, depends_on: [db], ` + quickly + `}, db: {image: IMAGE, ` + quickly + `}}`})
	n.run("compose", web.dir)
	plan := check.Decode[compose.Plan](t, n.run("compose", web.dir, "--print", "--json"))
	greedy := n.project("greedy", tree{"torpor.toml": plan.Apps[1].Text + "\n[[mount]]\napp = 'shop-db'\nsource = '.'\ntarget = '/stolen'\n"})
	check.Contains(t, n.bearer("ci", "--app", "shop-web").remote().exits(1, "deploy", greedy.dir), "would mount data of shop-db")
}

func TestTraefiksLabelsRouteAndProtect(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a := n.stack("shop", tree{"compose.yaml": `
services:
  traefik: {image: "traefik:v3", ports: ["80:80"], volumes: ["/var/run/docker.sock:/var/run/docker.sock"]}
  web:
    image: IMAGE
    ` + quickly + `
    labels:
      traefik.http.routers.web.rule: Host("shop.test") && PathPrefix("/app")
      traefik.http.routers.web.middlewares: auth,strip
      traefik.http.middlewares.auth.basicauth.users: "owner:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g="
      traefik.http.middlewares.strip.stripprefix.prefixes: /app
  status:
    image: IMAGE
    ` + quickly + `
    labels:
      traefik.http.routers.status.rule: Host("status.test") && Path("/up")
      traefik.http.routers.status.middlewares: sso
      traefik.http.middlewares.sso.forwardauth.address: http://auth:8080/verify
  auth: {WEB, x-torpor: {deploy.settle: 100ms, access.deny: [192.0.2.1]}}
`})
	n.run("compose", a.dir)
	n.run("sleep", "shop")
	check.Equal(t, "with no password", n.send(http.MethodGet, "shop.test", "/app/page", nil).status, http.StatusUnauthorized)
	check.Equal(t, "running containers", len(n.running()), 0)
	const owner = "Basic b3duZXI6cGFzc3dvcmQ="
	check.Equal(t, "the path", served(t, n.send(http.MethodGet, "shop.test", "/app/page", nil, "Authorization", owner)).body, "/page")
	check.Equal(t, "an exact path", served(t, n.send(http.MethodGet, "status.test", "/up", nil)).body, "/up")
	check.Equal(t, "below it", n.send(http.MethodGet, "status.test", "/up/more", nil).status, http.StatusNotFound)
	n.run("stop", "shop-auth")
	check.Equal(t, "with no auth server", n.send(http.MethodGet, "status.test", "/up", nil).isServed(), false)
}

func TestUDPPortAnswersAndStopSignalArrives(t *testing.T) {
	t.Parallel()
	n, address := startDockerNode(t), rig.OwnAddress()
	host, _, _ := strings.Cut(address, ":")
	a := n.stack("dns", tree{"compose.yaml": `
services:
  web: {image: IMAGE, ports: ["` + host + `:15353:5353/udp"], ` + quickly + `}
  trap: {image: IMAGE, command: [trap, /data/signal], stop_signal: SIGALRM, ` + quickly + `}
`})
	n.run("compose", a.dir, "--idle", "1s")
	check.Equal(t, "why it is awake", slices.Contains(n.app("dns").awakeBecause(), lifecycle.AwakeNeverSleeps), true)
	conn, err := new(net.Dialer).DialContext(t.Context(), "udp", host+":15353")
	check.OK(t, err)
	defer func() { _ = conn.Close() }()
	eventually(t, "a packet comes back", func() bool {
		echo := make([]byte, 10)
		_, _ = conn.Write([]byte("ping")) // A packet may be lost, so only the echo counts.
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		size, _ := conn.Read(echo)
		return string(echo[:size]) == "ping"
	})
	n.run("stop", "dns")
	signal, err := os.ReadFile(filepath.Join(n.app("dns-trap").dataDir(), "signal"))
	check.OK(t, err)
	check.Equal(t, "the signal", string(signal), "alarm clock\n")
}

func TestBuildSecretReachesTheBuildAlone(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	web := n.stack("shop", tree{
		"token.txt":      "s3cret",
		"app/Dockerfile": "FROM IMAGE\nRUN --mount=type=secret,id=token read t </run/secrets/token; echo ${#t} >/length\n",
		"compose.yaml": `
services: {web: {build: {context: app, secrets: [token]}, ports: ["127.0.0.1::8080"], secrets: [made], ` + quickly + `}}
secrets: {token: {file: token.txt}, made: {environment: MADE}}
`,
		".env": "MADE=from-a-variable",
	})
	n.run("compose", web.dir)
	check.Equal(t, "what the build saw", web.answer("/read?/length"), "6")
	check.Lacks(t, web.answer("/read?/proc/self/environ"), "s3cret")
	check.Equal(t, "a secret from a variable", web.answer("/read?/run/secrets/made"), "from-a-variable")
}
