package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// Restore writes a copy's files into an empty directory, and checks every chunk. With
// owners, the files get their original numeric owners, which requires root.
func (r *Repo) Restore(ctx context.Context, c Copy, dir string, owners bool) error {
	files, err := r.filesOf(ctx, c)
	if err != nil {
		return err
	}
	return r.restore(ctx, &tree{base: files}, c.chunkKey, dir, owners)
}

// RestoreStreamed is [Repo.Restore] for the last state in a point's streams of deltas, and returns the
// time of that state. If the streams have no state, it writes nothing and returns zero.
func (r *Repo) RestoreStreamed(ctx context.Context, p Point, dir string, owners bool) (time.Time, error) {
	t, err := r.streamedTree(ctx, p)
	if t == nil {
		return time.Time{}, err
	}
	return t.at, r.restore(ctx, t, chunkKey, dir, owners)
}

// SizeOf returns about how many bytes a point has, leaving out what streams of format 1 add.
func (r *Repo) SizeOf(ctx context.Context, p Point) (size int64, _ error) {
	t, err := r.streamedTree(ctx, p)
	if t != nil {
		for _, f := range t.files() {
			size += f.Size
		}
	} else if p.Copy != nil {
		size = p.Copy.Bytes
	}
	return size, err
}

func (r *Repo) restore(ctx context.Context, t *tree, keyOf func(hash string) string, dir string, owners bool) error {
	files := t.files()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()

	downloads, filling := errgroup.WithContext(ctx)
	downloads.SetLimit(transfers)
	for _, f := range files {
		if err = errors.Join(create(root, f), context.Cause(filling)); err != nil {
			break
		}
		for n, hash := range f.Chunks {
			if hash != "" { // Otherwise patches supply the whole chunk.
				downloads.Go(func() error { return r.fill(filling, root, f, int64(n)*ChunkSize, keyOf(hash), hash) })
			}
		}
	}
	if failure := downloads.Wait(); failure != nil {
		return failure
	}
	if err == nil {
		err = r.eachPatch(ctx, t, func(c *Change, patches []placedPatch, pack []byte) error { return patch(root, c, patches, pack) })
	}
	for _, f := range slices.Backward(files) {
		if err == nil {
			err = finish(root, f, owners)
		}
	}
	return err
}

func create(root *os.Root, f File) error {
	switch at := string(f.Path); {
	case at == ".":
		return nil
	case f.Mode.IsDir():
		return root.Mkdir(at, 0o700)
	case f.Mode.Type() == fs.ModeSymlink:
		return root.Symlink(string(f.Link), at)
	default:
		made, err := root.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(made.Truncate(f.Size), made.Close())
	}
}

func (r *Repo) fill(ctx context.Context, root *os.Root, f File, offset int64, key, hash string) error {
	chunk, err := r.get(ctx, key, hash)
	if err != nil || len(bytes.TrimLeft(chunk, "\x00")) == 0 { // Skipping zeros keeps the file sparse.
		return err
	}
	to, err := root.OpenFile(string(f.Path), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(writeWithin(to, f.Size, chunk, offset), to.Close())
}

func patch(root *os.Root, c *Change, patches []placedPatch, pack []byte) error {
	to, err := root.OpenFile(string(c.Path), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for _, p := range patches {
		if err == nil {
			err = writeWithin(to, c.Size, p.in(pack), int64(p.chunk)*ChunkSize+int64(p.Offset))
		}
	}
	return errors.Join(err, to.Close())
}

// writeWithin leaves out what lies beyond a file's size: the file may have shrunk since the content was stored.
func writeWithin(to *os.File, size int64, content []byte, offset int64) error {
	_, err := to.WriteAt(content[:max(0, min(int64(len(content)), size-offset))], offset)
	return err
}

func finish(root *os.Root, f File, owners bool) error {
	at := string(f.Path)
	mode := f.Mode.Perm()
	modified := time.Unix(0, f.Modified)
	if owners {
		if err := root.Lchown(at, f.UID, f.GID); err != nil {
			return err
		}
	}
	if f.Mode.Type() == fs.ModeSymlink {
		return nil
	}
	if f.Mode.IsDir() {
		mode |= f.Mode & (fs.ModeSetgid | fs.ModeSticky)
	}
	return errors.Join(root.Chmod(at, mode), root.Chtimes(at, modified, modified))
}

// Verify reads a whole copy back. It returns [ErrDamaged] if the copy could not be restored.
func (r *Repo) Verify(ctx context.Context, c Copy) error {
	_, err := r.eachChunk(ctx, c, func(context.Context, string, []byte) error { return nil })
	return err
}

func (r *Repo) eachChunk(ctx context.Context, c Copy, use func(context.Context, string, []byte) error) ([]File, error) {
	files, err := r.filesOf(ctx, c)
	if err != nil {
		return nil, err
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(transfers)
	for hash := range chunksOf(files) {
		downloads.Go(func() error {
			chunk, err := r.get(ctx, c.chunkKey(hash), hash)
			if err != nil {
				return err
			}
			return use(ctx, hash, chunk)
		})
	}
	return files, downloads.Wait()
}

// Import brings a copy over from another repo, and reads it back. The copy gets no
// position in the data's history, so [Repo.PointAt] ignores it.
func (r *Repo) Import(ctx context.Context, from *Repo, c Copy) error {
	if slices.ContainsFunc(r.head.Copies, func(own Copy) bool { return own.ID == c.ID }) {
		if err := r.Drop(ctx, c.ID); err != nil { // An earlier import was cut short.
			return err
		}
	}
	files, err := from.eachChunk(ctx, c, func(ctx context.Context, hash string, chunk []byte) error {
		if _, err := r.get(ctx, c.chunkKey(hash), hash); !errors.Is(err, ErrDamaged) {
			return err
		}
		return r.put(ctx, c.chunkKey(hash), chunk)
	})
	c.Seq = 0
	if err == nil {
		c, err = r.add(ctx, c, files)
	}
	if err == nil {
		err = r.Verify(ctx, c)
	}
	if err != nil {
		return fmt.Errorf("transfer snapshot %s: %w", c.ID, err)
	}
	return nil
}
