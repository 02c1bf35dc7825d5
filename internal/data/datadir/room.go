package datadir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"sync"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// Copies leave a twentieth of a disk's bytes and inodes free for apps and the
// journal, up to maxReserve and maxReserveFiles.
const (
	reserveShare    = 20
	maxReserve      = 1 << 30
	maxReserveFiles = 5000
)

// checkRoom returns an error that is [syscall.ENOSPC] unless the disk of dir can take size bytes and keep its reserve.
func checkRoom(dir string, size int64) error {
	disk, err := fstree.SpaceOf(dir)
	if err != nil {
		return nil //nolint:nilerr // The write will say what is wrong with the directory.
	}
	free, reserve := disk.FreeBytes, min(disk.Bytes/reserveShare, maxReserve)
	if free < reserve+uint64(size) || disk.FreeFiles < min(disk.Files/reserveShare, maxReserveFiles) {
		return fmt.Errorf("%w: the copy would use the last %s of the disk, which is kept for apps; make room, as with `torpor data rm`",
			syscall.ENOSPC, human.Bytes(int64(reserve)))
	}
	return nil
}

func isHead(key string) bool { return path.Base(key) == "head" }

// reserving is a bucket in a directory that stops short of filling its disk.
// A head is always written, since that is how a snapshot is deleted.
type reserving struct{ bucket.Bucket }

// Put implements [bucket.Bucket].
func (b reserving) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (bucket.Version, error) {
	if !isHead(key) {
		if err := checkRoom(b.String(), size); err != nil {
			return "", err
		}
	}
	return b.Bucket.Put(ctx, key, content, size, only)
}

// tentative is a bucket that remembers the objects which it has made and which no head names yet.
type tentative struct {
	bucket.Bucket

	mu    sync.Mutex // guards the rest
	made  []string
	ended bool // new objects are no longer tracked
}

// Put implements [bucket.Bucket].
func (b *tentative) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (bucket.Version, error) {
	b.mu.Lock()
	ended := b.ended
	b.mu.Unlock()
	if ended { // A stream keeps writing through the bucket with which it began.
		return b.Bucket.Put(ctx, key, content, size, only)
	}
	old, _, absent := b.Get(ctx, key, 0)
	if absent == nil {
		_ = old.Close() // Nothing was read from it.
	}
	version, err := b.Bucket.Put(ctx, key, content, size, only)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.ended:
	case isHead(key) && !errors.Is(err, syscall.ENOSPC): // After any other error the head may have been written.
		b.made = nil
	case err == nil && errors.Is(absent, bucket.ErrNotFound):
		b.made = append(b.made, key)
	}
	return version, err
}

// end stops tracking. If the work failed, end deletes the objects that no head names.
func (b *tentative) end(ctx context.Context, failed bool) (err error) {
	b.mu.Lock()
	made := b.made
	b.made, b.ended = nil, true
	b.mu.Unlock()
	for _, key := range made {
		if failed && err == nil {
			err = b.Delete(context.WithoutCancel(ctx), key)
		}
	}
	return err
}
