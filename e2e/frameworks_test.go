package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// layout copies a project from testdata.
func (n *node) layout(appName, dir string) *app {
	n.t.Helper()
	a := n.project(appName, nil)
	check.OK(n.t, os.CopyFS(a.dir, os.DirFS(filepath.Join("testdata", "frameworks", dir))))
	return a
}

// shell runs one of the machine's programs in the app's source, as its author would.
func (a *app) shell(program string, args ...string) {
	a.t.Helper()
	cmd := exec.CommandContext(a.t.Context(), needProgram(a.t, program), args...)
	cmd.Dir, cmd.Env = a.dir, []string{"PATH=" + appPath, "HOME=" + a.t.TempDir(), "LANG=C.UTF-8"}
	if output, err := cmd.CombinedOutput(); err != nil {
		a.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func needRuby(t *testing.T, libraries ...string) {
	t.Helper()
	for _, library := range libraries {
		err := exec.CommandContext(t.Context(), needProgram(t, "ruby"), "-e", "gem '"+library+"'").Run()
		require.Part(t, err == nil, "ruby with "+library)
	}
}

// assertCountsOn checks an app that counts its POSTs in a path that init should have kept.
func (a *app) assertCountsOn() {
	a.t.Helper()
	check.Equal(a.t, "first count", served(a.t, a.post("/", "")).body, "1")
	a.order("sleep")
	a.node.assertNothingRuns()
	check.Equal(a.t, "count after a sleep", served(a.t, a.post("/", "")).body, "2")
	check.Write(a.t, a.dir, "CHANGES", "A second release.\n")
	a.deploy()
	check.Equal(a.t, "count after a deploy", served(a.t, a.post("/", "")).body, "3")
}

func TestFrameworksRunAsInitWroteAndKeepTheirData(t *testing.T) {
	t.Parallel()
	for dir, c := range map[string]struct {
		kind string
		need func(*testing.T)
	}{
		"flask":   {"Flask", func(t *testing.T) { needPython(t, "flask, gunicorn, ensurepip") }},
		"fastapi": {"FastAPI", func(t *testing.T) { needPython(t, "fastapi, uvicorn") }},
		"sinatra": {"Rack", func(t *testing.T) { needRuby(t, "sinatra", "puma"); needProgram(t, "bundle") }},
		"php":     {"PHP", func(t *testing.T) { needProgram(t, "php") }},
		"node":    {"Node", func(t *testing.T) { needProgram(t, "npm") }},
	} {
		t.Run(dir, func(t *testing.T) {
			t.Parallel()
			c.need(t)
			a := startNode(t).layout("counter", dir)
			a.node.run("env", "set", "counter", "PIP_NO_INDEX=1", "npm_config_offline=true", quietNPM)
			a.initAndDeploy(c.kind)
			a.assertCountsOn()
		})
	}
}

func TestGoModuleRunsItsServerAsInitWrote(t *testing.T) {
	t.Parallel()
	a := startNode(t, "--app-path", warmGo(t)+":"+appPath, "--run-as-self").project("hello", tree{
		"go.mod":            "module example.com/hello\n\ngo 1.22\n",
		"cmd/admin/main.go": "package main\n\nfunc main() {}\n",
		"cmd/greet/main.go": `package main

import (
	"net/http"
	"os"
)

func main() {
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("hello")) })
	panic(http.ListenAndServe(os.Getenv("HOST")+":"+os.Getenv("PORT"), nil))
}
`,
	})
	a.initAndDeploy("Go")
	check.Equal(t, "body", a.visit("/").body, "hello")
}

func TestProcfileGivesTheServerTheWorkerAndTheMigration(t *testing.T) {
	t.Parallel()
	needPython(t, "http.server")
	a := startNode(t).project("relay", tree{"Procfile": "\ufeff" + strings.Join([]string{
		`web: python -m http.server --bind $HOST --directory "$DATA_DIR" $PORT`,
		`release: printf '%s' "it's a \\" > "$DATA_DIR/released"`,
		`mail_worker: echo working > "$DATA_DIR/worked"; exec sleep 3600`,
	}, "\r\n")})
	a.initAndDeploy("Python with a Procfile")
	check.Equal(t, "what the release process wrote", a.visit("/released").body, `it's a \`)
	eventually(t, "the worker runs", func() bool { return a.get("/worked").body == "working\n" })
}

func TestDockerfileRunsAsInitWrote(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a := n.project("boxed", tree{"Dockerfile": "FROM " + n.image + "\nEXPOSE 3000\n"})
	a.initAndDeploy("Dockerfile")
	check.Equal(t, "body", a.visit("/").body, "boxed")
}

func TestStaticSitesAreServedAsInitWroteWithNoProcess(t *testing.T) {
	t.Parallel()
	a := startNode(t).project("site", tree{"index.html": "home", "404.html": "lost"})
	a.initAndDeploy("static site")
	check.Equal(t, "home page", a.visit("/").body, "home")
	missing := a.get("/" + manifest.File)
	check.Equal(t, "status for the manifest", missing.status, http.StatusNotFound)
	check.Equal(t, "page for the manifest", missing.body, "lost")
	a.node.assertNothingRuns()
}

// radicaleManifest returns the manifest in the documentation, so that readers copy what the test ran.
func radicaleManifest(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join("..", "docs", "getting-started", "frameworks.md"))
	check.OK(t, err)
	const start = `name = "calendar"`
	_, rest, _ := strings.Cut(string(page), start)
	text, _, _ := strings.Cut(rest, "```")
	return start + text
}

func TestRadicaleKeepsACalendarAcrossSleep(t *testing.T) {
	t.Parallel()
	needProgram(t, "radicale")
	a := startNode(t).project("calendar", tree{manifest.File: radicaleManifest(t)})
	a.node.run("env", "set", "calendar", "USERS=ann:secret")
	a.settleAtOnce()
	a.deploy()

	asAnn := []string{"Authorization", "Basic YW5uOnNlY3JldA=="}
	const event = "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nBEGIN:VEVENT\r\nUID:1\r\nDTSTART:20270105T080000Z\r\nSUMMARY:Dentist\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
	check.Equal(t, "status of a new calendar", a.node.send("MKCALENDAR", a.host, "/ann/home/", nil, asAnn...).status, http.StatusCreated)
	check.Equal(t, "status of a new event", a.node.send(http.MethodPut, a.host, "/ann/home/1.ics", strings.NewReader(event), asAnn...).status, http.StatusCreated)
	a.order("sleep")
	a.node.assertNothingRuns()
	check.Contains(t, served(t, a.get("/ann/home/1.ics", asAnn...)).body, "SUMMARY:Dentist")
	check.Equal(t, "status with no password", a.get("/ann/home/1.ics").status, http.StatusUnauthorized)
}

func TestLaunchThatFailsOnAReadOnlyFileNamesThePathAndTheKey(t *testing.T) {
	t.Parallel()
	for title, c := range map[string]struct{ program, file, code, want string }{
		"ruby's log":    {"ruby", "app.rb", `require "logger"; Logger.new(File.join(__dir__, "log/production.log"))`, `"log/" to data.scratch`},
		"ruby's mkdir":  {"ruby", "app.rb", `require "fileutils"; FileUtils.mkdir_p("storage/a")`, `"storage/" to data.keep`},
		"node's cache":  {"node", "app.js", `require("fs").mkdirSync(__dirname + "/.next/cache", {recursive: true})`, `".next/" to data.scratch`},
		"node's file":   {"node", "app.js", `require("fs").writeFileSync("state.json", "")`, `"state.json" to data.keep`},
		"php's file":    {"php", "app.php", `<?php file_put_contents(__DIR__ . "/pages.txt", "") or exit(1);`, `"pages.txt" to data.keep`},
		"python's file": {"python3", "app.py", `import os; os.makedirs("uploads/a")`, `"uploads/" to data.keep`},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			needProgram(t, c.program)
			a := startNode(t).app("writer", `command = "`+c.program+" "+c.file+`"`)
			a.writeAll(tree{c.file: c.code, "log/.keep": ""})
			check.Contains(t, a.node.exits(1, "deploy", a.dir), c.want)
		})
	}
}
