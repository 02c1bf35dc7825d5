package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestConfigFileGivesSettingsAndFlagsOverrideIt(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	bad := check.Write(t, n.Dir, "bad.toml", "domain = \"apps.test\"\ndomian = \"x\"\n")
	check.Contains(t, n.exits(2, "serve", "--http", n.Addr, "--config", bad), "bad.toml:2", "domian")

	n.Flags = append(n.Flags, "--config", check.Write(t, n.Dir, "node.toml", "domain = \"apps.test\"\napp_path = \"/overridden\"\n"))
	n.start()
	a := n.deploy("blog")
	a.host = "blog.apps.test"
	a.assertSees(map[string]string{"PATH": appPath})
}

func TestTryRunsAServerInPlaceOnEveryHostAndLeavesNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	here := filepath.Dir(check.Write(t, n.Dir, "here/index.html", ""))
	output, err := os.Create(filepath.Join(n.Dir, "serve.log"))
	check.OK(t, err)
	defer func() { _ = output.Close() }()
	n.Env = []string{"CALLERS=own"}
	try := n.Command(context.Background(), "try", "--state", n.State(), "--idle", "100ms", "--http", n.Addr, "--", "env", "TOLD=at $PORT", testApp)
	try.Dir = here
	try.Stdout = output
	try.Stderr = output
	check.OK(t, try.Start())
	stop := sync.OnceValue(func() error { return errors.Join(try.Process.Signal(syscall.SIGINT), try.Wait()) })
	defer func() { _ = stop() }()

	eventually(t, "it sleeps", func() bool { return strings.Contains(n.Output(), "is asleep") })
	n.Addr = regexp.MustCompile(`listening on (\S+),`).FindStringSubmatch(n.Output())[1]
	check.Contains(t, n.Output(), "http://localhost:"+n.port())
	a := &app{t: t, node: n, name: "app", host: "anything.example.com"}
	env := a.environment()
	check.Equal(t, "argument", env["TOLD"], "at "+env["PORT"])
	check.Equal(t, "the caller's variable", env["CALLERS"], "own")
	check.Equal(t, "uid", a.visit("/uid").body, fmt.Sprint(os.Geteuid()))
	check.Equal(t, "writing in place", a.attempt("write", "index.html"), "done")

	root := n.Cgroup()
	check.OK(t, stop())
	check.Equal(t, "state or cgroup left", check.Exists(n.State()) || check.Exists(root), false)
}

func TestTryEndsWhenItsCommandCannotStart(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	check.Contains(t, n.exits(1, "try", "--state", n.State(), "--http", n.Addr, "--", "no-such-server"), "no-such-server", "not found")
	check.Equal(t, "state left", check.Exists(n.State()), false)
}
