package overlay

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// newPlan takes a release's files as "PATH", whose content is that path, or "PATH -> TARGET".
func newPlan(t *testing.T, settings string, files ...string) Plan {
	m, err := manifest.Parse(manifest.File, []byte("name = 'app'\ncommand = 'x'\n"+settings))
	check.OK(t, err)
	top := t.TempDir()
	t.Cleanup(func() { check.OK(t, fstree.Remove(top)) })
	p := Plan{Release: filepath.Join(top, "release"), Data: filepath.Join(top, "data"), Manifest: m, Owner: fstree.Owner{UID: os.Geteuid(), GID: os.Getegid()}}
	check.OK(t, os.Mkdir(p.Data, 0o700))
	for _, file := range files {
		name, target, isLink := strings.Cut(file, " -> ")
		path := filepath.Join(p.Release, name)
		check.OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if isLink {
			check.OK(t, os.Symlink(target, path))
		} else {
			check.OK(t, os.WriteFile(path, []byte(name), 0o755))
		}
	}
	check.OK(t, fstree.Seal(p.Release, nil))
	return p
}

// build makes a view as the node does, under one name, and uses it under another.
func build(t *testing.T, p Plan, name string) string {
	dir := filepath.Join(filepath.Dir(p.Release), name)
	check.OK(t, p.Build(t.Context(), dir+".draft"))
	check.OK(t, os.Rename(dir+".draft", dir))
	check.OK(t, p.PrepareData())
	return dir
}

func read(t *testing.T, elem ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(elem...))
	check.OK(t, err)
	return string(content)
}

func TestViewSharesTheReleaseAndKeepsWritesApart(t *testing.T) {
	p := newPlan(t, "data.keep = ['db', 'var/media/', 'run/state/']\ndata.scratch = ['tmp/', 'new', 'conf/a.ini', 'cache.db']\nmount = [{ source = 'pg/1', target = 'pg' }]",
		"src/app.py", "tmp/built", "conf/a.ini", "venv/pyvenv.cfg", "main -> src/app.py")
	one, other := build(t, p, "one"), build(t, p, "other")
	for _, file := range []string{"db", "var/media/x", "run/state/x", "pg/x", "tmp/built", "new/x", "conf/a.ini", "cache.db"} {
		check.OK(t, os.WriteFile(filepath.Join(one, file), []byte("written"), 0o600))
	}
	for _, file := range []string{"db", "var/media/x", "run/state/x", "pg/1/x"} {
		if got := read(t, p.Data, file); got != "written" {
			t.Errorf("the data has %q at %s", got, file)
		}
	}
	for _, file := range []string{"tmp/built", "conf/a.ini"} {
		if got := read(t, other, file) + read(t, p.Release, file); got != file+file {
			t.Errorf("another view and the release have %q", got)
		}
	}
	source, err := filepath.EvalSymlinks(filepath.Join(one, "main"))
	check.OK(t, err)
	viewed, _ := os.Stat(source)
	released, _ := os.Stat(filepath.Join(p.Release, "src/app.py"))
	if !strings.HasSuffix(source, "one/src/app.py") || !os.SameFile(viewed, released) {
		t.Errorf("main resolves to %s, which is the release's own file: %v", source, os.SameFile(viewed, released))
	}
	for _, dir := range []string{".", "src", "var", "conf", "venv"} {
		if info, err := os.Stat(filepath.Join(one, dir)); err != nil || info.Mode()&0o222 != 0 {
			t.Errorf("%s is %v, %v", dir, info, err)
		}
	}
}

func TestKeptPathBeginsAsTheBuildLeftItOnlyOnce(t *testing.T) {
	p := newPlan(t, "data.keep = ['db', 'storage/']", "db", "storage/a/b")
	dir := build(t, p, "view")
	if got := read(t, dir, "db") + " " + read(t, dir, "storage/a/b"); got != "db storage/a/b" {
		t.Errorf("it begins with %q", got)
	}
	check.OK(t, os.WriteFile(filepath.Join(dir, "db"), []byte("written"), 0o600))
	check.OK(t, os.RemoveAll(filepath.Join(dir, "storage/a")))
	check.OK(t, p.PrepareData())
	if _, err := os.Stat(filepath.Join(dir, "storage/a")); read(t, dir, "db") != "written" || err == nil {
		t.Error("the build's files came back")
	}
}

func TestLinkInTheDataIsNotFollowedOut(t *testing.T) {
	p, outside := newPlan(t, "data.keep = ['var/media/']", "app"), t.TempDir()
	check.OK(t, os.Symlink(outside, filepath.Join(p.Data, "var")))
	err := p.PrepareData()
	if made, _ := os.ReadDir(outside); err == nil || len(made) > 0 {
		t.Errorf("got %v, and it made %v", err, made)
	}
}

func TestReleaseThatDoesNotFitItsManifestIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"data.keep = ['out/x']":                              "is a link",
		"data.scratch = ['out']":                             "is a link",
		"mount = [{ source = '/s', target = 'in/x' }]":       "is a link",
		"data.keep = ['file/']":                              "not a directory",
		"static = [{ dir = 'out' }]":                         "leaves the app's directory",
		"static = [{ dir = 'none' }]":                        "does not have",
		"static = [{ dir = 'file' }]":                        "not a directory",
		"static = [{ dir = 'in', fallback = 'x' }]":          "not a file",
		"static = [{ dir = 'in', fallback = 'a' }]":          "",
		"static = [{ dir = 'none' }]\ndata.keep = ['none/']": "",
	} {
		p := newPlan(t, settings, "file", "dir/a", "in -> dir", "out -> /etc")
		if err := Check(p.Release, p.Manifest); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
