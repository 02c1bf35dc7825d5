package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/cli/detect"
	"github.com/torpor-host/torpor/internal/core/manifest"
)

// tree is a project's files, by path.
type tree map[string]string

// project writes an app's source, with no manifest.
func (n *node) project(appName string, files tree) *app {
	n.t.Helper()
	a := &app{t: n.t, node: n, name: appName, host: appName + ".localhost", dir: filepath.Join(n.Dir, "source", appName)}
	must(n.t, os.MkdirAll(a.dir, 0o755))
	a.writeAll(files)
	return a
}

func (a *app) writeAll(files tree) {
	a.t.Helper()
	for file, content := range files {
		write(a.t, a.dir, file, content)
	}
}

func (a *app) source(file string) string {
	a.t.Helper()
	text, err := os.ReadFile(filepath.Join(a.dir, file))
	must(a.t, err)
	return string(text)
}

// settleAtOnce spares each deploy ten seconds, and is all that tests change in what init wrote.
func (a *app) settleAtOnce() {
	a.t.Helper()
	text := a.source(manifest.File)
	if !strings.Contains(text, "[deploy]\n") {
		text += "[deploy]\n"
	}
	write(a.t, a.dir, manifest.File, strings.Replace(text, "[deploy]\n", "[deploy]\nsettle = \"0s\"\n", 1))
}

func (a *app) initAndDeploy(kind string) {
	a.t.Helper()
	contains(a.t, a.node.run("init", a.dir), "Found: "+kind+"\n")
	a.settleAtOnce()
	a.deploy()
}

func TestInitNeedsNoNodeAndReplacesAManifestOnlyWhenForced(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	a := n.project("My Café (2)", tree{"index.html": "hello"})
	path := filepath.Join(a.dir, manifest.File)

	printed := n.run("init", a.dir, "--print")
	contains(t, printed, `name = "my-cafe-2"`)
	equal(t, "--print wrote a manifest", exists(path), false)

	contains(t, n.run("init", a.dir), "Found: static site", "torpor deploy '"+a.dir+"'")
	contains(t, n.run("check", a.dir), "is valid")
	contains(t, n.exits(2, "init", a.dir, "--name", "other"), "is there already", "--force")
	equal(t, "manifest", a.source(manifest.File), printed)

	found := decode[detect.Result](t, n.run("init", a.dir, "--name", "other", "--force", "--json"))
	equal(t, "result", found, detect.Result{Name: "other", Kind: "static site", Manifest: a.source(manifest.File), Warnings: []string{}})
}

func TestInitDoesNotWriteThroughALink(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	a := n.project("site", tree{"index.html": "hello"})
	must(t, os.Symlink("index.html", filepath.Join(a.dir, manifest.File)))
	n.run("init", a.dir, "--force")
	equal(t, "the link's target", a.source("index.html"), "hello")
}

func TestInitSaysWhatIsWrongAndWritesNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	a := n.project("notes", tree{"notes.txt": "hello"})
	contains(t, n.exits(2, "init", a.dir), "found no Go, Node", `name = "notes"`)
	contains(t, n.exits(2, "init", a.dir, "--name", "Not_Valid"), "is not valid")
	contains(t, n.exits(2, "init", filepath.Join(a.dir, "absent")), "no such file or directory")
	contains(t, n.exits(2, "init", filepath.Join(a.dir, "notes.txt")), "not a directory")
	equal(t, "has a manifest", exists(filepath.Join(a.dir, manifest.File)), false)
}

func TestInitWarnsOfAQueueOnStandardErrorAndInTheManifest(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	a := n.project("shop", tree{"app.py": flaskApp, "requirements.txt": "flask\ngunicorn\ncelery[redis]==5.4\n"})
	contains(t, n.exits(0, "init", a.dir), "uses Celery", "[[worker]] with always = true")
	contains(t, a.source(manifest.File), "# Warning: the app uses Celery")
}
