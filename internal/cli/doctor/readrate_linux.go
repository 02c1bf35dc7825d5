package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	random "math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/sys/memory"
)

const (
	readTime = 500 * time.Millisecond
	// A resume has many reads under way at once.
	readers    = 16
	sampleFile = 32 << 20
)

// readRate returns how many random pages a second can be read from a swap device, or from the disk of a swap file.
func readRate(ctx context.Context, path string) (float64, error) {
	sample, err := openSample(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = sample.Close() }()
	size, err := sample.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	buffer, err := alignedBuffer(readers * memory.PageSize)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Munmap(buffer) }()

	ctx, cancel := context.WithTimeout(ctx, readTime)
	defer cancel()
	var all errgroup.Group
	var reads atomic.Int64
	began := time.Now()
	for n := range int64(readers) {
		all.Go(func() (err error) {
			for page := buffer[n*memory.PageSize:][:memory.PageSize]; err == nil && ctx.Err() == nil; reads.Add(1) {
				_, err = sample.ReadAt(page, random.Int64N(size/memory.PageSize)*memory.PageSize)
			}
			return err
		})
	}
	err = all.Wait()
	return float64(reads.Load()) / time.Since(began).Seconds(), err
}

// openSample opens something to read that bypasses the page cache. A file system takes the blocks of a swap
// file for unwritten, and would not read them. So a file with no name is written beside it instead.
func openSample(path string) (*os.File, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT, 0)
	}
	buffer, err := alignedBuffer(sampleFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Munmap(buffer) }()
	_, _ = rand.Read(buffer) // A disk may not store zeros. Read never fails.
	sample, err := os.OpenFile(filepath.Dir(path), os.O_RDWR|unix.O_TMPFILE|unix.O_DIRECT, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err := sample.Write(buffer); err != nil {
		return nil, errors.Join(err, sample.Close())
	}
	return sample, nil
}

func alignedBuffer(size int64) ([]byte, error) {
	return unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
}
