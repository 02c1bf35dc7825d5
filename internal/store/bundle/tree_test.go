package bundle

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
)

var roomy = Limits{Bytes: 1 << 30, Files: 10_000}

// tree maps paths to content. A path that ends in "/" is a directory and one
// that ends in "*" an executable. Content that starts with "-> " is a link.
type tree map[string]string

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tempDir is like t.TempDir, for trees that end up read-only.
func tempDir(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() { check(t, Remove(dir)) })
	return dir
}

func (tr tree) make(t testing.TB) string {
	t.Helper()
	dir := tempDir(t)
	for name, content := range tr {
		name, isExecutable := strings.CutSuffix(name, "*")
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch target, isLink := strings.CutPrefix(content, "-> "); {
		case strings.HasSuffix(name, "/"):
			check(t, os.MkdirAll(path, 0o755))
		case isLink:
			check(t, os.Symlink(target, path))
		case isExecutable:
			check(t, os.WriteFile(path, []byte(content), 0o700))
		default:
			check(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return dir
}

// wantEach compares what describe says of each path in dir, "." included.
func wantEach(t *testing.T, dir string, describe func(path string, info fs.FileInfo) string, want map[string]string) {
	t.Helper()
	got := make(map[string]string)
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(dir, path)
		got[name] = describe(path, info)
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func modeOf(_ string, info fs.FileInfo) string {
	if info.Mode().Type() == fs.ModeSymlink {
		return "link"
	}
	return fmt.Sprintf("%04o", info.Sys().(*syscall.Stat_t).Mode&0o7777)
}

func ownerOf(_ string, info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
}

func contentOf(path string, info fs.FileInfo) string {
	if info.IsDir() {
		return "/"
	}
	if target, err := os.Readlink(path); err == nil {
		return "-> " + target
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return modeOf(path, info) + " " + string(content)
}

func wantInvalid(t *testing.T, err error, want string) {
	t.Helper()
	if fault.KindOf(err) != fault.Invalid || err.Error() != want {
		t.Errorf("got  %v (kind %d)\nwant %s", err, fault.KindOf(err), want)
	}
}
