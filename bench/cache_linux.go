package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/sys/memory"
)

// cachedBytes returns how much of a file is in the page cache. It needs Linux 6.5.
func cachedBytes(path string) (int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	var stat unix.Cachestat_t
	err = unix.Cachestat(uint(f.Fd()), new(unix.CachestatRange), &stat, 0)
	return int64(stat.Cache) * memory.PageSize, errors.Join(err, f.Close())
}

// uncache drops a file from the page cache, except for the pages that are mapped.
func uncache(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
}
