package memory_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// A file's pages can go with no swap, which a test must not turn on.
func TestPageOutTakesBackAProcesssPages(t *testing.T) {
	require.Root(t)
	const size = 16 << 20
	f, err := os.Create(filepath.Join(t.TempDir(), "pages"))
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	defer func() { must(f.Close()) }()
	var system unix.Statfs_t
	must(unix.Fstatfs(int(f.Fd()), &system))
	require.Part(t, system.Type != unix.TMPFS_MAGIC, "a temporary directory on a disk")
	_, err = f.Write(make([]byte, size))
	must(err)
	must(f.Sync())
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	must(err)
	defer func() { must(unix.Munmap(mapped)) }()

	resident := func() (kibibytes int) {
		mappings, err := os.ReadFile("/proc/self/smaps")
		must(err)
		_, rest, _ := strings.Cut(string(mappings), f.Name())
		_, rest, _ = strings.Cut(rest, "Rss:")
		_, err = fmt.Sscan(rest, &kibibytes)
		must(err)
		return kibibytes
	}
	before := resident()
	must(memory.PageOut(t.Context(), os.Getpid()))
	if after := resident(); before != size>>10 || after > before/2 {
		t.Errorf("it had %d KiB of the file, and has %d", before, after)
	}
}
