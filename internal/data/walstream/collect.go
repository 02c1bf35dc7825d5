package walstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
)

const (
	// sampleSize is how many files a round checks for changes that came with no notice.
	sampleSize = 256
	// lookCost is what a look at a path counts as, in bytes compared.
	lookCost = 32 << 10
)

// poll adds the kernel's latest notices to the tracker's.
func (t *tracker) poll() {
	if t.watch == nil {
		return
	}
	changes, complete := t.watch.Drain()
	t.complete = t.complete && complete
	for at, op := range changes {
		t.notices[at] |= op
	}
}

// sample looks for files that have changed with no notice, as those written through a memory
// mapping do. Not even their times can be relied on, so they are then read in every collect.
func (t *tracker) sample() {
	if !t.complete {
		return
	}
	if len(t.sampled) == 0 {
		t.sampled = slices.Collect(maps.Keys(t.entries))
	}
	some := t.sampled[:min(len(t.sampled), sampleSize)]
	t.sampled = t.sampled[len(some):]
	var changed []string
	for _, at := range some {
		e := t.entries[at]
		if e == nil || !e.Mode.IsRegular() || t.databases[at] != nil {
			continue
		}
		if info, err := t.root.Lstat(at); err == nil && snapshot.StampOf(info) != e.seen {
			changed = append(changed, at)
		} else if e.mayBeMapped && age(e.seen) > snapshot.WrittenBack {
			t.notices[at] |= fswatch.Written
		}
	}
	t.poll()
	for _, at := range changed {
		if t.notices[at] == 0 {
			t.mapped[at] = time.Now()
		}
	}
	maps.DeleteFunc(t.mapped, func(_ string, last time.Time) bool { return time.Since(last) > snapshot.WrittenBack })
}

// collection is one look at all that may have changed.
type collection struct {
	*tracker
	ctx          context.Context
	notices      map[string]fswatch.Op
	lacksNotices bool // they may not have every change
	walks        bool // it looks at every path where it is now
	visited      map[string]bool

	moving string // a path that has changed other than by an addition
	grown  string // a file that has only grown
}

// collect reads the files that have changed, and notes which databases may have. It returns "" if the
// tracker then has one moment of the files, and otherwise a path that keeps it from that.
//
// Two kinds of change do no harm. New files are extras that nothing older can name. And one file may have
// grown, if no other changed while the collect ran: the moment is then that at which its size was taken.
func (t *tracker) collect(ctx context.Context) (moving string) {
	t.poll()
	c := &collection{tracker: t, ctx: ctx, notices: t.notices, lacksNotices: !t.complete, walks: !t.complete, visited: make(map[string]bool)}
	t.notices, t.complete = make(map[string]fswatch.Op), t.watch != nil
	for at := range t.mapped {
		c.notices[at] |= fswatch.Written
	}
	for at := range t.leftOut {
		c.notices[at] |= fswatch.Touched
	}
	if c.walks {
		c.visit(".")
	}
	for _, at := range slices.Sorted(maps.Keys(c.notices)) { // A directory comes before what it holds.
		if parent := t.entries[path.Dir(at)]; at == "." || parent != nil && parent.Mode.IsDir() {
			c.visit(at)
		} else {
			t.remove(at)
		}
	}
	t.poll()
	t.started = true
	if c.moving == "" && c.grown != "" && t.mayHaveChangedBeside(c.grown) {
		return c.grown
	}
	return c.moving
}

// mayHaveChangedBeside reports whether a collect may have missed a change to any file but one, other than a database in use.
func (t *tracker) mayHaveChangedBeside(file string) bool {
	for at := range t.notices {
		main, isSidecar := cutSidecar(at)
		if db := t.databases[at]; at != file && (db == nil || !db.inUse) && (!isSidecar || t.databases[main] == nil) {
			return true
		}
	}
	return !t.complete
}

func (c *collection) visit(at string) {
	if c.visited[at] || c.ctx.Err() != nil {
		return
	}
	c.visited[at] = true
	if c.started {
		c.compared += lookCost
	}
	if main, isSidecar := cutSidecar(at); isSidecar && c.isSidecar(at, main) {
		delete(c.leftOut, at) // It now shares its database's lot.
		if c.notices[at] != 0 || c.walks && c.hasChanged(at) {
			db := c.database(main)
			db.inUse, c.unread[main] = db.inUse || c.notices[at] != 0, true
		}
		return
	}
	err := c.look(at)
	// A name on the way to it may be a file's or a link's by now. There is a notice of that.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = c.vanish(at)
	}
	if err != nil {
		c.leftOut[at] = err
	} else if c.databases[at] == nil {
		delete(c.leftOut, at)
	}
}

func (c *collection) vanish(at string) error {
	if at == "." {
		return errors.New("the data directory is gone")
	}
	// A file that came and went may have been there when the databases were read. One that
	// was only renamed is not lost: this collect or the next finds it by its new name.
	c.poll()
	if c.remove(at) || (c.notices[at]|c.tracker.notices[at])&fswatch.Deleted != 0 {
		c.moving = at
	}
	return nil
}

func (c *collection) look(at string) error {
	info, err := c.root.Lstat(at)
	if err != nil {
		return err
	}
	kind := info.Mode().Type()
	if e := c.entries[at]; e != nil && e.Mode.Type() != kind {
		c.remove(at)
		c.moving = at
	} else if kind != 0 {
		c.dropDatabase(at)
	}
	if len(c.entries) >= snapshot.MaxFiles && c.entries[at] == nil {
		return fmt.Errorf("there are more than %d files", snapshot.MaxFiles)
	}
	switch kind {
	case fs.ModeDir:
		return c.lookAtDir(at, info)
	case fs.ModeSymlink:
		return c.lookAtLink(at, info)
	case 0:
		return c.lookAtFile(at, info)
	}
	return nil // A socket or a pipe has no content.
}

// describe returns a path's entry, which it makes if need be, with the mode, owner and time that it has now.
// A new time alone is worth a delta only if timed: SQLite changes those of databases and their directories as it reads.
func (t *tracker) describe(at string, info fs.FileInfo, timed bool) *entry {
	now, e := snapshot.Describe(at, info), t.entries[at]
	if e == nil {
		e = &entry{File: now}
		t.insert(e)
		t.stage(e)
	}
	if e.Mode != now.Mode || e.UID != now.UID || e.GID != now.GID || timed && e.Modified != now.Modified {
		t.stage(e)
	}
	e.Mode = now.Mode
	e.UID = now.UID
	e.GID = now.GID
	e.Modified = now.Modified
	return e
}

// open does not wait for a pipe that the app has put in a file's place.
func (t *tracker) open(at string) (*os.File, error) {
	return t.root.OpenFile(at, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (c *collection) lookAtDir(at string, info fs.FileInfo) error {
	isNew := c.entries[at] == nil || c.notices[at]&fswatch.Written != 0 || c.leftOut[at] != nil
	e := c.describe(at, info, false)
	if !isNew && !c.walks {
		return nil
	}
	if stamp := snapshot.StampOf(info); stamp != e.seen {
		e.seen = stamp
		if c.lacksNotices { // A file may have come and gone.
			c.moving = at
		}
	}
	dir, err := c.open(at)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	if c.watch != nil { // Before the listing, so that nothing falls between the two.
		c.watch.Add(at, dir)
	}
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return err
	}
	children := slices.Collect(maps.Keys(e.children))
	for _, child := range names {
		children = append(children, path.Join(at, child))
	}
	slices.Sort(children)
	defer func(was bool) { c.walks = was }(c.walks)
	c.walks = true // Nothing below it has been watched.
	for _, child := range children {
		c.visit(child)
	}
	return nil
}

func (c *collection) lookAtLink(at string, info fs.FileInfo) error {
	target, err := c.root.Readlink(at)
	if err != nil {
		return err
	}
	if e := c.describe(at, info, false); string(e.Link) != target {
		if e.Link != nil {
			c.moving = at
		}
		e.Link = []byte(target)
		c.stage(e)
	}
	return nil
}

// isCurrent reports whether an entry's stamp proves that a file has not changed since it was read.
func (e *entry) isCurrent(info fs.FileInfo) bool {
	return e != nil && e.Stamp == snapshot.StampOf(info) && e.Size == info.Size()
}

func (t *tracker) hasChanged(at string) bool {
	info, err := t.root.Lstat(at)
	if err != nil {
		return t.entries[at] != nil
	}
	return !t.entries[at].isCurrent(info)
}

func (c *collection) lookAtFile(at string, info fs.FileInfo) error {
	written, known := c.notices[at]&fswatch.Written != 0, c.entries[at]
	closed := c.notices[at]&fswatch.Closed != 0
	mustRead := written || c.leftOut[at] != nil || closed && known != nil && known.mayBeMapped
	if known.isCurrent(info) && !mustRead {
		c.describe(at, info, false)
		if !c.started && info.Size()%512 == 0 && c.isDatabase(at) { // For the status.
			c.database(at).isWhole = true
		}
		return nil
	}
	f, err := c.open(at)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	isDatabase := hasMagic(f)
	if info, err = f.Stat(); err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, fs.ErrNotExist)
	}
	if isDatabase || c.databases[at] != nil && isYoung(info) { // A copy over a database begins by emptying it.
		if written && known != nil {
			known.Stamp = snapshot.Stamp{}
		}
		c.noteDatabase(at)
		return nil
	}
	c.dropDatabase(at)
	e := c.describe(at, info, true)
	seen := e.seen
	// Hashes of blocks are kept only for a file that is seen to change, as most never do.
	changed, err := c.compare(c.ctx, e, f, info, plainBlockSize, known != nil && c.started)
	wasRecheck := e.mayBeMapped && !closed && snapshot.StampOf(info) == seen
	e.mayBeMapped = !closed && age(e.seen) < snapshot.WrittenBack
	if _, isMapped := c.mapped[at]; changed && (isMapped || wasRecheck) {
		c.mapped[at] = time.Now()
	}
	if !changed || known == nil { // A new file does no harm.
		return err
	}
	if e.rewritten || c.grown != "" {
		c.moving = at
	} else {
		c.grown = at
	}
	return err
}

// noteDatabase has a database read in its turn. One that the app does not use, such as an upload, is a file like
// any other: the rows of another may name it, so its change calls for another reading of the databases.
func (c *collection) noteDatabase(at string) {
	if !c.database(at).inUse && !c.unread[at] {
		c.moving = at
	}
	c.unread[at] = true
}
