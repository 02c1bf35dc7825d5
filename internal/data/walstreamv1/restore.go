// Package walstreamv1 restores the streams of format 1, which buckets may still hold. Nothing writes them.
//
// Such a stream has only SQLite databases, and these objects:
//
//	index        every database's segments; nothing counts until it is named here
//	parts/HASH   a piece of a segment, which is a file in the LTX format
//	chunks/HASH  a piece of a database's first state that the copy before it lacks
package walstreamv1

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/superfly/ltx"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/bucket"
)

const (
	partSize   = 4 << 20
	maxSegment = 256 << 30
	transfers  = 8 // at once
)

// Place is where a stream is kept.
type Place struct {
	Bucket      bucket.Bucket
	Prefix      string // of the stream's own objects
	ChunkPrefix string // of the chunks of the instance's copies
}

func hashOf(part []byte) string { return snapshot.HashOf(part)[:32] }

func partKey(hash string) string { return "parts/" + hash }

// Restore writes a stream's databases into dir as they were at a time; a zero time means the stream's
// end. Each database replaces any existing file along with its -wal, -shm and -journal files, and a
// database that had been deleted by then is deleted. Restore skips the paths in done and the databases
// that have no state that early, and adds the other paths to done.
//
// It returns a time after which the restored databases have no commit, or zero if it restored
// none. After an error, such as [snapshot.ErrDamaged], dir is unusable.
func Restore(ctx context.Context, from Place, at time.Time, dir string, done map[string]bool) (latest time.Time, _ error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return latest, err
	}
	defer func() { _ = root.Close() }()
	r := restoration{from, root}
	x, err := r.readIndex(ctx)
	if err != nil {
		return latest, err
	}
	for _, h := range x.Histories {
		if chain := h.chain(at); chain != nil && !done[string(h.Path)] {
			if err := r.restore(ctx, h, chain); err != nil {
				return latest, fmt.Errorf("restore %s: %w", h.Path, err)
			}
			done[string(h.Path)] = true
			if shows := time.Unix(0, chain[len(chain)-1].At).UTC(); shows.After(latest) {
				latest = shows
			}
		}
	}
	return latest, nil
}

type restoration struct {
	Place
	root *os.Root
}

func (r restoration) damaged(key string, why error) error {
	return fmt.Errorf("%w: %s in %s: %w", snapshot.ErrDamaged, key, r.Bucket, why)
}

func (r restoration) read(ctx context.Context, key string, limit int64) ([]byte, error) {
	content, _, err := bucket.Read(ctx, r.Bucket, key, limit)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, r.damaged(key, err)
	}
	if err != nil {
		return nil, fmt.Errorf("read from %s: %w", r.Bucket, err)
	}
	return content, nil
}

// readIndex returns an empty index for a stream that has never had a database.
func (r restoration) readIndex(ctx context.Context) (index, error) {
	packed, err := r.read(ctx, r.Prefix+indexKey, maxIndex)
	if errors.Is(err, bucket.ErrNotFound) {
		return index{}, r.Bucket.List(ctx, r.Prefix+partKey(""), func(bucket.Object) error { return err })
	}
	if err != nil {
		return index{}, err
	}
	x, err := decodeIndex(packed)
	if err != nil {
		return x, r.damaged(r.Prefix+indexKey, err)
	}
	return x, nil
}

func (r restoration) restore(ctx context.Context, h *history, chain []segment) error {
	at := string(h.Path)
	for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
		if err := r.root.Remove(at + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if chain[0].Parent != 0 {
		return r.damaged(r.Prefix+indexKey, errors.New("it lacks a segment"))
	}
	if len(chain[0].Parts) == 0 {
		return nil
	}
	if err := r.makeDir(path.Dir(at), h.Owner); err != nil {
		return err
	}
	db, err := r.root.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	for _, s := range chain {
		if err == nil && s.Image {
			err = r.applyImage(ctx, s, db)
		} else if err == nil {
			err = r.apply(ctx, s, db)
		}
	}
	return errors.Join(cmp.Or(err, r.own(at, h.Owner), db.Chmod(h.Mode.Perm()), db.Sync()), db.Close())
}

func (r restoration) makeDir(dir string, owner *runner.User) error {
	if _, err := r.root.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == "." {
		return err
	}
	return cmp.Or(r.makeDir(path.Dir(dir), owner), r.root.Mkdir(dir, 0o755), r.own(dir, owner))
}

func (r restoration) own(at string, owner *runner.User) error {
	if owner == nil || os.Geteuid() != 0 {
		return nil
	}
	return r.root.Lchown(at, owner.UID, owner.GID)
}

// apply writes a segment's pages into a database.
func (r restoration) apply(ctx context.Context, s segment, db *os.File) error {
	content := &parts{restoration: r, ctx: ctx, left: s.Parts}
	dec := ltx.NewDecoder(content)
	pageSize, size, err := decodeSizes(dec)
	if err != nil {
		return content.explain(err)
	}
	for page := make([]byte, pageSize); ; {
		var header ltx.PageHeader
		if err := dec.DecodePage(&header, page); errors.Is(err, io.EOF) && content.err == nil {
			return db.Truncate(size)
		} else if err != nil {
			return content.explain(err)
		}
		if offset := (int64(header.Pgno) - 1) * pageSize; offset < size {
			if _, err := db.WriteAt(page, offset); err != nil {
				return err
			}
		}
	}
}

// parts reads a segment, and checks each part against its hash before returning any of it.
type parts struct {
	restoration
	ctx    context.Context
	left   []string
	key    string
	unread []byte
	err    error
}

func (p *parts) Read(to []byte) (int, error) {
	if len(p.unread) == 0 && p.err == nil {
		p.unread, p.err = p.next()
	}
	n := copy(to, p.unread)
	p.unread = p.unread[n:]
	return n, p.err
}

func (p *parts) next() ([]byte, error) {
	if len(p.left) == 0 { // A segment has a trailer after its last page, so the decoder never needs EOF.
		return nil, p.damaged(p.key, io.ErrUnexpectedEOF)
	}
	hash := p.left[0]
	p.key, p.left = p.Prefix+partKey(hash), p.left[1:]
	part, err := p.read(p.ctx, p.key, partSize)
	if err == nil && hashOf(part) != hash {
		return nil, p.damaged(p.key, errors.New("its content has changed"))
	}
	return part, err
}

func (p *parts) explain(err error) error { return cmp.Or(p.err, p.damaged(p.key, err)) }
