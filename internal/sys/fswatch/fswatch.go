// Package fswatch tells which paths in a directory tree have changed, with Linux's inotify.
// Where that is missing or runs short, it says that it cannot tell, and the caller looks at every path.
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
	// Deleted says that it has been deleted, and not just renamed.
	Deleted
	// Closed says that a program which could write to it has closed it, and has no mapping of it left.
	Closed
)

// Service serves any number of trees from one inotify instance, since a user may have only
// 128 of those. It has that, and a goroutine, only while it has a tree. The zero value is ready.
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
	unwatched int            // how many of those there are
	pending   map[string]Op
	overflown bool // something has happened that pending lacks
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

// Add watches what is directly in an open directory, and reports it below the given path.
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
	case s.dirs[wd] == dir{tree: t, path: at}: // Otherwise it has been renamed, and added under its new path.
		delete(s.dirs, wd)
		s.inotify.remove(wd)
	}
}

// Drain returns what has happened since the last call. If complete, that has every
// system call which has returned. A write through a memory mapping is never reported.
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

// Close removes every directory.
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

// note records an event for a name in a watched directory, or for "" the directory itself. The caller holds s.mu.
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

// overflow notes that the kernel has dropped events, which may have been any tree's. The caller holds s.mu.
func (s *Service) overflow() {
	for t := range s.trees {
		t.overflown = true
	}
}
