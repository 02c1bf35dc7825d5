package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/torpor-host/torpor/internal/store/bucket"
)

const (
	// ChunkSize is a multiple of every SQLite page size, so a changed page changes one chunk.
	ChunkSize = 1 << 20
	// MaxFiles is how many files and directories an instance may have.
	MaxFiles = 1_000_000
	maxList  = 1 << 30
	// transfers is how many objects are uploaded or downloaded at once.
	transfers = 8
)

// File is a file, a directory or a link. Names are bytes, as they need not be UTF-8.
type File struct {
	Path     []byte      `json:"path"`
	Mode     fs.FileMode `json:"mode"`
	UID      int         `json:"uid"`
	GID      int         `json:"gid"`
	Modified int64       `json:"modified"` // in Unix nanoseconds
	Link     []byte      `json:"link,omitempty"`
	Size     int64       `json:"size,omitzero"`
	Chunks   []string    `json:"chunks,omitempty"`
	// Stamp changes whenever the content may have. If it is zero, the content must be read again.
	Stamp Stamp `json:"stamp,omitzero"`
}

// Stamp is a file's inode and ctime. Unlike the modification time, no program can set the ctime.
type Stamp struct {
	Inode   uint64 `json:"inode"`
	Changed int64  `json:"changed"`
}

// The constructors fail only for a bad option. They run lazily, so that a node
// that copies nothing does not pay for them.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(ChunkSize), zstd.WithLowerEncoderMem(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxList))
		return d
	})
)

// HashOf returns the name of a chunk.
func HashOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// compress returns content as it is stored.
func compress(content []byte) []byte { return encoder().EncodeAll(content, nil) }

// Unpack decompresses a stored object, and checks its content against hash.
func Unpack(packed []byte, hash string) ([]byte, error) {
	content, err := decoder().DecodeAll(packed, nil)
	if err != nil || HashOf(content) != hash {
		return nil, errors.New("its content has changed")
	}
	return content, nil
}

func chunkKey(hash string) string { return "chunks/" + hash }

// asideDir returns the prefix of an [Aside] copy's objects, and of what earlier tries at that copy have left.
func (c Copy) asideDir() string { return fmt.Sprintf("at/%d/", c.At.UnixMilli()) }

// chunkKey returns the key of one of a copy's chunks. An [Aside] copy shares none, because one
// node may be sweeping its repo while another adds a copy with some of the same content.
func (c Copy) chunkKey(hash string) string {
	if c.Kind == Aside {
		return c.asideDir() + c.ID.String() + "-" + hash
	}
	return chunkKey(hash)
}

// IsChunk reports whether a key in a bucket is that of a chunk which copies and streams may share.
func IsChunk(key string) bool { return strings.HasSuffix(path.Dir(key)+"/", "/"+chunkKey("")) }

func listKey(c Copy) string {
	if c.Kind == Aside {
		return c.asideDir() + c.ID.String()
	}
	return fmt.Sprintf("e%d/copies/%s", c.Epoch, c.ID)
}

func (r location) put(ctx context.Context, key string, content []byte) error {
	return r.putPacked(ctx, key, compress(content))
}

func (r location) putPacked(ctx context.Context, key string, packed []byte) error {
	if _, err := r.bucket.Put(ctx, r.prefix+key, bytes.NewReader(packed), int64(len(packed)), bucket.Condition{}); err != nil {
		return fmt.Errorf("write to %s: %w", r.bucket, err)
	}
	return nil
}

// get returns an object's content only if that has the given hash.
func (r location) get(ctx context.Context, key, hash string) ([]byte, error) {
	packed, _, err := bucket.Read(ctx, r.bucket, r.prefix+key, maxList)
	if err != nil {
		return nil, r.readError(key, err)
	}
	content, err := Unpack(packed, hash)
	if err != nil {
		return nil, r.damaged(key, err)
	}
	return content, nil
}

// readError describes a failure to read an object that should exist. A missing
// object means that the copy is damaged.
func (r location) readError(key string, err error) error {
	if errors.Is(err, bucket.ErrNotFound) {
		return r.damaged(key, errors.New("it is missing"))
	}
	return fmt.Errorf("read from %s: %w", r.bucket, err)
}

// filesOf returns a copy's files, each directory before its contents.
func (r *Repo) filesOf(ctx context.Context, c Copy) (files []File, _ error) {
	text, err := r.get(ctx, listKey(c), c.Digest)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &files); err != nil {
		return nil, r.damaged(listKey(c), err)
	}
	return files, nil
}

// add stores a copy's list of files, whose chunks must be in the bucket, and then adds the copy to the head.
func (r *Repo) add(ctx context.Context, c Copy, files []File) (Copy, error) {
	text, err := json.Marshal(files)
	if err != nil {
		return c, err
	}
	c.Epoch = r.head.Epoch
	c.Digest = HashOf(text)
	c.Files = 0
	c.Bytes = 0
	for _, f := range files {
		if !f.Mode.IsDir() {
			c.Files, c.Bytes = c.Files+1, c.Bytes+f.Size
		}
	}
	if err := r.put(ctx, listKey(c), text); err != nil {
		return c, err
	}
	return c, r.update(ctx, func(h *head) { h.admit(c) })
}

func chunksOf(files []File) map[string]bool {
	all := make(map[string]bool)
	for _, f := range files {
		for _, hash := range f.Chunks {
			all[hash] = true
		}
	}
	return all
}
