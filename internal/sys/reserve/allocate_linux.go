package reserve

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives a file blocks for some bytes past its end, and leaves its size as it is.
func allocate(f *os.File, end, bytes int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, end, bytes)
}
