package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/backup"
	"github.com/torpor-host/torpor/internal/watch"
)

// maxListed bounds the databases that a status names.
const maxListed = 100

// tracker is the directory as the bucket will have it after the next delta.
type tracker struct {
	root    *os.Root
	watch   *watch.Tree // nil if it does without
	logs    *logs
	entries map[string]*entry // by path; the top is "."

	draft  *backup.Draft             // of the next delta; nil between a commit and the next round
	staged map[string]*backup.Change // what the next delta does
	// leftOut has the paths whose entries are no state that the file ever had, and why.
	// The next delta leaves them, and a database's other files with it, as they were.
	leftOut map[string]error
	// inherited has the paths for which an earlier stream has more than this one's base. Without
	// them, the first delta would take the data back in time. inheritsAll is for when they are unknown.
	inherited   map[string]bool
	inheritsAll bool

	notices  map[string]watch.Op  // the paths that the next collect is to look at
	complete bool                 // notices has every change
	started  bool                 // the first collect is over
	sampled  []string             // the files that sample has yet to come to
	mapped   map[string]time.Time // files that change with no notice, and when they last did

	databases map[string]*database // by path
	unread    map[string]bool      // databases that may have changed

	buffer   []byte // for one chunk; nil between rounds
	compared int64  // bytes read since the last rest, to find what has changed
}

// entry is a file, a directory or a link.
type entry struct {
	// File has an empty hash for each chunk that has been patched. Its stamp is zero unless that
	// proves the content to be current, and for a file that is too young it does not.
	backup.File
	seen     backup.Stamp // when it was last looked at
	children map[string]bool

	blockSize int
	blocks    [][]uint64 // the hashes of each chunk's blocks; nil where they are not known
	// rewritten says that it has changed other than by growing.
	rewritten bool
}

func (p *pump) newTracker(ctx context.Context, start backup.Start) (*tracker, error) {
	r := p.current()
	dir, user, err := p.agents.Setting(ctx, r)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &tracker{
		root: root, logs: newLogs(p.agents, r, dir, user),
		entries: make(map[string]*entry), staged: make(map[string]*backup.Change), leftOut: make(map[string]error),
		inherited: make(map[string]bool), inheritsAll: start.Incomplete, notices: make(map[string]watch.Op),
		mapped: make(map[string]time.Time), databases: make(map[string]*database), unread: make(map[string]bool),
	}
	if !p.agents.blind {
		t.watch = p.agents.watches.NewTree()
	}
	for _, f := range start.Files {
		t.insert(&entry{File: f, seen: f.Stamp})
	}
	for _, c := range start.Changes {
		t.staged[string(c.Path)], t.inherited[string(c.Path)] = c, true
	}
	if top := t.entries["."]; top != nil && start.Incomplete { // Until it has a delta, restores would use the earlier stream.
		t.stage(top)
	}
	return t, nil
}

func (t *tracker) close() error {
	if t.draft != nil {
		t.draft.Close()
	}
	if t.watch != nil {
		t.watch.Close()
	}
	return errors.Join(t.logs.stop(), t.root.Close())
}

// insert adds an entry, whose directory must have one.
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

// remove forgets a path and all that is below it, and reports whether there was anything.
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
	t.staged[at] = &backup.Change{File: backup.File{Path: e.Path}, Deleted: true}
	return true
}

// stage returns what the next delta does to an entry.
func (t *tracker) stage(e *entry) *backup.Change {
	c := t.staged[string(e.Path)]
	if c == nil || c.Deleted {
		c = new(backup.Change)
		t.staged[string(e.Path)] = c
	}
	return c
}

func (t *tracker) isLeftOut(at string) bool {
	if e := t.entries[at]; e != nil && e.Mode.IsDir() { // One that cannot be listed keeps what it was known to hold.
		return false
	}
	main, isSidecar := cutSidecar(at)
	return t.leftOut[at] != nil || isSidecar && t.leftOut[main] != nil
}

// wouldRegress reports whether the next delta would lack something that an earlier stream has.
func (t *tracker) wouldRegress() bool {
	for at := range t.leftOut {
		if t.inheritsAll || t.inherited[at] || t.inherited[at+walSuffix] || t.inherited[at+journalSuffix] {
			return true
		}
	}
	return false
}

// isEmptied reports whether the next delta would delete all that the directory has, as when that has been deleted by mistake.
func (t *tracker) isEmptied() bool {
	if top := t.entries["."]; top != nil && len(top.children) > 0 {
		return false
	}
	for _, c := range t.staged {
		if c.Deleted {
			return true
		}
	}
	return false
}

// whyLeftOut returns the trouble of the first path that is left out, and whether a pause would help with any.
func (t *tracker) whyLeftOut() (first error, moving bool) {
	for _, at := range slices.Sorted(maps.Keys(t.leftOut)) {
		if first == nil {
			first = fmt.Errorf("%.200s: %w", at, t.leftOut[at])
		}
		moving = moving || errors.Is(t.leftOut[at], errMoving)
	}
	return first, moving
}

// commit writes the next delta, unless that would change nothing.
func (t *tracker) commit(ctx context.Context) error {
	now := time.Now()
	var changes []*backup.Change
	for at, c := range t.staged {
		e := t.entries[at]
		if t.isLeftOut(at) {
			t.unpatch(e, c)
			continue
		}
		if e != nil {
			c.File = e.File
			c.Chunks = nil
		}
		changes = append(changes, c)
		delete(t.staged, at)
	}
	draft := t.draft
	t.draft, t.buffer, t.inherited, t.inheritsAll = nil, nil, nil, false
	if len(changes) == 0 {
		return draft.Discard()
	}
	return draft.Commit(ctx, changes, now)
}

// unpatch takes the patches out of a change that has to wait for a later delta, which will have
// other packs. Their blocks count as unknown, so that the file's next reading sends them again.
func (t *tracker) unpatch(e *entry, c *backup.Change) {
	for chunk, edit := range c.Edits {
		for _, p := range edit.Patches {
			e.setBlock(chunk, p.Offset, unknownBlock)
			e.Stamp = backup.Stamp{}
		}
		c.Edits[chunk] = backup.Edit{Hash: edit.Hash}
	}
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
