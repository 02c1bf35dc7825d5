package runner

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestFilesOpenForWritingCountAsMappedWhileAProcessUsesAsynchronousIO(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]int{"written": os.O_RDWR, "read": os.O_RDONLY} {
		f, err := os.OpenFile(filepath.Join(dir, name), mode|os.O_CREATE, 0o600)
		check.OK(t, err)
		t.Cleanup(func() { _ = f.Close() })
	}
	isListed := func(name string) bool {
		var stat unix.Stat_t
		check.OK(t, unix.Stat(filepath.Join(dir, name), &stat))
		return slices.Contains(MappingsOf([]int{os.Getpid()}), Mapping{Inode: stat.Ino, Name: name})
	}
	check.Equal(t, "listed with plain I/O", isListed("written"), false)

	var queue uintptr
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&queue)), 0); errno != 0 {
		t.Skipf("this kernel has no asynchronous I/O: %v", errno)
	}
	defer func() { _, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, queue, 0, 0) }()
	check.Equal(t, "listed if open for writing", isListed("written"), true)
	check.Equal(t, "listed if open for reading", isListed("read"), false)
}
