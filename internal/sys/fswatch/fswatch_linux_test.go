package fswatch

import (
	"errors"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func add(t *testing.T, tree *Tree, at, path string) {
	dir, err := os.Open(path)
	check.OK(t, err)
	tree.Add(at, dir)
	check.OK(t, dir.Close())
}

func want(t *testing.T, tree *Tree, changes map[string]Op) {
	t.Helper()
	if got, complete := tree.Drain(); !complete || !maps.Equal(got, changes) {
		t.Errorf("got %v (complete: %v), want %v", got, complete, changes)
	}
}

func TestEachTreeHearsOfItsOwnChangesAsSoonAsTheyHaveReturned(t *testing.T) {
	var s Service
	one := s.NewTree()
	other := s.NewTree()
	dir := t.TempDir()
	defer one.Close()
	defer other.Close()
	add(t, one, ".", dir)
	add(t, other, ".", t.TempDir())
	at := func(file string) string { return filepath.Join(dir, file) }
	check.OK(t, errors.Join(os.WriteFile(at("empty"), nil, 0o600), os.WriteFile(at("a"), []byte("a"), 0o600), os.Mkdir(at("dir"), 0o700)))
	want(t, one, map[string]Op{"empty": Touched | Closed, "a": Touched | Written | Closed, "dir": Touched | Written})
	check.OK(t, errors.Join(os.Rename(at("a"), at("b")), os.Remove(at("empty"))))
	want(t, one, map[string]Op{"a": Touched, "b": Touched | Written, "empty": Touched | Deleted})
	want(t, other, nil)
}

func TestRenamedDirectoryStaysWatchedWhenItsOldPathIsRemoved(t *testing.T) {
	var s Service
	tree, dir := s.NewTree(), t.TempDir()
	defer tree.Close()
	add(t, tree, "old", dir)
	add(t, tree, "new", dir)
	tree.Remove("old")
	check.OK(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	want(t, tree, map[string]Op{"new/file": Touched | Closed})
}

func TestTreeIsIncompleteAfterAnOverflowAndWhileADirectoryIsUnwatched(t *testing.T) {
	var s Service
	tree := s.NewTree()
	defer tree.Close()
	add(t, tree, "no directory", os.DevNull)
	_, whileUnwatched := tree.Drain()
	tree.Remove("no directory")
	s.mu.Lock()
	s.overflow()
	s.mu.Unlock()
	if _, afterOverflow := tree.Drain(); whileUnwatched || afterOverflow {
		t.Errorf("complete while unwatched: %v; after an overflow: %v", whileUnwatched, afterOverflow)
	}
	want(t, tree, nil)
}

func TestEachRequestForASignalBringsOne(t *testing.T) {
	written := make(chan os.Signal, 1)
	signal.Notify(written, syscall.SIGIO)
	defer signal.Stop(written)
	dir, err := os.Open(t.TempDir())
	check.OK(t, err)
	defer func() { check.OK(t, dir.Close()) }()
	for range 3 {
		check.OK(t, SignalNextChange(dir))
		check.OK(t, os.WriteFile(filepath.Join(dir.Name(), "file"), []byte("x"), 0o600))
		select {
		case <-written:
		case <-time.After(time.Minute):
			t.Fatal("no signal came")
		}
	}
}
