package bundle

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestContextIsWhatDockerWouldSend(t *testing.T) {
	dir := tree{
		"Dockerfile": "", "torpor.toml": "", ".env": "", ".git/HEAD": "", "dist/app": "", "notes": "", "state/key": "",
		"node_modules/a/b": "", "docs/keep.md": "", "docs/drop.md": "", "public/a.css": "", "public/.env": "", "pages/wait.html": "", "pages/other": "",
		".gitignore": "dist\n", ".torporignore": "notes\n",
		".dockerignore": "Dockerfile\r\n*.toml\n.*ignore\nnode_modules\ndocs\n!docs/keep.md\npublic\npages\n",
	}.Make(t)
	var exposed []string
	opts := PackOptions{
		Dockerfile: "Dockerfile", Skip: []string{filepath.Join(dir, "state")}, Published: []string{"public"}, Pages: []string{"pages/wait.html"},
		Exposed: func(paths []string) { exposed = paths },
	}
	copied, _, leftOut := ship(t, dir, opts)
	check.Equal(t, "left out", leftOut, []string{".gitignore", "docs/drop.md", "node_modules/", "pages/other", "public/.env", "state/"})
	check.Equal(t, "exposed", exposed, []string{".env", ".git", "notes"})

	check.OK(t, Trim(copied))
	for path, isKept := range map[string]bool{".env": false, ".git": false, "notes": false, "dist/app": true, "public/a.css": true, "torpor.toml": true} {
		check.Equal(t, path+" is in the release", check.Exists(filepath.Join(copied, path)), isKept)
	}
}

func TestDockerfilesOwnIgnoreFileWins(t *testing.T) {
	dir := tree{"ops/Prod": "", "ops/Prod.dockerignore": "a\nops\n", "ops/other": "", ".dockerignore": "b\n", "a": "", "b": ""}.Make(t)
	wantLeftOut(t, dir, PackOptions{Dockerfile: "ops/Prod"}, "a", "ops/other")
}

func TestBadContextNamesTheDockerignore(t *testing.T) {
	for want, files := range map[string]tree{
		".dockerignore has a line that is not a valid pattern": {".dockerignore": "[a\n"},
		"or name it in .dockerignore":                          {"python": "-> /usr/bin/python3"},
	} {
		_, _, err := Pack(io.Discard, files.Make(t), PackOptions{Dockerfile: "Dockerfile"})
		check.Contains(t, fmt.Sprint(err), want)
	}
}

func TestBundleOverALimitIsRefusedBeforeItsFilesAreRead(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	dir := tree{"a/1": "", "a/2": "", "a/3": "", `video "1"`: string(noise)}.Make(t)
	var packed bytes.Buffer
	_, _, err := Pack(&packed, dir, PackOptions{Dockerfile: "Dockerfile"})
	check.OK(t, err)
	for limits, want := range map[Limits]string{
		{Files: 4, Bytes: 1 << 20}: `it has 5, with the most in "a": name what the app does not need in .dockerignore`,
		{Files: 5, Bytes: 1 << 19}: `with the most in "video \"1\""`,
	} {
		stream, into := strings.NewReader(packed.String()), t.TempDir()
		_, err := Unpack(stream, into, limits)
		check.Contains(t, fmt.Sprint(err), "passes the limit", want)
		check.Equal(t, "most of the bundle is unread", stream.Len() > packed.Len()*9/10, true)
		check.Equal(t, "something was written", check.Exists(filepath.Join(into, "a")), false)
	}
	_, err = Unpack(&packed, t.TempDir(), Limits{Files: 5, Bytes: 1 << 20})
	check.OK(t, err)
}
