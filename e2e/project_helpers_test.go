package e2e

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// tree is a project's files, by path.
type tree map[string]string

// project writes an app's source, with no manifest.
func (n *node) project(appName string, files tree) *app {
	n.t.Helper()
	a := &app{t: n.t, node: n, name: appName, host: appName + ".localhost", dir: filepath.Join(n.Dir, "source", appName)}
	check.OK(n.t, os.MkdirAll(a.dir, 0o755))
	a.writeAll(files)
	return a
}

func (a *app) writeAll(files tree) {
	a.t.Helper()
	for file, content := range files {
		check.Write(a.t, a.dir, file, content)
	}
}

func (a *app) source(file string) string {
	a.t.Helper()
	text, err := os.ReadFile(filepath.Join(a.dir, file))
	check.OK(a.t, err)
	return string(text)
}

// settleAtOnce spares each deploy ten seconds, and is all that tests change in what init wrote.
func (a *app) settleAtOnce() {
	a.t.Helper()
	text := a.source(manifest.File)
	if !strings.Contains(text, "[deploy]\n") {
		text += "[deploy]\n"
	}
	check.Write(a.t, a.dir, manifest.File, strings.Replace(text, "[deploy]\n", "[deploy]\nsettle = \"0s\"\n", 1))
}

func (a *app) initAndDeploy(kind string) {
	a.t.Helper()
	check.Contains(a.t, a.node.run("init", a.dir), "Found: "+kind+"\n")
	a.settleAtOnce()
	a.deploy()
}
