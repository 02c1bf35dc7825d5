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
	// Touched is any change, but for a close.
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

	version uint64
	ignored map[string]Op // by path; what does not raise version
	blind   bool          // version rises whenever it is read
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
	t := &Tree{service: s, watches: make(map[string]int), ignored: make(map[string]Op), version: 1}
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

// Version returns a positive number that rises with each change, whether or not the change has been drained. If
// two calls return the same number, no system call that returned between them has changed a watched directory. If
// the tree cannot be sure of that, every call returns a new number.
func (t *Tree) Version() uint64 {
	s := t.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inotify != nil {
		s.inotify.read()
	}
	if t.blind || t.unwatched > 0 {
		t.version++
	}
	return t.version
}

// Touch raises the tree's version.
func (t *Tree) Touch() {
	t.service.mu.Lock()
	defer t.service.mu.Unlock()
	t.version++
}

// Ignore keeps some of what happens to a path from raising the version. Zero ignores nothing.
func (t *Tree) Ignore(at string, ops Op) {
	t.service.mu.Lock()
	defer t.service.mu.Unlock()
	t.ignored[at] = ops
	if ops == 0 {
		delete(t.ignored, at)
	}
}

// SetBlind says whether the caller knows of files whose changes the kernel does not report.
func (t *Tree) SetBlind(blind bool) {
	t.service.mu.Lock()
	defer t.service.mu.Unlock()
	t.blind = blind
}

// Close stops watching all of the tree's directories.
func (t *Tree) Close() {
	s := t.service
	s.mu.Lock()
	for at := range t.watches {
		t.remove(at)
	}
	t.blind = true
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
	t, at := d.tree, path.Join(d.path, name)
	if op&^t.ignored[at] != 0 {
		t.version++
	}
	if len(t.pending) == maxPending {
		t.overflown = true
		return
	}
	if t.pending == nil {
		t.pending = make(map[string]Op)
	}
	t.pending[at] |= op
}

// overflow notes that the kernel has dropped events, which may have belonged to
// any tree. The caller holds s.mu.
func (s *Service) overflow() {
	for t := range s.trees {
		t.overflown = true
		t.version++
	}
}
