package walstream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
)

// whyNoCommit returns why the next delta would take the bucket's copy back in time, or nil.
func (t *tracker) whyNoCommit() error {
	if t.isEmptied() {
		return errEmptied
	}
	if t.start == nil || !t.start.AfterFormat1 && !t.start.AfterDamage {
		return nil
	}
	// This stream cannot carry over what the bucket had of a path, so its first delta would lose that. It does not
	// wait for a path that the node has no right to read, such as lost+found: the rest would never be copied.
	for _, at := range slices.Sorted(maps.Keys(t.leftOut)) {
		if t.databases[at] != nil || !errors.Is(t.leftOut[at], fs.ErrPermission) {
			return fmt.Errorf("nothing is copied until %.200s has been read once: %w", at, t.leftOut[at])
		}
	}
	return nil
}

var errEmptied = errors.New("the data directory has been emptied or deleted. The bucket keeps what it had until the app writes again, " +
	"and after that `torpor data restore NAME --at TIME` brings it back")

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

func (t *tracker) leavesOutADatabase() bool {
	for at := range t.leftOut {
		if t.databases[at] != nil {
			return true
		}
	}
	return false
}

// whyLeftOut returns the trouble of a path that is left out, or nil. It prefers one that a pause would help with.
func (t *tracker) whyLeftOut() (why error) {
	for _, at := range slices.Sorted(maps.Keys(t.leftOut)) {
		if why == nil || !errors.Is(why, errMoving) && errors.Is(t.leftOut[at], errMoving) {
			why = fmt.Errorf("%.200s: %w", at, t.leftOut[at])
		}
	}
	return why
}

func (t *tracker) isLeftOut(at string) bool {
	if e := t.entries[at]; e != nil && e.Mode.IsDir() { // One that cannot be listed keeps what it was known to hold.
		return false
	}
	// A stream begins with its files staged without the last stream's patches, which reading them makes up for.
	// Those in a directory that could not be listed have not been read, so the first delta must leave them out.
	for dir := at; t.start != nil && dir != "."; {
		dir = path.Dir(dir)
		if t.leftOut[dir] != nil {
			return true
		}
	}
	main, isSidecar := cutSidecar(at)
	return t.leftOut[at] != nil || isSidecar && t.leftOut[main] != nil
}

// mayStay reports whether a delta can do without the deletion of a path.
func (t *tracker) mayStay(at string) bool {
	for ; t.entries[at] == nil && at != "."; at = path.Dir(at) { // Every directory on the way to it has to stay too.
		if main, isSidecar := cutSidecar(at); isSidecar && t.entries[main] != nil { // SQLite would apply it to the database.
			return false
		}
	}
	return t.entries[at] != nil && t.entries[at].Mode.IsDir()
}

// commit writes the next delta, unless that would change nothing. What it leaves out stays staged for a later one.
func (t *tracker) commit(ctx context.Context) error {
	now := time.Now()
	// A database that keeps its old state may have rows that name files which have been deleted since.
	keepsDeleted := t.leavesOutADatabase()
	var changes []*snapshot.Change
	var unchanged []string
	for at, c := range t.staged {
		e := t.entries[at]
		if t.isLeftOut(at) || c.Deleted && keepsDeleted && t.mayStay(at) {
			t.unpatch(e, c)
			t.logs.forget(at) // Its next pages would go on top of patches that the bucket never got.
			unchanged = append(unchanged, at)
			continue
		}
		if e != nil {
			c.File = e.File
			c.Chunks = nil
			if e.mayBeMapped { // The next stream must not rely on the stamp.
				c.Stamp = snapshot.Stamp{}
			}
		}
		changes = append(changes, c)
		delete(t.staged, at)
	}
	if t.start != nil {
		carried, err := t.draft.Carry(ctx, *t.start, unchanged)
		if err != nil {
			return err
		}
		changes = append(changes, carried...)
	}
	draft := t.draft
	t.draft = nil
	t.buffer = nil
	t.start = nil
	if len(changes) == 0 {
		return draft.Discard()
	}
	return draft.Commit(ctx, changes, now)
}

// unpatch takes the patches out of a change that has to wait for a later delta, which will have
// other packs. Their blocks count as unknown, so that the file's next reading sends them again.
func (t *tracker) unpatch(e *entry, c *snapshot.Change) {
	for chunk, edit := range c.Edits {
		for _, p := range edit.Patches {
			e.setBlock(chunk, p.Offset, unknownBlock)
			e.Stamp = snapshot.Stamp{}
		}
		c.Edits[chunk] = snapshot.Edit{Hash: edit.Hash}
	}
}
