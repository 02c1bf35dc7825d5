// Package filetree makes small directory trees for tests, and compares trees with what a test expects.
package filetree

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// Tree maps paths to content. A path that ends in "/" is a directory and one
// that ends in "*" an executable. Content that starts with "-> " is a link.
type Tree map[string]string

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TempDir is like t.TempDir, for trees that end up read-only.
func TempDir(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() { check(t, fstree.Remove(dir)) })
	return dir
}

// Make writes the tree into a new temporary directory, and returns that directory.
func (tr Tree) Make(t testing.TB) string {
	t.Helper()
	dir := TempDir(t)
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

// WantEach compares what describe says of each path in dir, "." included.
func WantEach(t *testing.T, dir string, describe func(path string, info fs.FileInfo) string, want map[string]string) {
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

// ModeOf describes a path by its permissions in octal, or as "link".
func ModeOf(_ string, info fs.FileInfo) string {
	if info.Mode().Type() == fs.ModeSymlink {
		return "link"
	}
	return fmt.Sprintf("%04o", info.Sys().(*syscall.Stat_t).Mode&0o7777)
}

// OwnerOf describes a path as "UID:GID".
func OwnerOf(_ string, info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
}

// ContentOf describes a directory as "/", a link by its target, and a file by its mode and content.
func ContentOf(path string, info fs.FileInfo) string {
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
	return ModeOf(path, info) + " " + string(content)
}
