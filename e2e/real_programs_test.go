package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// needProgram returns where apps find a program.
func needProgram(t *testing.T, program string) string {
	t.Helper()
	slowUnlessQuick(t)
	dirs := filepath.SplitList(appPath)
	at := slices.IndexFunc(dirs, func(dir string) bool { return check.Exists(filepath.Join(dir, program)) })
	require.Part(t, at >= 0, program+" in "+appPath)
	return filepath.Join(dirs[at], program)
}

func needPython(t *testing.T, module string) {
	t.Helper()
	err := exec.CommandContext(t.Context(), needProgram(t, "python3"), "-c", "import "+module).Run()
	require.Part(t, err == nil, "python3 with "+module)
}

func TestSleepingPythonServerTakes500RequestsAtOnce(t *testing.T) {
	t.Parallel()
	needPython(t, "http.server")
	a := startNode(t).app("files", `command = "python3 -m http.server --bind $HOST $PORT"`)
	check.Write(t, a.dir, "hello.txt", "hello")
	a.deploy()
	a.order("sleep")
	a.node.assertNothingRuns()

	var visits []func() reply
	for range 500 {
		visits = append(visits, a.beginVisit("/hello.txt"))
	}
	for _, visit := range visits {
		check.Equal(t, "body", served(t, visit()).body, "hello")
	}
	a.assertHistory("wake sleep wake")
}

const (
	flaskApp = `from flask import Flask, request
app = Flask(__name__)

@app.route("/", methods=["GET", "POST"])
def index():
    return request.method + " " + request.get_data(as_text=True)
`
	nodeApp = `require("node:http").createServer((request, response) => {
  response.write(request.method + " ");
  request.pipe(response);
}).listen(process.env.PORT, process.env.HOST);
`
	nodePackage = `{"name": "echo", "private": true, "scripts": {"start": "node server.js"}}`
	phpApp      = `<?php echo $_SERVER["REQUEST_METHOD"], " ", file_get_contents("php://input");`
)

// quietNPM keeps npm from asking its registry for a newer version of itself.
const quietNPM = "npm_config_update_notifier=false"

func TestUnmodifiedProgramsSleepWithNothingLeftAndWake(t *testing.T) {
	t.Parallel()
	flask := map[string]string{"app.py": flaskApp}
	for title, c := range map[string]struct {
		program  string
		settings []string
		files    map[string]string
	}{
		"gunicorn on a port":     {"gunicorn", []string{`command = "gunicorn app:app -w 2 -b $HOST:$PORT"`}, flask},
		"gunicorn on a socket":   {"gunicorn", []string{`command = "gunicorn app:app -b unix:$SOCKET"`, `listen = "unix"`}, flask},
		"gunicorn on a listener": {"gunicorn", []string{`command = "gunicorn app:app"`, `listen = "fd"`}, flask},
		"npm start":              {"npm", []string{`command = "npm start"`}, map[string]string{"server.js": nodeApp, "package.json": nodePackage}},
		"php":                    {"php", []string{`command = "php -S $HOST:$PORT"`}, map[string]string{"index.php": phpApp}},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			needProgram(t, c.program)
			if c.program == "gunicorn" {
				needPython(t, "flask")
			}
			n := startNode(t)
			n.run("env", "set", "echo", quietNPM)
			a := n.app("echo", append(c.settings, `sleep.idle = "200ms"`)...)
			for file, content := range c.files {
				check.Write(t, a.dir, file, content)
			}
			a.deploy()
			for _, method := range []string{http.MethodPost, http.MethodGet} {
				a.awaitPhase(lifecycle.PhaseAsleep)
				n.assertNothingRuns()
				body := map[string]string{http.MethodPost: "hello"}[method]
				check.Equal(t, "body", served(t, n.send(method, a.host, "/", strings.NewReader(body))).body, method+" "+body)
			}
			a.awaitPhase(lifecycle.PhaseAsleep)
			a.assertHistory("wake sleep wake sleep wake sleep")
		})
	}
}

// example returns one of the project's examples, by its directory and its name.
func (n *node) example(dir, appName string) *app {
	return &app{t: n.t, node: n, name: appName, host: appName + ".localhost", dir: filepath.Join("..", "examples", dir)}
}

func TestPythonExampleCountsAcrossSleep(t *testing.T) {
	t.Parallel()
	needPython(t, "sqlite3")
	a := startNode(t).example("python", "counter")
	a.deploy()
	check.Equal(t, "first count", served(t, a.post("/", "")).body, "count: 1\n")
	a.order("sleep")
	a.node.assertNothingRuns()
	check.Equal(t, "second count", served(t, a.post("/", "")).body, "count: 2\n")
}

func TestNodeExampleTellsTheTimeAfterSleep(t *testing.T) {
	t.Parallel()
	needProgram(t, "npm")
	a := startNode(t).example("node", "clock")
	a.node.run("env", "set", "clock", quietNPM)
	a.deploy()
	a.order("sleep")
	a.node.assertNothingRuns()
	check.Contains(t, a.visit("/").body, "It is 2")
}

// warmGo returns a directory with a go command that uses the tester's build
// cache. In a new cache, the standard library takes a minute to compile.
func warmGo(t *testing.T) string {
	t.Helper()
	slowUnlessQuick(t)
	output, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE", "GOROOT").Output()
	check.OK(t, err)
	cache, root, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\nGOCACHE=%s exec %s \"$@\"\n", manifest.Quote(cache), manifest.Quote(filepath.Join(root, "bin", "go")))
	check.OK(t, os.Chmod(check.Write(t, dir, "go", script), 0o755))
	return dir
}

func TestServeBuildsTheGuestbookAndTellsOfEachWakeAndSleep(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--app-path", warmGo(t)+":"+appPath, "--run-as-self")
	a := n.example("guestbook", "guestbook")
	n.Flags = append(n.Flags, a.dir)
	n.start()
	printed := func(line string) func() bool {
		return func() bool {
			if strings.Contains(n.Output(), "torpor: deploy") {
				t.Fatal("the deploy failed")
			}
			return strings.Contains(n.Output(), line)
		}
	}

	address := "guestbook v1 is at http://guestbook.localhost:" + n.port() + "\n"
	within(t, 8*time.Minute, "the URL is printed", printed(address))
	eventually(t, "a sleep is printed", printed("sleep  guestbook is asleep as it was idle\n"))
	n.assertNothingRuns()

	signed := a.post("/", "message=Hello+%3Cthere%3E", "Content-Type", "application/x-www-form-urlencoded")
	check.Equal(t, "status of the post", signed.status, http.StatusSeeOther)
	eventually(t, "the wake is printed", printed(" for POST /\n"))
	check.Contains(t, n.Output(), "wake   guestbook woke in ")

	n.stop()
	n.start()
	eventually(t, "the unchanged app is found", printed(address))
	check.Contains(t, a.visit("/").body, "Hello &lt;there&gt;")
}
