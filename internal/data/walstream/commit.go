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

// whyNoCommit returns an error if writing the next delta would lose data that the bucket has.
// If somebody waits for the delta, an empty directory that still exists is taken to be the app's own doing.
func (t *tracker) whyNoCommit(awaited bool) error {
	if t.isEmptied() && (!awaited || t.leftOut["."] != nil) {
		return errEmptied
	}
	if t.start == nil || !t.start.AfterFormat1 && !t.start.AfterDamage {
		return nil
	}
	// This stream cannot carry over the bucket's earlier state of a path, so its first delta would
	// lose any path that is left out. The stream does not wait for a path that the node has no
	// permission to read, such as lost+found, or the rest would never be copied.
	for _, at := range slices.Sorted(maps.Keys(t.leftOut)) {
		if t.databases[at] != nil || !errors.Is(t.leftOut[at], fs.ErrPermission) {
			return fmt.Errorf("nothing is copied until %.200s has been read once: %w", at, t.leftOut[at])
		}
	}
	return nil
}

var errEmptied = errors.New("the data directory has been emptied or deleted. The bucket keeps what it had until the app writes again, " +
	"and after that `torpor data restore NAME --at TIME` brings it back")

// isEmptied reports whether the next delta would delete everything, as when the
// directory has been deleted by mistake.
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

// whyLeftOut returns the error of some path that is left out, or nil. It
// prefers an error that pausing the app would cure.
func (t *tracker) whyLeftOut() (why error) {
	for _, at := range slices.Sorted(maps.Keys(t.leftOut)) {
		if why == nil || !errors.Is(why, errUnstable) && errors.Is(t.leftOut[at], errUnstable) {
			why = fmt.Errorf("%.200s: %w", at, t.leftOut[at])
		}
	}
	return why
}

func (t *tracker) isLeftOut(at string) bool {
	if e := t.entries[at]; e != nil && e.Mode.IsDir() { // A directory that cannot be listed keeps its known contents.
		return false
	}
	// A stream begins with its files staged without the previous stream's patches, and
	// reading the files restores what is missing. Files in a directory that could not be
	// listed have not been read, so the first delta must leave them out.
	for dir := at; t.start != nil && dir != "."; {
		dir = path.Dir(dir)
		if t.leftOut[dir] != nil {
			return true
		}
	}
	main, isSidecar := cutSidecar(at)
	return t.leftOut[at] != nil || isSidecar && t.leftOut[main] != nil
}

// mayStay reports whether a delta may postpone the deletion of a path.
func (t *tracker) mayStay(at string) bool {
	for ; t.entries[at] == nil && at != "."; at = path.Dir(at) { // The path's deleted parent directories would have to stay too.
		// SQLite would apply a stale sidecar to the database.
		if main, isSidecar := cutSidecar(at); isSidecar && t.entries[main] != nil {
			return false
		}
	}
	return t.entries[at] != nil && t.entries[at].Mode.IsDir()
}

// commit writes the next delta, unless the delta would be empty. Changes that
// are left out stay staged for a later delta.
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
			t.logs.forget(at) // The agent's next pages would go on top of patches that the bucket never got.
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
	draft, inlined := t.draft, t.inlined
	t.draft = nil
	t.inlined = nil
	t.buffer = nil
	t.start = nil
	if len(changes) == 0 {
		return draft.Discard()
	}
	if err := draft.Commit(ctx, changes, now); err != nil {
		return err
	}
	t.nameInlined(inlined)
	return nil
}

// unpatch removes the patches from a change that must wait for a later delta, because patches refer to the
// packs of this delta. The patched blocks become unknown, so that the next read of the file sends them again.
func (t *tracker) unpatch(e *entry, c *snapshot.Change) {
	for chunk, edit := range c.Edits {
		for _, p := range edit.Patches {
			e.setBlock(chunk, p.Offset, unknownBlock)
			e.Stamp = snapshot.Stamp{}
		}
		c.Edits[chunk] = snapshot.Edit{Hash: edit.Hash}
	}
}
