package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/store/logs"
)

func TestExitStatusTellsFailureFromBadUsage(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	contains(t, n.exits(1, "ls"), "no node is running", "torpor serve")
	n.start()
	for command, status := range map[string]int{
		"version": 0, "--help": 0, "ls": 0, "events": 0, "autosleep": 0,
		"status nope": 1, "why nope": 1, "logs nope": 1, "wake nope": 1, "ls nope": 1, "instance add nope/acme": 1,
		"frobnicate": 2, "ls --frobnicate": 2, "status": 2, "status Not_A_Name": 2, "env": 2, "env set blog KEY": 2,
		"autosleep maybe": 2, "deploy " + n.Dir: 2, "deploy --timeout soon": 2, "instance set blog": 2,
	} {
		r := n.Try("", strings.Fields(command)...)
		equal(t, "exit status of "+command, r.Status, status)
		if status != 0 && (r.Stdout != "" || !strings.HasPrefix(r.Stderr, "torpor: ")) {
			t.Errorf("%s: got stdout %q and stderr %q, want only an error", command, r.Stdout, r.Stderr)
		}
	}
}

func TestCheckNeedsNoNodeAndNamesTheLineAndTheNearestKey(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	const clean = "name = \"blog\"\ncommand = \"./server\"\n"
	want := n.run("check", "--json", write(t, n.Dir, "clean/torpor.toml", clean))
	contains(t, want, `"idle": "15m"`)
	equal(t, "from Windows", n.run("check", "--json", write(t, n.Dir, "windows/torpor.toml", "\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n"))), want)
	contains(t, n.exits(2, "check", write(t, n.Dir, "typo/torpor.toml", clean+"[sleep]\nidel = \"1m\"\n")), "torpor.toml:4", "idle")
}

func TestJSONHasTheFieldsThatScriptsRelyOn(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog").add("acme")
	hostname, err := os.Hostname()
	must(t, err)
	assertFields := func(got map[string]json.RawMessage, want map[string]string) {
		t.Helper()
		for key, value := range want {
			equal(t, key, decode[any](t, string(got[key])), decode[any](t, value))
		}
	}
	type object = map[string]json.RawMessage

	asleep := map[string]string{
		"instance": `"blog/acme"`, "app": `"blog"`, "hosts": `["acme.blog.localhost"]`, "node": fmt.Sprintf("%q", hostname),
		"phase": `"asleep"`, "installed": `"v1"`, "serving": "null", "good": "null", "replicas": "0", "in_flight": "0", "idle_ms": "null",
		"sleeps_at": "null", "next_wake_at": "null", "url": `"http://acme.blog.localhost:` + n.port() + `"`,
		"data_dir": fmt.Sprintf("%q", a.dataDir()), "awake_because": "[]",
	}
	assertFields(decode[object](t, n.run("status", a.name, "--json")), asleep)
	assertFields(decode[[]object](t, n.run("ls", "--json"))[1], asleep)

	a.visit("/page?token=secret")
	awake := decode[object](t, n.run("status", a.name, "--json"))
	assertFields(awake, map[string]string{"phase": `"awake"`, "serving": `"v1"`, "good": `"v1"`})
	holds := decode[[]map[string]string](t, string(awake["awake_because"]))
	equal(t, "code", holds[len(holds)-1]["code"], "idle_window")
	contains(t, holds[len(holds)-1]["detail"], "15m")

	event := decode[object](t, n.run("events", a.name, "--json", "--tail", "1"))
	assertFields(event, map[string]string{"instance": `"blog/acme"`, "kind": `"wake"`, "cause": `"request"`, "by": "null"})
	equal(t, "at", decode[time.Time](t, string(event["at"])), a.lastEvent().At)
	contains(t, a.order("why"), "blog/acme is awake", "for GET /page.", "It will sleep")
}

func TestLogsAreFollowedAcrossSleep(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog")
	a.visit("/say?text=earlier")
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	follow := a.node.Command(ctx, "logs", "blog", "-f", "--json")
	output, err := follow.StdoutPipe()
	must(t, err)
	must(t, follow.Start())
	defer func() { _ = follow.Wait() }() // The command is killed, so its error means nothing.
	defer cancel()

	lines := bufio.NewScanner(output)
	nextOfApp := func() string {
		for lines.Scan() {
			if line := decode[logs.Line](t, lines.Text()); line.Source == logs.App && !line.At.IsZero() {
				return line.Text
			}
		}
		return ""
	}
	equal(t, "first line", nextOfApp(), "earlier")
	a.order("sleep")
	a.visit("/say?text=later")
	equal(t, "second line", nextOfApp(), "later")
}

func TestConfigFileGivesSettingsAndFlagsOverrideIt(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	bad := write(t, n.Dir, "bad.toml", "domain = \"apps.test\"\ndomian = \"x\"\n")
	contains(t, n.exits(2, "serve", "--http", n.Addr, "--config", bad), "bad.toml:2", "domian")

	n.Flags = append(n.Flags, "--config", write(t, n.Dir, "node.toml", "domain = \"apps.test\"\napp_path = \"/overridden\"\n"))
	n.start()
	a := n.deploy("blog")
	a.host = "blog.apps.test"
	a.assertSees(map[string]string{"PATH": appPath})
}

func TestCompletionOffersInstances(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, shell := range []string{"bash", "zsh", "fish"} {
		contains(t, n.run("completion", shell), "__complete")
	}
	n.deploy("blog").add("acme")
	contains(t, n.run("__complete", "wake", "blog/"), "blog/acme")
}

func TestTryRunsAServerInPlaceOnEveryHostAndLeavesNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	here := filepath.Dir(write(t, n.Dir, "here/index.html", ""))
	output, err := os.Create(filepath.Join(n.Dir, "serve.log"))
	must(t, err)
	defer func() { _ = output.Close() }()
	n.Env = []string{"CALLERS=own"}
	try := n.Command(context.Background(), "try", "--state", n.State(), "--idle", "100ms", "--http", n.Addr, "--", "env", "TOLD=at $PORT", testApp)
	try.Dir = here
	try.Stdout = output
	try.Stderr = output
	must(t, try.Start())
	stop := sync.OnceValue(func() error { return errors.Join(try.Process.Signal(syscall.SIGINT), try.Wait()) })
	defer func() { _ = stop() }()

	eventually(t, "it sleeps", func() bool { return strings.Contains(n.Output(), "is asleep") })
	n.Addr = regexp.MustCompile(`listening on (\S+),`).FindStringSubmatch(n.Output())[1]
	contains(t, n.Output(), "http://localhost:"+n.port())
	a := &app{t: t, node: n, name: "app", host: "anything.example.com"}
	env := a.environment()
	equal(t, "argument", env["TOLD"], "at "+env["PORT"])
	equal(t, "the caller's variable", env["CALLERS"], "own")
	equal(t, "uid", a.visit("/uid").body, fmt.Sprint(os.Geteuid()))
	equal(t, "writing in place", a.attempt("write", "index.html"), "done")

	root := n.Cgroup()
	must(t, stop())
	equal(t, "state or cgroup left", exists(n.State()) || exists(root), false)
}

func TestTryEndsWhenItsCommandCannotStart(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	contains(t, n.exits(1, "try", "--state", n.State(), "--http", n.Addr, "--", "no-such-server"), "no-such-server", "not found")
	equal(t, "state left", exists(n.State()), false)
}
