package snapshot

import (
	"bytes"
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

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/bucket"
)

// StampAge is how old a file's last change must be before another write is sure to change its ctime. A write
// through a mapping may not change the ctime until the page has been written back, which WrittenBack allows
// for.
const (
	StampAge    = 50 * time.Millisecond
	WrittenBack = 2 * time.Minute
)

// A stream or a failed copy may already have sent chunks that the last copy lacks. So Take lists the bucket's
// chunks once it has found listAfter new chunks, plus one for every chunksPerPage chunks in the last copy.
const (
	listAfter     = 2
	chunksPerPage = 1000
)

// CopyRequest says what copy to make.
type CopyRequest struct {
	Dir            string
	Kind           Kind // unless it is [Ahead], nothing may be writing to Dir
	DataVersion    rollout.DataVersion
	FirstRunLaunch name.ID
	Next           name.Release
	At             time.Time // the time that the copy shows; zero means now
	// Afresh makes the copy trust nothing that the bucket has, which repairs damage.
	Afresh bool
}

// Take copies a directory. It reads only the files that may have changed since
// the last copy, sends only the chunks that the bucket lacks, and follows no link.
func (r *Repo) Take(ctx context.Context, o CopyRequest) (Copy, error) {
	root, err := os.OpenRoot(o.Dir)
	if err != nil {
		return Copy{}, err
	}
	defer func() { _ = root.Close() }()
	c := Copy{Entry: r.newEntry(o.DataVersion), Kind: o.Kind, FirstRunLaunch: o.FirstRunLaunch, Next: o.Next}
	c.At = cmp.Or(o.At, c.At)
	t := &copier{Repo: r, root: root, made: c, before: make(map[string]File), stored: make(map[string]bool)}
	switch {
	case o.Kind == Aside:
		err = t.deleteEarlierTries(ctx)
	case !o.Afresh:
		err = t.loadLastCopy(ctx)
		t.untilListing = listAfter + len(t.stored)/chunksPerPage
	}
	if err != nil {
		return Copy{}, err
	}
	var sending context.Context
	t.uploads, sending = errgroup.WithContext(ctx)
	t.uploads.SetLimit(transfers)
	err = t.visit(sending, ".")
	if failure := t.uploads.Wait(); failure != nil {
		return Copy{}, failure
	}
	if err != nil {
		return Copy{}, fmt.Errorf("copy %s: %w", o.Dir, err)
	}
	return r.add(ctx, c, t.files)
}

// copier is the state of one call of Take.
type copier struct {
	*Repo
	root    *os.Root
	made    Copy            // the copy that is being made
	before  map[string]File // the last copy's files, by path
	stored  map[string]bool // chunks that are in the bucket, or on their way
	uploads *errgroup.Group
	files   []File
	// untilListing counts down the chunks to send before the bucket is asked what it has. Zero is never.
	untilListing int
}

// deleteEarlierTries deletes what failed tries at an [Aside] copy have left, since this try reuses none of it.
func (c *copier) deleteEarlierTries(ctx context.Context) error {
	dir := c.made.asideDir()
	if slices.ContainsFunc(c.head.Copies, func(listed Copy) bool { return listed.asideDir() == dir }) {
		return nil
	}
	if err := bucket.DeleteAll(ctx, c.bucket, c.prefix+dir); err != nil {
		return fmt.Errorf("delete from %s: %w", c.bucket, err)
	}
	return nil
}

func (c *copier) loadLastCopy(ctx context.Context) error {
	for _, last := range slices.Backward(c.head.Copies) {
		if last.Seq == 0 {
			continue
		}
		files, err := c.filesOf(ctx, last)
		if errors.Is(err, ErrDamaged) { // The new copy then reuses nothing.
			return nil
		}
		for _, f := range files {
			c.before[string(f.Path)] = f
		}
		c.stored = chunksOf(files)
		return err
	}
	return nil
}

func (c *copier) visit(ctx context.Context, at string) error {
	if len(c.files) == MaxFiles {
		return fmt.Errorf("it has more than %d files", MaxFiles)
	}
	info, err := c.root.Lstat(at)
	if err == nil {
		f := Describe(at, info)
		switch info.Mode().Type() {
		case fs.ModeDir:
			err = c.visitDir(ctx, f)
		case fs.ModeSymlink:
			var target string
			if target, err = c.root.Readlink(at); err == nil {
				f.Link = []byte(target)
				c.files = append(c.files, f)
			}
		case 0:
			err = c.visitFile(ctx, f, info)
		default: // A socket or a pipe has no content.
		}
	}
	if !c.made.Kind.IsWhole() && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Describe returns all that a copy keeps of a file but for its content.
func Describe(at string, info fs.FileInfo) File {
	stat := info.Sys().(*syscall.Stat_t)
	return File{Path: []byte(at), Mode: info.Mode(), UID: int(stat.Uid), GID: int(stat.Gid), Modified: info.ModTime().UnixNano()}
}

// open opens a file without blocking, in case the app has replaced the file with a named pipe.
func (c *copier) open(f File) (*os.File, error) {
	return c.root.OpenFile(string(f.Path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (c *copier) visitDir(ctx context.Context, f File) error {
	dir, err := c.open(f)
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(-1)
	if err = errors.Join(err, dir.Close(), context.Cause(ctx)); err != nil {
		return err
	}
	c.files = append(c.files, f)
	slices.Sort(names)
	for _, child := range names {
		if err := c.visit(ctx, path.Join(string(f.Path), child)); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) visitFile(ctx context.Context, f File, info fs.FileInfo) error {
	now := StampOf(info)
	if old, ok := c.before[string(f.Path)]; ok && old.Stamp == now && old.Size == info.Size() && old.Modified == f.Modified {
		f.Size = old.Size
		f.Chunks = old.Chunks
		f.Stamp = now
		c.files = append(c.files, f)
		return nil
	}
	if age := time.Since(time.Unix(0, now.Changed)); age > StampAge && c.made.Kind.IsWhole() || age > WrittenBack {
		f.Stamp = now
	}
	content, err := c.open(f)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	// A file that grows for ever must not keep the copy from ending.
	for rest := io.LimitReader(content, info.Size()); f.Size < info.Size(); {
		chunk := make([]byte, min(ChunkSize, info.Size()-f.Size))
		n, err := io.ReadFull(rest, chunk)
		if n > 0 {
			f.Size, f.Chunks = f.Size+int64(n), append(f.Chunks, c.send(ctx, chunk[:n]))
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) { // The file has shrunk.
			break
		}
		if err = errors.Join(err, context.Cause(ctx)); err != nil {
			return err
		}
	}
	c.files = append(c.files, f)
	return nil
}

func (c *copier) send(ctx context.Context, chunk []byte) (hash string) {
	hash = HashOf(chunk)
	if !c.stored[hash] && c.untilListing > 0 {
		c.untilListing--
		if c.untilListing == 0 {
			c.listChunks(ctx)
		}
	}
	if !c.stored[hash] {
		c.stored[hash] = true
		c.uploads.Go(func() error { return c.put(ctx, c.made.chunkKey(hash), chunk) })
	}
	return hash
}

// listChunks notes which chunks the bucket has. It ignores errors, because a
// chunk that it misses is just sent again.
func (c *copier) listChunks(ctx context.Context) {
	_ = c.bucket.List(ctx, c.ChunkPrefix(), func(o bucket.Object) error {
		c.stored[path.Base(o.Key)] = true
		return nil
	})
}

// Changes returns the paths of the files that differ between two copies.
func Changes(ctx context.Context, from *Repo, before Copy, to *Repo, after Copy) (paths []string, _ error) {
	beforeFiles, errOld := from.filesOf(ctx, before)
	afterFiles, errNew := to.filesOf(ctx, after)
	byPath := make(map[string]File)
	for _, f := range beforeFiles {
		byPath[string(f.Path)] = f
	}
	for _, f := range afterFiles {
		old, existed := byPath[string(f.Path)]
		delete(byPath, string(f.Path))
		if !f.Mode.IsDir() && (!existed || !slices.Equal(old.Chunks, f.Chunks) || !bytes.Equal(old.Link, f.Link)) {
			paths = append(paths, string(f.Path))
		}
	}
	for at, f := range byPath {
		if !f.Mode.IsDir() {
			paths = append(paths, at)
		}
	}
	slices.Sort(paths)
	return paths, errors.Join(errOld, errNew)
}
