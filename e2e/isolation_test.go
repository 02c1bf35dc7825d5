package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// attempt has the app read, write, remove or dial a file. It returns "done" or the error.
func (a *app) attempt(verb, path string) string {
	a.t.Helper()
	return a.visit("/attempt?" + url.Values{"to": {verb}, "path": {path}}.Encode()).body
}

func TestEachAppHasAUserThatReachesNothingElse(t *testing.T) {
	t.Parallel()
	require.Root(t)
	n := startNode(t)
	a, other := n.deploy("blog"), n.deploy("shop")
	uid, othersUID := a.visit("/uid").body, other.visit("/uid").body
	if uid == "0" || othersUID == "0" || uid == othersUID {
		t.Errorf("got uids %s and %s, want two unprivileged ones", uid, othersUID)
	}

	private := filepath.Join(n.State(), "private")
	for path, verb := range map[string]string{
		filepath.Join(other.dataDir(), "record"):                "read",
		other.environment()["TMPDIR"]:                           "read",
		fmt.Sprintf("/proc/%d/environ", other.visit("/").pid()): "read",
		filepath.Join(private, "keys.json"):                     "read",
		filepath.Join(private, "catalog.db"):                    "read",
		filepath.Join(private, "admin.sock"):                    "dial",
	} {
		if check.Exists(path) {
			check.Contains(t, a.attempt(verb, path), "permission denied")
		} else if check.Exists("/proc") {
			t.Errorf("%s does not exist", path)
		}
	}

	n.stop()
	n.start()
	check.Equal(t, "uid after a restart", a.visit("/uid").body, uid)
}

func TestCommandThatItsUserCannotReachNamesTheDirectoryAndTheRemedy(t *testing.T) {
	t.Parallel()
	require.Root(t)
	n := startNode(t)
	closed := filepath.Join(n.Dir, "closed")
	server := filepath.Join(closed, "server")
	check.OK(t, os.Mkdir(closed, 0o700))
	check.OK(t, os.Link(testApp, server))
	for appName, form := range map[string]string{"array": "command = [%q]", "shell": "command = %q"} {
		a := n.app(appName, fmt.Sprintf(form, server))
		check.Contains(t, n.exits(1, "deploy", a.dir), "chmod o+x "+closed+"`", "--run-as-self")
	}
	check.OK(t, os.Chmod(closed, 0o701))
	n.run("wake", "array")
	n.run("wake", "shell")
}

func TestStateThatAppsCannotReachNamesTheDirectoryAndTheRemedy(t *testing.T) {
	t.Parallel()
	require.Root(t)
	n := startNode(t)
	check.OK(t, os.Chmod(n.Dir, 0o700))
	check.Contains(t, n.exits(1, "deploy", n.app("blog").dir), "chmod o+x "+n.Dir+"`", "--run-as-self")
}

func TestReleaseIsReadOnlyUnderAnyUser(t *testing.T) {
	t.Parallel()
	isolated := func(t *testing.T, n *node) (uid string) {
		a := n.app("blog", `build = "mkdir built && echo made > built/file"`)
		check.Write(t, a.dir, "index.html", "shipped")
		a.deploy()
		for _, path := range []string{"index.html", "new", "built/file", "built/new"} {
			check.Contains(t, a.attempt("write", path), "permission denied")
		}
		check.Contains(t, a.attempt("remove", "index.html"), "permission denied")
		uid = a.visit("/uid").body
		n.run("app", "rm", "blog", "--delete-data", "--yes")
		return uid
	}
	t.Run("a user of its own", func(t *testing.T) {
		t.Parallel()
		require.Root(t)
		isolated(t, startNode(t))
	})
	t.Run("root", func(t *testing.T) {
		t.Parallel()
		require.Root(t)
		check.Equal(t, "uid", isolated(t, startNode(t, "--run-as-self")), "0")
	})
	t.Run("an ordinary user", func(t *testing.T) {
		t.Parallel()
		n, uid := newNode(t), os.Geteuid()
		if uid == 0 {
			n.Binary = torporAsNobody
			n.Client = torporAsNobody
			uid = nobody
			check.OK(t, os.Chown(n.Dir, nobody, nobody))
		}
		n.start()
		check.Equal(t, "uid", isolated(t, n), strconv.Itoa(uid))
	})
}
