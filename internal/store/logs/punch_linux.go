package logs

import (
	"os"

	"golang.org/x/sys/unix"
)

// punchHole frees the start of f and leaves its size alone. The error is
// [errors.ErrUnsupported] on a filesystem that cannot.
func punchHole(f *os.File, length int64) error {
	const mode = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	return os.NewSyscallError("fallocate", unix.Fallocate(int(f.Fd()), mode, 0, length))
}
