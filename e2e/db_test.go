package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// dbEngine says how to keep one word in a kind of database.
type dbEngine struct {
	name, variable string
	server         string // a pattern that matches the server's program
	// connect is a shell command that runs the statements on its input, on the database in $url.
	connect   string
	set, get  string // statements; set has a %s for the word
	shellArgs []string
	refusal   string   // what the client says of a wrong password
	programs  []string // patterns of the other programs that an image needs
	trees     []string
}

var dbEngines = []dbEngine{
	{
		name: "postgres", refusal: "password authentication failed", variable: "DATABASE_URL", server: "/usr/lib/postgresql/*/bin/postgres",
		connect: `PATH=$(echo /usr/lib/postgresql/*/bin):$PATH psql -qAt -v ON_ERROR_STOP=1 "$url"`, shellArgs: []string{"-qAt"},
		set: "DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT '%s' AS word;", get: "SELECT word FROM t;",
		programs: []string{"/usr/lib/postgresql/*/bin/initdb", "/usr/lib/postgresql/*/bin/psql", "/usr/lib/postgresql/*/bin/pg_dump",
			"/usr/lib/postgresql/*/lib/plpgsql.so", "/usr/lib/postgresql/*/lib/dict_snowball.so"},
		trees: []string{"/usr/share/postgresql", "/usr/share/zoneinfo/UTC", "/usr/lib/locale/C.utf8"},
	},
	{
		name: "mariadb", refusal: "Access denied", variable: "DATABASE_URL", server: "/usr/sbin/mariadbd",
		connect: `set -- $(echo "$url" | tr ':/@' '   '); ` +
			`mariadb --no-defaults --default-character-set=utf8mb4 --protocol=tcp -N -u$2 -p$3 -h$4 -P$5 $6`, shellArgs: []string{"-N"},
		set: "CREATE OR REPLACE TABLE t AS SELECT '%s' AS word;", get: "SELECT word FROM t;",
		programs: []string{"/usr/bin/mariadb", "/usr/bin/mariadb-dump", "/usr/bin/mariadb-install-db", "/usr/bin/my_print_defaults"},
		trees:    []string{"/usr/share/mysql"},
	},
	{
		name: "redis", refusal: "WRONGPASS", variable: "REDIS_URL", server: "/usr/bin/redis-server",
		connect: `redis-cli --no-auth-warning -u "$url"`, set: "SET word %s", get: "GET word",
		programs: []string{"/usr/bin/redis-cli", "/usr/bin/redis-check-rdb"},
	},
}

func forEachEngine(t *testing.T, test func(*testing.T, dbEngine)) {
	for _, e := range dbEngines {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			require.Part(t, len(globAll(e.server)) > 0, e.name)
			test(t, e)
		})
	}
}

func globAll(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern) // The patterns are valid.
		paths = append(paths, found...)
	}
	return paths
}

// image has the engine's programs, and the tools that an official image would.
func (e dbEngine) image() dockertest.Image {
	programs := append(globAll(e.programs...), globAll(e.server)...)
	for tool := range strings.FieldsSeq("sh cat chmod cksum dirname grep head ls mkdir mv rm sed sort tail tr uname") {
		programs = append(programs, "/bin/"+tool)
	}
	return dockertest.Image{Programs: programs, Trees: append([]string{"/etc/passwd", "/etc/group"}, e.trees...)}
}

// ask runs statements from an instance of an app, on the database at a URL, and returns all that is printed.
func (e dbEngine) ask(a *app, url, statements string) string {
	result := a.node.Try(statements+"\n", "exec", a.name, "--", "/bin/sh", "-c", "url=$1; "+e.connect, "sh", url)
	return strings.TrimSpace(result.Stdout + result.Stderr)
}

// url returns the URL that an instance's server has.
func (e dbEngine) url(a *app) string { return a.environment()[e.variable] }

func (e dbEngine) write(a *app, word string) { e.ask(a, e.url(a), fmt.Sprintf(e.set, word)) }

func (e dbEngine) read(a *app) string { return e.ask(a, e.url(a), e.get) }

func (e dbEngine) password(a *app) string {
	a.t.Helper()
	parsed, err := url.Parse(e.url(a))
	check.OK(a.t, err)
	password, _ := parsed.User.Password()
	check.Equal(a.t, "the password's length", len(password), 48)
	return password
}

func TestEachTenantAndPreviewGetsItsOwnDatabase(t *testing.T) {
	t.Parallel()
	forEachEngine(t, func(t *testing.T, e dbEngine) {
		n := startNode(t)
		web := n.deploy("web")
		check.Contains(t, n.run("db", "create", e.name, "db", "--for", "web"), "web gets $"+e.variable)
		e.write(web, "live")
		web.deploy()
		web.order("sleep")
		n.run("sleep", "db")
		check.Equal(t, "after a deploy and a sleep", e.read(web), "live")
		n.run("rollback", "web")
		check.Equal(t, "on the release from before the database", e.read(web), "live")

		tenant, preview := web.add("acme"), web.instance("pr-1")
		web.deploy("--preview", "pr-1")
		fork := web.add("copy", "--from", "web")
		check.Equal(t, "the copy", e.read(fork), "live")
		for _, other := range []*app{tenant, preview, fork} {
			e.write(other, "own")
			check.Equal(t, other.name, e.read(other), "own")
			check.Lacks(t, fmt.Sprint(other.environment()), e.password(web))
			// The port guard keeps each instance from the other's database. Behind it, neither password opens the other's.
			check.Contains(t, e.ask(web, strings.Replace(e.url(web), e.password(web), e.password(other), 1), e.get), e.refusal)
			check.Contains(t, e.ask(other, strings.Replace(e.url(other), e.password(other), e.password(web), 1), e.get), e.refusal)
		}
		check.Equal(t, "production", e.read(web), "live")

		printed := n.Output() + n.run("logs", "db") + n.run("events") + n.run("status", "db", "--json") + n.run("config", "ls", "web")
		check.Lacks(t, printed, e.password(web))
		manifests := globAll(filepath.Join(n.State(), "apps/db/releases/*/torpor.toml"))
		check.Equal(t, "the database's releases", len(manifests), 1)
		deployed, err := os.ReadFile(manifests[0])
		check.OK(t, err)
		check.Equal(t, "its manifest", string(deployed), n.run("db", "create", e.name, "db", "--print"))
	})
}

func TestPreviewCannotShareTheLiveDatabase(t *testing.T) {
	t.Parallel()
	require.Part(t, check.Exists("/usr/bin/redis-server"), "Redis")
	n := startNode(t)
	n.run("db", "create", "redis", "db", "--for", "web")
	check.Equal(t, "a new database", n.app("db").status().Phase, lifecycle.PhaseAsleep)
	web := n.deploy("web", `needs = [{ app = "db", shared = true }]`)
	check.Contains(t, n.exits(1, "deploy", web.dir, "--preview", "pr-1"), "a preview may not use the live database")
}

func TestDatabaseIsOpenedDumpedAndImportedFromAnotherMachine(t *testing.T) {
	t.Parallel()
	forEachEngine(t, func(t *testing.T, e dbEngine) {
		n := startAPINode(t)
		laptop := n.bearer("laptop", "--role", "deployer").remote()
		laptop.run("db", "create", e.name, "db", "--for", "web")
		e.dumpAndImport(t, laptop, n.deploy("web"))
	})
}

func (e dbEngine) dumpAndImport(t *testing.T, laptop *node, web *app) {
	t.Helper()
	const word = "née😀"
	e.write(web, word)
	shell := laptop.Try(e.get+"\n", append([]string{"db", "shell", "db", "--"}, e.shellArgs...)...)
	check.Equal(t, "the shell's answer", shell.Stdout+shell.Stderr, word+"\n")
	file := filepath.Join(t.TempDir(), "the dump")
	laptop.run("db", "dump", "db", file)
	dump := laptop.run("db", "dump", "db")
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write([]byte(dump))
	check.OK(t, err)
	check.OK(t, zipper.Close())

	e.write(web, "later")
	for _, bad := range []string{"no dump at all", dump[:len(dump)*2/3], zipped.String()[:zipped.Len()-4]} {
		check.Equal(t, "a bad dump is refused", laptop.Try(bad, "db", "import", "db").Status != 0, true)
		check.Equal(t, "after a bad dump", e.read(web), "later")
	}
	undo := strings.Split(laptop.run("db", "import", "db", file), "`")[1]
	check.Equal(t, "after an import", e.read(web), word)
	laptop.run(strings.Fields(undo)[1:]...)
	check.Equal(t, "after "+undo, e.read(web), "later")
	check.Contains(t, laptop.Try(zipped.String(), "db", "import", "db").Stdout, "imported")
	check.Equal(t, "after a gzipped import", e.read(web), word)
	check.Equal(t, "uploads left", len(globAll(filepath.Join(web.node.State(), "apps/db/data/*/upload-*"))), 0)
}

func TestInterruptedImportLeavesNoSpareDatabase(t *testing.T) {
	t.Parallel()
	slow := map[string]struct{ dump, list string }{
		"postgres": {"SELECT pg_sleep(600);", "SELECT datname FROM pg_database;"},
		"mariadb":  {"SELECT SLEEP(600);", "SHOW DATABASES;"},
	}
	forEachEngine(t, func(t *testing.T, e dbEngine) {
		sql, hasSpare := slow[e.name]
		if !hasSpare {
			return
		}
		n := startNode(t)
		n.run("db", "create", e.name, "db", "--for", "web")
		web := n.deploy("web")
		e.write(web, "live")
		databases := func() string { return e.ask(web, e.url(web), sql.list) }

		importing := n.Command(t.Context(), "db", "import", "db")
		importing.Stdin = strings.NewReader(sql.dump)
		check.OK(t, importing.Start())
		eventually(t, "the dump is being tried", func() bool { return strings.Contains(databases(), "import_") })
		check.OK(t, importing.Process.Signal(os.Interrupt))
		check.Equal(t, "the import failed", importing.Wait() != nil, true)
		check.Lacks(t, databases(), "import_")
		check.Equal(t, "the word", e.read(web), "live")
		check.Equal(t, "uploads left", len(globAll(filepath.Join(n.State(), "apps/db/data/*/upload-*"))), 0)
	})
}

func TestFailedRedisImportDoesNotTakeEffectAtALaterStart(t *testing.T) {
	t.Parallel()
	e := dbEngines[2]
	require.Part(t, check.Exists(e.server), e.name)
	n := startNode(t)
	n.run("db", "create", e.name, "db", "--for", "web")
	web := n.deploy("web")
	e.write(web, "dumped")
	dump := n.run("db", "dump", "db")
	e.write(web, "later")

	n.run("stop", "db") // The restart that would load the dump is now refused.
	check.Contains(t, n.Try(dump, "db", "import", "db").Stderr, "import into db:")
	n.run("start", "db")
	check.Equal(t, "the word", e.read(web), "later")
}

func TestPostgresImportsItsCustomFormatOnANodeThatIsNotRoot(t *testing.T) {
	t.Parallel()
	e, n := dbEngines[0], newNode(t)
	require.Part(t, len(globAll(e.server)) > 0, e.name)
	if os.Geteuid() == 0 {
		n.Binary = torporAsNobody
		n.Client = torporAsNobody
		check.OK(t, os.Chown(n.Dir, nobody, nobody))
	}
	n.start()
	n.run("db", "create", "postgres", "db", "--for", "web")
	web := n.deploy("web")
	e.write(web, "first")
	dump := n.run("exec", "web", "--", "/bin/sh", "-c", `pg_dump --format=custom "$DATABASE_URL"`)
	e.write(web, "later")
	check.Contains(t, n.Try(`\connect other`+"\n", "db", "import", "db").Stderr, "names its own databases")
	check.Contains(t, n.Try(dump, "db", "import", "db").Stdout, "imported")
	check.Equal(t, "the word", e.read(web), "first")
}

func TestDatabaseRunsFromAnImageForContainersAndProcesses(t *testing.T) {
	t.Parallel()
	forEachEngine(t, func(t *testing.T, e dbEngine) {
		docker := dockertest.Need(t)
		image := e.image()
		image.Programs = append(image.Programs, testApp)
		image.Changes = []string{fmt.Sprintf("CMD [%q]", testApp)}
		tag := docker.Make(image)
		n := startDockerNode(t)
		n.image = tag
		n.run("db", "create", e.name, "db", "--for", "web", "--image", tag)
		web := n.container("web")
		web.deploy()
		e.dumpAndImport(t, n.node, web)

		n.run("db", "create", e.name, "db", "--for", "process")
		check.Equal(t, "a process on the container's database", e.read(n.deploy("process")), e.read(web))

		n.run("db", "create", e.name, "packaged", "--for", "boxed", "--packages")
		boxed := n.container("boxed")
		boxed.deploy()
		e.write(boxed, "across")
		check.Equal(t, "a container on a packaged database", e.read(boxed), "across")
	})
}

func TestNodeWithoutPackagesTurnsToTheOfficialImage(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--app-path", "/nowhere")
	n.Env = []string{"DOCKER_HOST=unix://" + filepath.Join(n.Dir, "missing.sock")}
	n.start()
	check.Contains(t, n.exits(1, "db", "create", "redis", "db", "--for", "web", "--packages"), "apt install redis-server", "--image redis:7")
	check.Contains(t, n.exits(1, "db", "create", "redis", "db", "--for", "web"),
		"it is to run the image redis:7", "the Docker engine cannot be reached", "apt install redis-server")
	check.Equal(t, "instances", len(n.instances()), 0)
}

func TestDatabaseJoinsItsAppOnAWorkerAndMovesWithIt(t *testing.T) {
	t.Parallel()
	e := dbEngines[2]
	require.Part(t, check.Exists(e.server), e.name)
	c := startCluster(t, 1)
	first, worker := c.nodes[0], c.addWorker()
	c.awaitAllUp()
	web := first.deploy("web")
	web.moveTo(worker)
	first.run("db", "create", e.name, "db", "--for", "web")
	check.Equal(t, "the database's node", first.app("db").status().Node, web.status().Node)
	e.write(web, "live")
	web.moveTo(first)
	check.Equal(t, "after a move", e.read(web), "live")

	tenant := web.add("acme")
	tenant.moveTo(worker)
	e.write(tenant, "own")
	check.Equal(t, "a tenant on the worker", e.read(tenant), "own")
}
