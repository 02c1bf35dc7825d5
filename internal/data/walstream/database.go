package walstream

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
)

// These errors leave a database out of a delta, and arise in ordinary use.
var (
	errUnstable   = errors.New("it changes faster than it can be read")
	errUnfinished = errors.New("a write to it is under way that its journal does not cover: if that lasts, " +
		"look for journal_mode=OFF or MEMORY with a long transaction or locking_mode=EXCLUSIVE")
)

// replacementTime is how long a truncated database is assumed to be in the middle of being replaced.
const replacementTime = 2 * time.Second

// truncationTime is how long after finishing its journal a transaction may still shorten the database.
const truncationTime = time.Second

// database is what is known of a file that is in SQLite's format.
type database struct {
	inUse   bool // SQLite has been seen to have it open
	isWhole bool // the file has been read with all of its pages
}

// database returns the state of the database at a path, creating it if need be.
func (t *tracker) database(at string) *database {
	if t.databases[at] == nil {
		t.databases[at] = new(database)
		t.ignoreReaders(at, true)
	}
	return t.databases[at]
}

// ignoreReaders says whether to ignore what SQLite does to a database's files when it only reads: it closes
// the database, creates and deletes an empty log, and writes the log's index. Nobody need wait for any of that.
func (t *tracker) ignoreReaders(at string, ignore bool) {
	const allButWrites = fswatch.Touched | fswatch.Deleted | fswatch.Closed
	if t.watch == nil {
		return
	}
	for suffix, ops := range map[string]fswatch.Op{"": fswatch.Closed, walSuffix: allButWrites, shmSuffix: allButWrites | fswatch.Written} {
		if !ignore {
			ops = 0
		}
		t.watch.Ignore(at+suffix, ops)
	}
}

// dropDatabase makes a database and its sidecars count as plain files again.
func (t *tracker) dropDatabase(at string) {
	if t.databases[at] == nil {
		return
	}
	delete(t.databases, at)
	t.ignoreReaders(at, false)
	delete(t.unread, at)
	t.logs.forget(at)
	for _, suffix := range sidecarSuffixes {
		t.notices[at+suffix] |= fswatch.Touched
	}
}

// isSidecar reports whether a path is one of the files that SQLite keeps beside the database main.
func (t *tracker) isSidecar(at, main string) bool {
	if info, err := t.root.Lstat(at); err == nil && (!info.Mode().IsRegular() || at == main+shmSuffix && !isIndexSize(info.Size())) {
		return false
	}
	return t.isDatabase(main)
}

func (t *tracker) isDatabase(at string) bool {
	if info, err := t.root.Lstat(at); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := t.open(at)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	return hasMagic(f)
}

// readDatabases brings the entry of each database that may have changed up to a committed
// state. A database for which that fails is left out of the next delta.
func (t *tracker) readDatabases(ctx context.Context) {
	for _, at := range slices.Sorted(maps.Keys(t.unread)) {
		if !t.unread[at] { // The path has turned out to be a sidecar of the previous database.
			continue
		}
		if err := t.readDatabase(ctx, at); err != nil {
			t.leftOut[at] = err
			continue
		}
		delete(t.leftOut, at)
		delete(t.unread, at)
	}
}

func (t *tracker) readDatabase(ctx context.Context, at string) error {
	f, err := t.open(at)
	if errors.Is(err, fs.ErrNotExist) { // The next collect notices the deletion.
		return errUnstable
	}
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, errStat := f.Stat()
	locked, err := lockOn(f)
	if err = cmp.Or(errStat, err); err != nil {
		return err
	}
	// The next collect notices the new file type.
	if e := t.entries[at]; !info.Mode().IsRegular() || e != nil && !e.Mode.IsRegular() {
		return errUnstable
	}
	// Every connection to a database in WAL mode holds a lock. With no connection, the
	// log is a plain file, and a restore must bring it back as a file.
	db := t.databases[at]
	if locked != unlocked {
		db.inUse = true
		if followed, err := t.followLog(ctx, at, f, info); followed {
			db.isWhole = true
			return err
		}
	}
	t.logs.forget(at)
	return t.readFiles(ctx, at, f)
}

// files is the stat and lock state of a database and its sidecars at one time. A missing file is nil.
type files struct {
	main, log, journal fs.FileInfo
	locked             lock
}

func (t *tracker) statFiles(at string, f *os.File) (s files, err error) {
	if s.locked, err = lockOn(f); err != nil {
		return s, err
	}
	for suffix, info := range map[string]*fs.FileInfo{"": &s.main, walSuffix: &s.log, journalSuffix: &s.journal} {
		found, err := t.root.Lstat(at + suffix)
		if err == nil && found.Mode().IsRegular() {
			*info = found
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s, err
		}
	}
	own, err := f.Stat()
	if err == nil && (s.main == nil || !os.SameFile(own, s.main)) {
		err = errUnstable
	}
	return s, err
}

// readFiles reads a database as it is on disk, with its log or hot journal if it has one. If nothing is written
// meanwhile, the result is what a crash would leave, and SQLite recovers the last commit from it.
func (t *tracker) readFiles(ctx context.Context, at string, f *os.File) error {
	t.takeWrites(at)
	began := time.Now()
	before, err := t.statFiles(at, f)
	if err != nil {
		return err
	}
	journal, err := t.journalState(at, before.journal)
	if err != nil {
		return err
	}
	db, header := t.databases[at], readHeader(f)
	isWhole := journal != cold || before.log != nil || header.fits(before.main.Size())
	isBeingReplaced := !isWhole && db.isWhole && isYoung(before.main)
	if isBeingReplaced || !before.isRecoverable(journal) {
		return errUnfinished
	}
	e, read := t.describe(at, before.main, false), false
	if !e.isCurrent(before.main) {
		read = true
		if _, err := t.compare(ctx, e, f, before.main, header.pageSize(), true); err != nil {
			return err
		}
	}
	for suffix, matters := range map[string]bool{walSuffix: before.log != nil && before.log.Size() > 0, journalSuffix: journal != cold} {
		readToo, err := t.readSidecar(ctx, at+suffix, matters)
		if err != nil {
			return err
		}
		read = read || readToo
	}
	after, err := t.statFiles(at, f)
	if err != nil {
		return err
	}
	mayHideAWrite := read && !t.complete && !before.areSettled(began) // With no notices, only the stamps can tell.
	if t.takeWrites(at) || !before.sameAs(after, journal) || mayHideAWrite {
		return errUnstable
	}
	db.isWhole = isWhole
	return nil
}

// takeWrites consumes the notices of writes to a database's files, marks those
// files to be read again, and reports whether there were any.
func (t *tracker) takeWrites(at string) (written bool) {
	t.poll()
	for _, file := range []string{at, at + walSuffix, at + journalSuffix} {
		if t.notices[file]&fswatch.Written == 0 {
			continue
		}
		written = true
		t.notices[file] &^= fswatch.Written
		if e := t.entries[file]; e != nil {
			e.Stamp = snapshot.Stamp{}
		}
	}
	return written
}

// readSidecar updates a sidecar's entry if the sidecar matters for recovery, and
// otherwise removes the entry. It reports whether it had to read the file.
func (t *tracker) readSidecar(ctx context.Context, at string, matters bool) (read bool, _ error) {
	if !matters {
		t.removeSidecar(at)
		return false, nil
	}
	f, err := t.open(at)
	if errors.Is(err, fs.ErrNotExist) {
		return false, errUnstable
	}
	if err != nil {
		return false, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if e := t.entries[at]; err != nil || !info.Mode().IsRegular() || e != nil && !e.Mode.IsRegular() {
		t.remove(at)
		return false, cmp.Or(err, errUnstable)
	}
	e := t.describe(at, info, false)
	if e.isCurrent(info) {
		return false, nil
	}
	_, err = t.compare(ctx, e, f, info, plainBlockSize, true)
	return true, err
}

func (t *tracker) removeSidecar(at string) {
	if e := t.entries[at]; e != nil && e.Mode.IsRegular() {
		t.remove(at)
	}
}

// isRecoverable reports whether SQLite could recover a committed state from the files.
//
// SQLite writes to a database only under the exclusive lock or from a log. Under that lock the files are safe
// if the journal is hot, or if the journal was finished along with the last write, since locking_mode=EXCLUSIVE
// keeps the lock between transactions. An older journal is left over from another journal mode, and proves
// nothing.
func (s files) isRecoverable(journal journalState) bool {
	switch {
	case journal == multiple:
		return s.locked == unlocked
	case s.locked != exclusive, s.log != nil, journal == hot:
		return true
	}
	return s.journal != nil && s.main.ModTime().Sub(s.journal.ModTime()) < truncationTime
}

// sameAs reports whether two stats rule out a write, finished or under way, that the kernel has not reported.
func (s files) sameAs(later files, journal journalState) bool {
	same := func(a, b fs.FileInfo) bool {
		if a == nil || b == nil { // An empty log or journal comes and goes with each reader.
			return (a == nil || a.Size() == 0) && (b == nil || b.Size() == 0)
		}
		return snapshot.StampOf(a) == snapshot.StampOf(b) && a.Size() == b.Size()
	}
	return later.isRecoverable(journal) && same(s.main, later.main) && same(s.log, later.log) && same(s.journal, later.journal)
}

// areSettled reports whether the files are old enough that any write after the given time would change a stamp.
func (s files) areSettled(at time.Time) bool {
	return !slices.ContainsFunc([]fs.FileInfo{s.main, s.log, s.journal}, func(info fs.FileInfo) bool {
		return info != nil && at.Sub(time.Unix(0, snapshot.StampOf(info).Changed)) <= snapshot.StampAge
	})
}

func isYoung(info fs.FileInfo) bool { return age(snapshot.StampOf(info)) < replacementTime }
