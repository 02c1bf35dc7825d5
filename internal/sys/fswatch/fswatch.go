// Package fswatch reports which paths in a directory tree have changed, using Linux's inotify. If inotify is
// missing or reaches a limit, [Tree.Drain] reports an incomplete result, and the caller must examine every
// path.
package fswatch

import (
	"os"
	"path"
	"sync"
)

// maxPending bounds the paths that a tree remembers between two calls of [Tree.Drain].
const maxPending = 100_000

// Op is a set of things that have happened to a path.
type Op uint8

// The members of an [Op].
const (
	// Touched is any change.
	Touched Op = 1 << iota
	// Written says that the file has been written to, or that another file or directory has its name now.
	Written
	// Deleted says that the path has been deleted, and not just renamed.
	Deleted
	// Closed says that a program which had the file open for writing has closed it,
	// and has no mapping of it left.
	Closed
)

// Service serves any number of trees from one inotify instance, because a user may have only 128 instances. The
// instance and its goroutine exist only while there is a tree. The zero value is ready to use.
type Service struct {
	mu      sync.Mutex // guards the rest, and the trees' fields
	trees   map[*Tree]bool
	dirs    map[int]dir // by watch descriptor
	inotify *inotify    // nil if there is none
}

type dir struct {
	tree *Tree
	path string
}

// Tree is the watched directories of one caller.
type Tree struct {
	service   *Service
	watches   map[string]int // by path; negative for a directory that could not be watched
	unwatched int            // how many directories could not be watched
	pending   map[string]Op
	overflown bool // some change is missing from pending
}

// NewTree returns a tree with no directory. The caller must close it.
func (s *Service) NewTree() *Tree {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.trees) == 0 {
		s.trees, s.dirs = make(map[*Tree]bool), make(map[int]dir)
	}
	if s.inotify == nil {
		s.inotify = openInotify(s)
	}
	t := &Tree{service: s, watches: make(map[string]int)}
	s.trees[t] = true
	return t
}

// Add watches the entries of an open directory, but not its subdirectories.
// Changes are reported below the path at.
func (t *Tree) Add(at string, directory *os.File) {
	s := t.service
	s.mu.Lock()
	defer s.mu.Unlock()
	wd := -1
	if s.inotify != nil {
		wd = s.inotify.add(directory)
	}
	if old, has := t.watches[at]; has && (old != wd || wd < 0) {
		t.remove(at)
	}
	t.watches[at] = wd
	if wd < 0 {
		t.unwatched++
	} else {
		s.dirs[wd] = dir{tree: t, path: at}
	}
}

// Remove undoes [Tree.Add] for a path.
func (t *Tree) Remove(at string) {
	t.service.mu.Lock()
	defer t.service.mu.Unlock()
	t.remove(at)
}

func (t *Tree) remove(at string) {
	s := t.service
	wd, has := t.watches[at]
	delete(t.watches, at)
	switch {
	case !has:
	case wd < 0:
		t.unwatched--
	case s.dirs[wd] == dir{tree: t, path: at}: // Otherwise the directory has been renamed, and added under its new path.
		delete(s.dirs, wd)
		s.inotify.remove(wd)
	}
}

// Drain returns the changes since the last call. If complete is true, they include the effect of every
// system call that has returned. A write through a memory mapping is never reported.
func (t *Tree) Drain() (changes map[string]Op, complete bool) {
	s := t.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inotify != nil {
		s.inotify.read()
	}
	changes, complete = t.pending, !t.overflown && t.unwatched == 0
	t.pending, t.overflown = nil, false
	return changes, complete
}

// Close stops watching all of the tree's directories.
func (t *Tree) Close() {
	s := t.service
	s.mu.Lock()
	for at := range t.watches {
		t.remove(at)
	}
	delete(s.trees, t)
	var unused *inotify
	if len(s.trees) == 0 {
		unused, s.inotify = s.inotify, nil
	}
	s.mu.Unlock()
	if unused != nil {
		unused.close()
	}
}

// note records an event for a name in a watched directory. The empty name means
// the directory itself. The caller holds s.mu.
func (s *Service) note(wd int, name string, op Op) {
	d, has := s.dirs[wd]
	if !has {
		return
	}
	t := d.tree
	if len(t.pending) == maxPending {
		t.overflown = true
		return
	}
	if t.pending == nil {
		t.pending = make(map[string]Op)
	}
	t.pending[path.Join(d.path, name)] |= op
}

// overflow notes that the kernel has dropped events, which may have belonged to
// any tree. The caller holds s.mu.
func (s *Service) overflow() {
	for t := range s.trees {
		t.overflown = true
	}
}
