package bundle

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/filetree"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// ship packs dir and unpacks it elsewhere.
func ship(t *testing.T, dir string, opts PackOptions) (copied string, sum Summary, leftOut []string) {
	t.Helper()
	var stream bytes.Buffer
	sum, leftOut, err := Pack(&stream, dir, opts)
	check.OK(t, err)
	copied = t.TempDir()
	unpacked, err := Unpack(&stream, copied, roomy)
	check.OK(t, err)
	if unpacked != sum {
		t.Errorf("packed %+v, but unpacked %+v", sum, unpacked)
	}
	return copied, sum, leftOut
}

func wantLeftOut(t *testing.T, dir string, opts PackOptions, want ...string) {
	t.Helper()
	copied, _, got := ship(t, dir, opts)
	if !slices.Equal(got, want) {
		t.Errorf("left out %q, want %q", got, want)
	}
	for _, path := range want {
		if _, err := os.Lstat(filepath.Join(copied, path)); err == nil {
			t.Errorf("%s was packed", path)
		}
	}
}

func TestKeptPathsStayOutOfABundleAndAloneMakeASeed(t *testing.T) {
	dir := tree{"app.py": "", "db": "", "db-wal": "", "dbx": "", "var/media/.env": "", "var/other": "", ".torporignore": "!db\n*.env\n"}.Make(t)
	kept := []string{"db", "var/media"}
	copied, _, leftOut := ship(t, dir, PackOptions{Kept: kept})
	if inside, err := os.ReadDir(filepath.Join(copied, "var/media")); err != nil || len(inside) > 0 || !slices.Equal(leftOut, []string{"db", "db-wal", "var/media/"}) {
		t.Errorf("left out %q, and var/media has %v, %v", leftOut, inside, err)
	}
	wantLeftOut(t, dir, PackOptions{All: true, Only: kept}, ".torporignore", "app.py", "dbx", "var/other")
}

func TestDigestOfAnUnpackedTreeIsTheBundles(t *testing.T) {
	copied, sum, _ := ship(t, tree{"bin/run*": "#!", "a/b/c": "x", "empty/": "", "run": "-> bin/run"}.Make(t), PackOptions{})
	if got, err := Digest(t.Context(), copied); err != nil || got != sum.Digest {
		t.Errorf("got %s, %v; want %s", got, err, sum.Digest)
	}
}

func TestTreeArrivesWhole(t *testing.T) {
	long := strings.Repeat("n", 255)
	dir := tree{"bin/run*": "#!", "café.txt": "hello", "empty/": "", long: "", "run": "-> bin/run", "later": "-> dist/x"}.Make(t)
	modified := time.Date(2020, 3, 1, 12, 0, 0, 750_000_000, time.UTC)
	for _, path := range []string{"bin", "bin/run"} {
		check.OK(t, os.Chtimes(filepath.Join(dir, path), modified, modified))
	}
	alias := filepath.Join(t.TempDir(), "alias")
	check.OK(t, os.Symlink(dir, alias))

	copied, sum, _ := ship(t, alias, PackOptions{})
	if sum.Files != 7 || sum.Bytes != 7 {
		t.Errorf("got %+v, want 7 files and 7 bytes", sum)
	}
	filetree.WantEach(t, copied, filetree.ContentOf, tree{
		".": "/", "bin": "/", "bin/run": "0755 #!", "café.txt": "0644 hello", "empty": "/", long: "0644 ",
		"run": "-> bin/run", "later": "-> dist/x",
	})
	for _, path := range []string{"bin", "bin/run"} {
		info, err := os.Stat(filepath.Join(copied, path))
		check.OK(t, err)
		if !info.ModTime().Equal(modified) {
			t.Errorf("%s was modified at %v, want %v", path, info.ModTime(), modified)
		}
	}
}

func TestDigestTellsTreesApart(t *testing.T) {
	seen := make(map[string]tree)
	for _, tr := range []tree{
		{}, {"a": ""}, {"a/": ""}, {"a": "b"}, {"ab": ""}, {"a*": "b"}, {"a": "-> b"}, {"a": "-> c"}, {"a/b": ""}, {"a": "", "b": ""},
	} {
		_, sum, _ := ship(t, tr.Make(t), PackOptions{})
		if other, ok := seen[sum.Digest]; ok {
			t.Errorf("%q and %q have the same digest", tr, other)
		}
		seen[sum.Digest] = tr
	}
}

func TestDigestIsStable(t *testing.T) {
	_, got, _ := ship(t, tree{"a/b*": "hello", "c": "-> a"}.Make(t), PackOptions{})
	if want := (Summary{Digest: "sha256:ce66e421b6902a89a18683c070e45b48b0c47d417d41e3ea5e6fa56511f0c2b5", Files: 3, Bytes: 5}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestDefaultExclusions(t *testing.T) {
	dir := tree{
		".git/HEAD": "", ".gitignore": "", ".env": "", ".env.local": "", ".envrc": "", ".env.d/kept": "",
		"lib/.git": "", "lib/.env": "-> /secrets", "lib/node_modules/x": "", "py/pyvenv.cfg": "", "venv/kept": "",
	}.Make(t)
	check.OK(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	wantLeftOut(t, dir, PackOptions{}, ".env", ".env.local", ".git/", "lib/.env", "lib/.git", "pipe")
	wantLeftOut(t, dir, PackOptions{Builds: true},
		".env", ".env.local", ".git/", "lib/.env", "lib/.git", "lib/node_modules/", "pipe", "py/")
}

func TestIgnoreFile(t *testing.T) {
	for _, tt := range []struct{ name, rules, files, leftOut string }{
		{"any depth", "*.log", "a.log d/b.log c.txt", "a.log d/b.log"},
		{"anchored", "/a\nd/b", "a d/a d/b e/d/b", "a d/b"},
		{"directories only", "tmp/", "tmp/a d/tmp", "tmp/"},
		{"comments and escapes", "#a\n\\#b\n\\!c\nd  \n\n", "#a #b !c d", "!c #b d"},
		{"last rule wins", "*.log\n!keep*\nkeep2.log", "a.log keep.log keep2.log", "a.log keep2.log"},
		{"no way back into a directory", "d\n!d/a", "d/a", "d/"},
		{"contents", "d/**\n!d/a", "d/a d/b d/e/f", "d/b d/e/"},
		{"across directories", "a/**/b/c\n**/z", "a/b/c a/b/x/b/c a/b/d y/z z", "a/b/c a/b/x/b/c y/z z"},
		{"classes", "[!a]1\n[._-]2\n[[:digit:]]3\n[]]4", "a1 b1 -2 a2 03 a3 ]4", "-2 03 ]4 b1"},
		{"allow list", "*\n!*/\n!*.go", "d/a.go d/b.txt torpor.toml d/torpor.toml", ".torporignore d/b.txt d/torpor.toml"},
		{"defaults come back", "!.env.example\n!node_modules", ".env .env.example node_modules/a", ".env"},
		{"but not with their directory", "!/config\n!lib", "config/.env lib/.git/a", "config/.env lib/.git/"},
		{"from Windows", "\xff\xfea\x00\r\x00\n\x00b\x00", "a b c", "a b"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			tr := tree{ignoreFile: tt.rules}
			for file := range strings.FieldsSeq(tt.files) {
				tr[file] = ""
			}
			wantLeftOut(t, tr.Make(t), PackOptions{Builds: true}, strings.Fields(tt.leftOut)...)
		})
	}
}

func TestSkippedPathsStayOutHoweverSpelled(t *testing.T) {
	dir := tree{ignoreFile: "!state", "var/state/key": "", "app.db": "", "uploads": "-> /srv/uploads"}.Make(t)
	alias := filepath.Join(t.TempDir(), "alias")
	check.OK(t, os.Symlink(filepath.Join(dir, "var/state"), alias))
	opts := PackOptions{Skip: []string{alias, dir + "/app.db", dir + "/uploads", dir + "/missing"}}
	wantLeftOut(t, dir, opts, "app.db", "uploads", "var/state/")

	_, _, err := Pack(io.Discard, alias, opts)
	wantInvalid(t, err, alias+" holds data that must not be deployed: give the app a directory of its own")
}

func TestPackRefusesBeforeWriting(t *testing.T) {
	const remedy = ": replace it with a copy, or name it in .torporignore"
	for _, tt := range []struct {
		tree tree
		want string
	}{
		{tree{"a": "-> /opt/x"}, `the link "a" points to "/opt/x", which is an absolute path` + remedy},
		{tree{"d/a": "-> ../../x"}, `the link "d/a" points to "../../x", which leads out of the app's directory` + remedy},
		{tree{"a": "-> d/up/..", "d/up": "-> .."}, `the link "a" points to "d/up/..", which leads out of the app's directory` + remedy},
		{tree{ignoreFile: "ok\n[a"}, `.torporignore:2: "[a" is not a valid pattern: check its brackets and backslashes`},
		{tree{ignoreFile + "/": ""}, `read .torporignore: not a regular file`},
	} {
		var stream bytes.Buffer
		_, _, err := Pack(&stream, tt.tree.Make(t), PackOptions{})
		wantInvalid(t, err, tt.want)
		if stream.Len() > 0 {
			t.Errorf("%q: wrote %d bytes", tt.tree, stream.Len())
		}
	}
}

func TestHugeIgnoreFileIsRefused(t *testing.T) {
	_, _, err := Pack(io.Discard, tree{ignoreFile: strings.Repeat("#", 1<<20+1)}.Make(t), PackOptions{})
	if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), "1.0 MiB") {
		t.Errorf("got %v, want a refusal that names the limit", err)
	}
}

// noise is content that makes Pack write well before it has read it all.
func noise() string {
	content := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return string(content)
}

func TestFilesThatChangeWhilePacked(t *testing.T) {
	for _, tt := range []struct {
		change func(dir string) error
		want   string
	}{
		{
			func(dir string) error { return os.Truncate(dir+"/a", 0) },
			`"a" shrank while it was being packed: stop what writes to it, or name it in .torporignore`,
		},
		{
			func(dir string) error { return os.RemoveAll(dir + "/b") },
			`read "b": no such file or directory: make it readable, or name it in .torporignore`,
		},
	} {
		dir := tree{"a": noise(), "b": ""}.Make(t)
		_, _, err := Pack(writerFunc(func(p []byte) (int, error) { return len(p), tt.change(dir) }), dir, PackOptions{})
		wantInvalid(t, err, tt.want)
	}
}

func TestUnreadablePathIsNamed(t *testing.T) {
	if os.Geteuid() == 0 { // Root can read anything. No other test runs meanwhile.
		const nobody = 65534
		check.OK(t, syscall.Seteuid(nobody))
		t.Cleanup(func() { check.OK(t, syscall.Seteuid(0)) })
	}
	for _, path := range []string{"d", "d/a"} {
		dir := tree{"d/a": ""}.Make(t)
		check.OK(t, os.Chmod(filepath.Join(dir, path), 0))
		_, _, err := Pack(io.Discard, dir, PackOptions{})
		wantInvalid(t, err, `read "`+path+`": permission denied: make it readable, or name it in .torporignore`)
	}
}

func TestPackPassesOnItsWritersError(t *testing.T) {
	broken := writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })
	for _, content := range []string{"", noise()} {
		_, _, err := Pack(broken, tree{"a": content}.Make(t), PackOptions{})
		if !errors.Is(err, io.ErrClosedPipe) || fault.KindOf(err) != fault.Internal {
			t.Errorf("got %v, want %v", err, io.ErrClosedPipe)
		}
	}
}
