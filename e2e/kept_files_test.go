package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

const keepsFiles = `data = { keep = ["db", "media/"], scratch = ["tmp/"] }`

// tries has the test app read, write or remove a path, and returns "done" or the error.
func (a *app) tries(to, path string) string {
	a.t.Helper()
	return a.visit("/attempt?" + url.Values{"to": {to}, "path": {path}}.Encode()).body
}

func (a *app) does(to string, paths ...string) {
	a.t.Helper()
	for _, path := range paths {
		check.Equal(a.t, a.name+" tried to "+to+" "+path, a.tries(to, path), "done")
	}
}

func (a *app) cannot(to, why string, paths ...string) {
	a.t.Helper()
	for _, path := range paths {
		check.Contains(a.t, a.tries(to, path), why)
	}
}

func (a *app) views() []string {
	views, _ := filepath.Glob(filepath.Join(a.node.State(), "apps", "*", "views", "*")) // The pattern is valid.
	return views
}

// asEachUser runs a test on a node of each kind that root can start, or else on the caller's.
func asEachUser(t *testing.T, test func(*testing.T, *node)) {
	for kind, prepare := range map[string]func(*node){
		"by default": func(*node) {},
		"as root":    func(n *node) { require.Root(n.t); n.Flags = append(n.Flags, "--run-as-self") },
		"as nobody": func(n *node) {
			require.Root(n.t)
			check.OK(n.t, os.Chown(n.Dir, nobody, nobody))
			n.Binary = torporAsNobody
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			prepare(n)
			test(t, n)
		})
	}
}

func TestKeptPathsLastAndScratchGoesWithTheRelease(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, n *node) {
		n.start()
		a := n.app("blog", keepsFiles)
		for _, file := range []string{"code", "db", "media/local", "tmp/shipped"} {
			check.Write(t, a.dir, file, "")
		}
		check.Contains(t, n.exits(0, "deploy", a.dir), "left out db, media/")
		other := a.add("acme")
		a.cannot("read", "no such file", "db", "media/local")
		a.does("write", "db", "media/upload", "tmp/new", "tmp/shipped")
		a.cannot("write", "permission denied", "code", "new", "db-beside")
		a.cannot("remove", "permission denied", "code", "db")
		other.cannot("read", "no such file", "db", "media/upload", "tmp/new")

		views := a.views()
		a.order("sleep")
		n.stop()
		n.start()
		a.does("read", "db", "media/upload", "tmp/new", filepath.Join(a.dataDir(), "media/upload"))
		check.Equal(t, "views", a.views(), views)

		a.deploy()
		a.assertSwappedBy(rollout.Hold)
		a.does("read", "db", "media/upload", "tmp/shipped")
		a.cannot("read", "no such file", "tmp/new")

		n.run("rm", other.name)
		check.Equal(t, "views once the other instance has gone", len(a.views()), 1)
		n.run("app", "rm", "blog", "--delete-data", "--yes")
		check.Equal(t, "the app's directory exists", check.Exists(filepath.Join(n.State(), "apps", "blog")), false)
	})
}

func TestFailureOnAReadOnlyFileNamesThePathAndTheKey(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for setting, want := range map[string]string{
		`command = "echo 1 > count.txt"`:       `add "count.txt" to data.keep`,
		`deploy.migrate = "mkdir -p tmp/pids"`: `add "tmp/" to data.scratch`,
	} {
		check.Contains(t, n.app("blog", setting).failsToDeploy(), "read-only", want)
	}
}

func TestPathThatLeavesByALinkIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, setting := range []string{`data.keep = ["out"]`, `data.scratch = ["out/x/"]`, `static = [{ dir = "out" }]`} {
		check.Contains(t, n.exits(2, "deploy", n.app("built", setting, `build = "ln -s /etc out"`).dir), "link")
		a := n.app("linked", setting)
		_ = os.Symlink("/etc", filepath.Join(a.dir, "out")) // The link exists already after the first round.
		check.Contains(t, n.exits(2, "deploy", a.dir), "out")
	}
	check.Equal(t, "instances", n.instances(), nil)
}

func TestSeedFillsOnlyAnEmptyDataDirectory(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a, seed := n.app("blog", keepsFiles), filepath.Join(n.Dir, "seed")
	check.Write(t, a.dir, "media/local", "")
	check.Write(t, a.dir, "code", "")
	check.Write(t, seed, "db", "")
	check.Write(t, seed, ".git/x", "")
	a.deploy("--seed", a.dir)
	a.does("write", "media/local")
	check.Equal(t, "the app's code is among its data", check.Exists(filepath.Join(a.dataDir(), "code")), false)

	check.Contains(t, n.exits(1, "deploy", a.dir, "--seed", seed), "has data")
	check.Contains(t, n.exits(2, "deploy", a.dir, "--seed", filepath.Join(seed, "db")), "not a directory")
	a.assertServes("v1")
	a.cannot("read", "no such file", "db")

	a.deploy("--preview", "pr", "--seed", seed)
	preview := a.instance("pr")
	preview.does("write", "db", filepath.Join(preview.dataDir(), ".git/x"))
	left, _ := filepath.Glob(filepath.Join(n.State(), "apps", "blog", "seeds", "*"))
	check.Equal(t, "seeds left", left, nil)
}

func TestSeedFillsAnInstanceThatHasRunButHasNoFiles(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	site := n.site("docs", `data.keep = ["media/"]`, `static = [{ dir = "media" }]`)
	site.deploy()
	check.Write(t, site.dir, "media/a.txt", "seeded")
	site.deploy("--seed", site.dir)
	check.Equal(t, "the file", site.visit("/a.txt").body, "seeded")
}

func TestMountsAreAllowedByTheNodeAndReadOnlyIsEnforced(t *testing.T) {
	t.Parallel()
	require.Part(t, runtime.GOOS == "linux" && hasLandlock(), "Landlock")
	asEachUser(t, func(t *testing.T, n *node) {
		allowed := filepath.Join(n.Dir, "srv")
		photos, inbox := filepath.Dir(check.Write(t, allowed, "photos/a", "")), filepath.Dir(check.Write(t, allowed, "inbox/a", ""))
		for _, path := range []string{photos, filepath.Join(photos, "a"), inbox} {
			check.OK(t, os.Chmod(path, 0o777))
		}
		check.OK(t, os.Symlink("/etc", filepath.Join(allowed, "link")))
		n.Flags = append(n.Flags, "--allow-mount", allowed)
		n.start()
		for source, want := range map[string]string{"/etc": "--allow-mount /etc", allowed + "/link": "by a link", allowed + "/none": "no such file"} {
			check.Contains(t, n.exits(2, "deploy", n.app("blog", fmt.Sprintf("mount = [{ source = %q }]", source)).dir), want)
		}

		a := n.deploy("blog", fmt.Sprintf(`mount = [{ source = %q, target = "photos", read_only = true }, { source = %q, target = "in/box" }]`, photos, inbox))
		a.does("read", "photos/a")
		a.does("write", "in/box/new", filepath.Join(a.dataDir(), "new"))
		a.cannot("write", "permission denied", "photos/a", "photos/new", filepath.Join(photos, "new"))
		a.cannot("remove", "permission denied", "photos/a")

		n.stop()
		n.Flags = n.Flags[:len(n.Flags)-2]
		n.start()
		check.Contains(t, n.exits(1, "wake", "blog"), "--allow-mount")
		n.run("app", "rm", "blog", "--delete-data", "--yes")
		check.Equal(t, "what it wrote outside exists", check.Exists(filepath.Join(inbox, "new")), true)
	})
}

func hasLandlock() bool {
	const createRuleset, askVersion = 444, 1 // the same on every architecture
	version, _, _ := syscall.Syscall(createRuleset, 0, 0, askVersion)
	return int(version) >= 3
}
