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

// lookCost is the cost of examining one path, expressed in bytes compared.
const lookCost = 32 << 10

// poll adds the kernel's latest change notices to t.notices.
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

// collection is the state of one call of collect.
type collection struct {
	*tracker
	ctx          context.Context
	notices      map[string]fswatch.Op
	lacksNotices bool // notices may be missing some changes
	walks        bool // every path in the current directory is visited, with a notice or not
	visited      map[string]bool

	unstable string // a path that has changed other than by an addition
	grown    string // a file that has only grown
}

// collect reads the plain files that have changed, and notes which databases may have
// changed. It returns "" if the tracker then has the files as they were at a single
// moment. Otherwise it returns a path whose change prevents that.
//
// Two kinds of change are harmless. A new file is, because nothing older can refer to it. And one file may
// grow, if no other file changed while collect ran: the moment is then the time at which that file's size was
// read.
func (t *tracker) collect(ctx context.Context) (unstable string) {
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
	for _, at := range slices.Sorted(maps.Keys(c.notices)) { // A directory sorts before its contents.
		if parent := t.entries[path.Dir(at)]; at == "." || parent != nil && parent.Mode.IsDir() {
			c.visit(at)
		} else {
			t.remove(at)
		}
	}
	t.poll()
	t.started = true
	if c.unstable == "" && c.grown != "" && t.mayHaveChangedBeside(c.grown) {
		return c.grown
	}
	return c.unstable
}

// mayHaveChangedBeside reports whether collect may have missed a change to
// anything but the given file and the databases in use.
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
		delete(c.leftOut, at) // A sidecar is left out only when its database is.
		if c.notices[at] != 0 || c.walks && c.hasChanged(at) {
			db := c.database(main)
			db.inUse, c.unread[main] = db.inUse || c.notices[at] != 0, true
		}
		return
	}
	err := c.look(at)
	// ENOTDIR means that a parent directory has become a file or a link. A separate notice reports that change.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = c.noteGone(at)
	}
	if err != nil {
		c.leftOut[at] = err
	} else if c.databases[at] == nil {
		delete(c.leftOut, at)
	}
}

func (c *collection) noteGone(at string) error {
	if at == "." {
		return errors.New("the data directory is gone")
	}
	// A file that was created and deleted may have existed when the databases were read. A file that was
	// only renamed is not lost: this collect or the next finds it by its new name.
	c.poll()
	if c.remove(at) || (c.notices[at]|c.tracker.notices[at])&fswatch.Deleted != 0 {
		c.unstable = at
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
		c.unstable = at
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

// describe returns a path's entry, creating it if need be, and updates its mode, owner and
// modification time. A new time alone is staged only if timed is set, because SQLite changes
// the times of databases and their directories even when it reads.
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

// open opens a file without blocking, in case the app has replaced the file with a named pipe.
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
			c.unstable = at
		}
	}
	dir, err := c.open(at)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	if c.watch != nil { // Watch before listing, so that no change falls between the two.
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
	c.walks = true // Nothing below this directory has been watched.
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
			c.unstable = at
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
		if !c.started && info.Size()%512 == 0 && c.isDatabase(at) { // This only lets the status list the database.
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
	if isDatabase || c.databases[at] != nil && isYoung(info) { // Copying a file over a database begins by emptying the database.
		if written && known != nil {
			known.Stamp = snapshot.Stamp{}
		}
		c.noteDatabase(at)
		return nil
	}
	c.dropDatabase(at)
	e := c.describe(at, info, true)
	seen := e.seen
	// Block hashes are kept only for a file that has been seen to change, since most files never do.
	changed, err := c.compare(c.ctx, e, f, info, plainBlockSize, known != nil && c.started)
	wasRecheck := e.mayBeMapped && !closed && snapshot.StampOf(info) == seen
	e.mayBeMapped = !closed && age(e.seen) < snapshot.WrittenBack
	c.hasNewOpenFile = c.hasNewOpenFile || known == nil && !closed
	if _, isMapped := c.mapped[at]; changed && (isMapped || wasRecheck) {
		c.mapped[at] = time.Now()
	}
	if !changed || known == nil { // A new file does no harm.
		return err
	}
	if e.rewritten || c.grown != "" {
		c.unstable = at
	} else {
		c.grown = at
	}
	return err
}

// noteDatabase queues a database for readDatabases. A database that the app has not
// opened, such as an upload, counts as a plain file too: another database's rows may
// refer to it, so its change requires the databases to be read again.
func (c *collection) noteDatabase(at string) {
	if !c.database(at).inUse && !c.unread[at] {
		c.unstable = at
	}
	c.unread[at] = true
}
