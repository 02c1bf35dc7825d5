package datadir

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Size is the storage that an instance takes.
type Size struct {
	Disk   int64 // its directory and its snapshots on the node
	Bucket int64
	// Settled says that nothing is running or waiting to be copied that could change the size.
	Settled bool
}

// SizeOf measures an instance. It reads the whole directory tree, and lists the instance's objects in the bucket.
func (s *Snapshots) SizeOf(ctx context.Context, r catalog.Resolved) (size Size, err error) {
	s.records.mu.Lock()
	size.Settled = s.records.handles[r.ID] == nil
	s.records.mu.Unlock()
	size.Settled = size.Settled && (!replicates(r) || !s.records.CopyState(r.ID).Dirty)
	if size.Disk, err = snapshot.StoredBytes(ctx, s.repos.local, r.ID); err != nil {
		return size, err
	}
	// A file that vanishes or cannot be read is left out.
	_ = filepath.WalkDir(s.records.dir(r.Instance), func(_ string, e fs.DirEntry, err error) error {
		if err != nil || !e.Type().IsRegular() {
			return ctx.Err()
		}
		if info, err := e.Info(); err == nil {
			const blockSize = 512
			size.Disk += min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*blockSize) // A hole takes no space.
		}
		return nil
	})
	if s.records.usesBucket(r) {
		size.Bucket, err = snapshot.StoredBytes(ctx, s.repos.remote, r.ID)
	}
	return size, cmp.Or(err, context.Cause(ctx))
}
