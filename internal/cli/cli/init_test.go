package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/cli/detect"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// project writes an app's source, with no manifest, and returns its directory.
func project(t *testing.T, base string, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), base)
	for file, content := range files {
		check.Write(t, dir, file, content)
	}
	return dir
}

func source(t *testing.T, dir, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, file))
	check.OK(t, err)
	return string(text)
}

func TestInitNeedsNoNodeAndReplacesAManifestOnlyWhenForced(t *testing.T) {
	t.Parallel()
	dir := project(t, "My Café (2)", map[string]string{"index.html": "hello"})
	path := filepath.Join(dir, manifest.File)

	printed := run(t, "init", dir, "--print")
	check.Contains(t, printed, `name = "my-cafe-2"`)
	check.Equal(t, "--print wrote a manifest", check.Exists(path), false)

	check.Contains(t, run(t, "init", dir), "Found: static site", "torpor deploy '"+dir+"'")
	check.Contains(t, run(t, "check", dir), "is valid")
	check.Contains(t, exits(t, 2, "init", dir, "--name", "other"), "is there already", "--force")
	check.Equal(t, "manifest", source(t, dir, manifest.File), printed)

	found := check.Decode[detect.Result](t, run(t, "init", dir, "--name", "other", "--force", "--json"))
	check.Equal(t, "result", found, detect.Result{Name: "other", Kind: "static site", Manifest: source(t, dir, manifest.File), Warnings: []string{}, Databases: []detect.Database{}})
}

func TestInitDoesNotWriteThroughALink(t *testing.T) {
	t.Parallel()
	dir := project(t, "site", map[string]string{"index.html": "hello"})
	check.OK(t, os.Symlink("index.html", filepath.Join(dir, manifest.File)))
	run(t, "init", dir, "--force")
	check.Equal(t, "the link's target", source(t, dir, "index.html"), "hello")
}

func TestInitSaysWhatIsWrongAndWritesNothing(t *testing.T) {
	t.Parallel()
	dir := project(t, "notes", map[string]string{"notes.txt": "hello"})
	check.Contains(t, exits(t, 2, "init", dir), "found no Go, Node", `name = "notes"`)
	check.Contains(t, exits(t, 2, "init", dir, "--name", "Not_Valid"), "is not valid")
	check.Contains(t, exits(t, 2, "init", filepath.Join(dir, "absent")), "no such file or directory")
	check.Contains(t, exits(t, 2, "init", filepath.Join(dir, "notes.txt")), "not a directory")
	check.Equal(t, "has a manifest", check.Exists(filepath.Join(dir, manifest.File)), false)
}

func TestInitWarnsOfAQueueOnStandardErrorAndInTheManifest(t *testing.T) {
	t.Parallel()
	dir := project(t, "shop", map[string]string{"app.py": "from flask import Flask\napp = Flask(__name__)\n", "requirements.txt": "flask\ngunicorn\ncelery[redis]==5.4\n"})
	check.Contains(t, exits(t, 0, "init", dir), "uses Celery", "[[worker]] with always = true")
	check.Contains(t, source(t, dir, manifest.File), "# Warning: the app uses Celery")
}
