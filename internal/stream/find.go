package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/runner"
)

const (
	magic = "SQLite format 3\x00"
	// A search rests for so many times as long as it took, unless it was quick.
	restFactor  = 10
	quickSearch = 100 * time.Millisecond
	// A listing is kept for so long, unless its directory changes. Until a file is that old, or while
	// it is empty, it may yet become a database.
	listingLife = time.Minute
	// settled is how old a directory's time must be for the next change to get another.
	settled     = 2 * time.Second
	maxWatched  = 1000
	maxListings = 50_000
)

type database struct {
	path  string
	mode  fs.FileMode
	owner runner.User
	inode uint64
}

// findings are the databases that there were at a time. With an error there may be more.
type findings struct {
	at        time.Time
	databases []database
	err       error
}

func (f findings) paths() (paths []string) {
	for _, db := range f.databases {
		paths = append(paths, db.path)
	}
	return paths
}

// listing is what is worth another look in a directory that has not changed.
type listing struct {
	modified, expires time.Time
	names             []string
}

// finder searches a data directory. It follows no link, and reads no more of a file than its first bytes.
type finder struct {
	dir      string
	last     findings
	restsTo  time.Time
	listings map[string]listing
}

// search is one pass of a finder.
type search struct {
	findings
	root         *os.Root
	before, next map[string]listing
}

// find returns what it last did while it rests, unless told to look afresh.
func (f *finder) find(ctx context.Context, afresh bool) findings {
	s := search{findings: findings{at: time.Now()}, before: f.listings, next: make(map[string]listing)}
	if afresh {
		s.before = nil
	} else if s.at.Before(f.restsTo) {
		return f.last
	}
	var err error
	if s.root, err = os.OpenRoot(f.dir); err == nil {
		s.visit(ctx, ".")
		err = s.root.Close()
	}
	s.note(err)
	slices.SortFunc(s.databases, func(a, b database) int { return cmp.Compare(a.path, b.path) })
	if took := time.Since(s.at); took > quickSearch {
		f.restsTo = s.at.Add(restFactor * took)
	}
	f.last, f.listings = s.findings, s.next
	return f.last
}

func (s *search) note(err error) {
	if s.err == nil && err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.err = fmt.Errorf("look for databases: %w", err)
	}
}

// visit reports whether a name is worth another look.
func (s *search) visit(ctx context.Context, at string) bool {
	info, err := s.root.Lstat(at)
	switch s.note(err); {
	case err != nil:
		return true
	case info.IsDir():
		s.note(s.visitDir(ctx, at, info.ModTime()))
		return true
	case !info.Mode().IsRegular():
		return false
	case info.Size() == 0:
		return true
	case info.Size()%512 != 0 || !s.hasMagic(at):
		return s.at.Sub(info.ModTime()) < listingLife
	}
	stat := info.Sys().(*syscall.Stat_t)
	if len(s.databases) == maxDatabases {
		s.note(fmt.Errorf("there are more than %d, and the rest are copied only when the instance sleeps", maxDatabases))
	} else if !slices.ContainsFunc(s.databases, func(db database) bool { return db.inode == stat.Ino }) { // SQLite must not open one by two names.
		s.databases = append(s.databases, database{at, info.Mode().Perm(), runner.User{UID: int(stat.Uid), GID: int(stat.Gid)}, stat.Ino})
	}
	return true
}

func (s *search) visitDir(ctx context.Context, at string, modified time.Time) error {
	if l, ok := s.before[at]; ok && l.modified.Equal(modified) && s.at.Before(l.expires) {
		s.next[at] = l
		for _, child := range l.names {
			s.visit(ctx, path.Join(at, child))
		}
		return context.Cause(ctx)
	}
	dir, err := s.open(at)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	l := listing{modified: modified, expires: s.at.Add(listingLife)}
	for err == nil {
		var names []string
		names, err = dir.Readdirnames(256)
		for _, child := range names {
			if s.visit(ctx, path.Join(at, child)) && len(l.names) < maxWatched {
				l.names = append(l.names, child)
			}
		}
		err = cmp.Or(context.Cause(ctx), err)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if s.at.Sub(modified) > settled && len(l.names) < maxWatched && len(s.next) < maxListings {
		s.next[at] = l
	}
	return nil
}

// open does not wait for a pipe that the app has put in a file's place.
func (s *search) open(at string) (*os.File, error) {
	return s.root.OpenFile(at, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (s *search) hasMagic(at string) bool {
	f, err := s.open(at)
	if s.note(err); err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	start := make([]byte, len(magic))
	_, _ = f.ReadAt(start, 0) // A shorter file is no database.
	return string(start) == magic
}
