package e2e

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func (a *app) environment() map[string]string {
	a.t.Helper()
	return check.Decode[map[string]string](a.t, a.visit("/env").body)
}

func (a *app) assertSees(want map[string]string) {
	a.t.Helper()
	env := a.environment()
	for key, value := range want {
		check.Equal(a.t, key+" of "+a.name, env[key], value)
	}
}

func TestAppGetsACleanEnvironment(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Env = []string{"OPERATORS_SECRET=private", "LANG=en_IE.UTF-8", "TZ=Europe/Dublin"}
	n.start()
	a := n.deploy("blog", `env.OWN = "plain"`)
	env, data := a.environment(), a.dataDir()
	check.Equal(t, "variables", slices.Sorted(maps.Keys(env)), []string{
		"DATA_DIR", "HOME", "HOST", "LANG", "LOGNAME", "OWN", "PATH", "PORT", "SWITCHES", "TMPDIR",
		"TORPOR_CONTROL_SOCKET", "TORPOR_INSTANCE", "TORPOR_LAUNCH", "TORPOR_PUBLIC_URL", "TORPOR_RELEASE", "TORPOR_TOKEN", "TZ", "USER",
	})
	check.Equal(t, "parent of HOME", filepath.Dir(env["HOME"]), data)
	for _, key := range []string{"DATA_DIR", "HOME", "TMPDIR"} {
		check.Equal(t, "writing in "+key, a.attempt("write", filepath.Join(env[key], "file")), "done")
	}

	n.stop()
	n.start()
	a.assertSees(map[string]string{
		"DATA_DIR": data, "HOST": "127.0.0.1", "LANG": "en_IE.UTF-8", "TZ": "Europe/Dublin", "OWN": "plain", "PATH": appPath,
		"TORPOR_INSTANCE": "blog", "TORPOR_RELEASE": "v1", "TORPOR_TOKEN": env["TORPOR_TOKEN"],
		"TORPOR_PUBLIC_URL": "http://blog.localhost:" + n.port(),
	})
	check.Equal(t, "a sibling has its token", a.add("acme").environment()["TORPOR_TOKEN"] == env["TORPOR_TOKEN"], false)
	check.Contains(t, n.exits(2, "env", "set", "blog", "PORT=80"), "PORT")
}

func TestSecretsAreNeitherShownNorStoredInPlainText(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse-battery-staple"
	n := startNode(t)
	check.Lacks(t, n.run("env", "set", "blog", "KEY="+secret), secret)
	a := n.deploy("blog", `build = 'test -n "$KEY"'`)
	n.run("env", "set", "blog", "LATER="+secret, "--stage")
	a.assertSees(map[string]string{"KEY": secret})
	for _, command := range [][]string{{"env", "ls"}, {"env", "ls", "--json"}, {"status", "--json"}, {"why"}, {"logs"}, {"events"}} {
		check.Lacks(t, n.run(append(command, "blog")...), secret)
	}

	n.kill() // The launch's files stay, and nothing changes under the search.
	check.OK(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(secret)) {
			t.Errorf("%s holds the secret", path)
		}
		return err
	}))
}
