package walstream

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
)

// maxListed bounds the databases that a status names.
const maxListed = 100

// tracker models the directory as the bucket will have it after the next delta. A round
// compares the real directory with this model, and stages the differences.
type tracker struct {
	root    *os.Root
	watch   *fswatch.Tree // nil if the kernel's notices are not used
	logs    *logs
	entries map[string]*entry // by path; the top is "."

	draft  *snapshot.Draft             // the next delta; nil between a commit and the next round
	staged map[string]*snapshot.Change // what the next delta does
	// leftOut has the paths that could not be read consistently, and why. The next delta
	// leaves those paths, and a database's sidecars, as the bucket has them.
	leftOut map[string]error
	start   *snapshot.Start // nil once the first delta has been written

	notices  map[string]fswatch.Op // the paths that the next collect is to look at
	complete bool                  // notices has every change
	started  bool                  // the first collect is over
	sampled  []string              // the files that sample has yet to check
	mapped   map[string]time.Time  // files that change with no notice, and when they were last seen to be such

	isAwaited bool      // somebody waits for this round
	inlined   []inlined // in the next delta
	onlyNamed int       // how many staged changes only name a chunk that the bucket has; zero during a round

	hasNewOpenFile bool // this round has found a new file that the app has not closed

	databases map[string]*database // by path
	unread    map[string]bool      // databases that may have changed

	buffer   []byte // for one chunk; nil between rounds
	compared int64  // bytes read in this round to find what has changed
}

// entry is a file, a directory or a link.
type entry struct {
	// File has an empty hash for each chunk that has been patched. Its Stamp is zero unless the stamp proves
	// that the content is current, which it cannot for a file that changed very recently.
	snapshot.File
	seen     snapshot.Stamp // the file's stamp when it was last examined
	children map[string]bool

	blockSize int
	blocks    [][]uint64 // the hashes of each chunk's blocks; nil where they are not known
	// rewritten says that the file has changed other than by growing.
	rewritten bool
	// mayBeMapped says that the file was read while a program may have had it open. A
	// write through a mapping may not change the stamp, so the file is read once more
	// when it is closed, or when its pages have been written back.
	mayBeMapped bool
}

func (l *loop) newTracker(ctx context.Context, start snapshot.Start) (*tracker, error) {
	r := l.current()
	dir, user, err := l.agents.Setting(ctx, r)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &tracker{
		root: root, logs: newLogs(l.agents, r, dir, user),
		entries: make(map[string]*entry), staged: make(map[string]*snapshot.Change), leftOut: make(map[string]error),
		start: &start, notices: make(map[string]fswatch.Op),
		mapped: make(map[string]time.Time), databases: make(map[string]*database), unread: make(map[string]bool),
	}
	if !l.agents.noNotices {
		t.watch = l.session.watch
	}
	for _, f := range start.Files {
		t.insert(&entry{File: f, seen: f.Stamp})
	}
	for _, c := range start.Changes {
		t.staged[string(c.Path)] = c
	}
	// Force a first delta. Until there is one, restores would use the earlier stream.
	if top := t.entries["."]; top != nil && (start.AfterDamage || start.AfterFormat1) {
		t.stage(top)
	}
	return t, nil
}

func (t *tracker) close() error {
	if t.draft != nil {
		t.draft.Close()
	}
	return errors.Join(t.logs.stop(), t.root.Close())
}

// insert adds an entry. The parent directory must already have an entry.
func (t *tracker) insert(e *entry) {
	at := string(e.Path)
	t.entries[at] = e
	if parent := t.entries[path.Dir(at)]; parent != nil && at != "." {
		if parent.children == nil {
			parent.children = make(map[string]bool)
		}
		parent.children[at] = true
	}
}

// remove stages the deletion of a path and everything below it, and reports whether the path had an entry.
func (t *tracker) remove(at string) bool {
	t.dropDatabase(at)
	delete(t.mapped, at)
	delete(t.leftOut, at)
	e := t.entries[at]
	if e == nil {
		return false
	}
	for child := range e.children {
		t.remove(child)
	}
	if e.Mode.IsDir() {
		for unread := range t.unread { // A database has no entry until it has been read.
			if path.Dir(unread) == at {
				t.remove(unread)
			}
		}
	}
	if parent := t.entries[path.Dir(at)]; parent != nil {
		delete(parent.children, at)
	}
	if e.Mode.IsDir() && t.watch != nil {
		t.watch.Remove(at)
	}
	delete(t.entries, at)
	t.staged[at] = &snapshot.Change{File: snapshot.File{Path: e.Path}, Deleted: true}
	return true
}

// stage returns the next delta's change to an entry, creating the change if need be.
func (t *tracker) stage(e *entry) *snapshot.Change {
	c := t.staged[string(e.Path)]
	if c == nil || c.Deleted {
		c = new(snapshot.Change)
		t.staged[string(e.Path)] = c
	}
	return c
}

// chunks returns the hashes of the chunks that the entries have.
func (t *tracker) chunks() map[string]bool {
	all := make(map[string]bool)
	for _, e := range t.entries {
		for _, hash := range e.Chunks {
			all[hash] = true
		}
	}
	return all
}

// listDatabases returns the first few paths of databases, with those in use before the rest.
func (t *tracker) listDatabases() []string {
	var inUse, rest []string
	for at, db := range t.databases {
		if db.inUse {
			inUse = append(inUse, at)
		} else {
			rest = append(rest, at)
		}
	}
	slices.Sort(inUse)
	slices.Sort(rest)
	return slices.Concat(inUse, rest)[:min(len(t.databases), maxListed)]
}
