package memory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pageOutStep is how much address space one call covers, so that a thaw can cut the work short.
const pageOutStep = 1 << 30

// span is an iovec in another process.
type span struct{ base, length uint64 }

// PageOut asks the kernel to reclaim the pages that a process shares with no other. It needs root.
func PageOut(ctx context.Context, pid int) error {
	handle, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return fmt.Errorf("page out process %d: %w", pid, err)
	}
	defer func() { _ = unix.Close(handle) }()
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	for line := range strings.Lines(string(mappings)) {
		var from, to uint64
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &access); err != nil || access[0] != 'r' {
			continue
		}
		for ; from < to && ctx.Err() == nil; from += pageOutStep {
			part := span{base: from, length: min(to-from, pageOutStep)}
			_, _, failure := unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(handle), uintptr(unsafe.Pointer(&part)), 1, unix.MADV_PAGEOUT, 0, 0)
			// Any other error concerns just one mapping, such as one of the kernel's.
			if errors.Is(failure, unix.EPERM) || errors.Is(failure, unix.ENOSYS) {
				return fmt.Errorf("page out process %d: %w", pid, failure)
			}
		}
	}
	return err
}
