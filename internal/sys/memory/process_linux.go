package memory

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxSpans is how many spans the kernel takes in one call.
	maxSpans = 1024
	// Resident looks at no more than maxScanned bytes of a process's mappings, which may be vast
	// and sparse, and lists no more than maxPages.
	maxScanned, maxPages = 128 << 30, 4 << 20

	// These are bits of an entry in /proc/PID/pagemap.
	presentBit, sharedBit = 1 << 63, 1 << 61
)

// CheckPaging returns why this process cannot move other processes' pages, or nil if it can.
func CheckPaging() error {
	const needed = 1<<unix.CAP_SYS_NICE | 1<<unix.CAP_SYS_PTRACE
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil || sets[0].Effective&needed != needed {
		return errors.New("the node does not run as root")
	}
	if _, _, failure := unix.Syscall6(unix.SYS_PROCESS_MADVISE, ^uintptr(0), 0, 0, unix.MADV_PAGEOUT, 0, 0); failure == unix.ENOSYS {
		return errors.New("it needs Linux 5.10 or later")
	}
	return nil
}

// Process is another process, named by its ID. None of its methods changes what the process sees in its memory.
type Process int

func (p Process) file(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

// span is a range of addresses in another process. It has the layout of an iovec.
type span struct{ base, length uint64 }

// Resident returns the pages that the process has mapped now, in order. It leaves out those that cannot be moved.
func (p Process) Resident(ctx context.Context) ([]Page, error) {
	mappings, err := p.movableMappings()
	if err != nil {
		return nil, err
	}
	table, err := os.Open(p.file("pagemap"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = table.Close() }()

	const entrySize, entriesPerRead = 8, 8192
	var pages []Page
	entries := make([]byte, entrySize*entriesPerRead)
	for _, m := range mappings {
		end := (m.base + m.length) / uint64(PageSize)
		for first := m.base / uint64(PageSize); first < end && len(pages) < maxPages && ctx.Err() == nil; first += entriesPerRead {
			count := min(end-first, entriesPerRead)
			if _, err := table.ReadAt(entries[:count*entrySize], int64(first*entrySize)); err != nil {
				return nil, err
			}
			for n := range count {
				if entry := binary.NativeEndian.Uint64(entries[n*entrySize:]); entry&presentBit != 0 {
					pages = append(pages, Page{Number: first + n, Kind: m.kindOf(entry)})
				}
			}
		}
	}
	return pages, context.Cause(ctx)
}

type mapping struct {
	span
	hasFile bool
}

func (m mapping) kindOf(entry uint64) Kind {
	switch {
	case entry&sharedBit != 0:
		return Shared
	case m.hasFile:
		return Copied
	}
	return Anonymous
}

// movableMappings returns the mappings that have resident pages, except for those that are locked in memory,
// belong to a device, or have their faults handled by the process itself, which cannot answer while it is frozen.
func (p Process) movableMappings() ([]mapping, error) {
	text, err := os.ReadFile(p.file("smaps"))
	var all []mapping
	var current mapping
	var isEmpty bool
	var scanned uint64
	for line := range strings.Lines(string(text)) {
		switch key, rest, _ := strings.Cut(line, " "); {
		case key == "Rss:":
			isEmpty = strings.TrimSpace(rest) == "0 kB"
		case key == "VmFlags:": // This is a mapping's last line.
			isFixed := slices.ContainsFunc(strings.Fields(rest), func(flag string) bool {
				return slices.Contains([]string{"lo", "io", "pf", "ht", "um", "ui"}, flag)
			})
			if !isEmpty && !isFixed && scanned+current.length <= maxScanned {
				all = append(all, current)
				scanned += current.length
			}
		case !strings.HasSuffix(key, ":"):
			var end, inode uint64
			var skipped string
			if _, err := fmt.Sscanf(line, "%x-%x %s %s %s %d", &current.base, &end, &skipped, &skipped, &skipped, &inode); err != nil {
				return nil, fmt.Errorf("read the mappings of process %d: %w", p, err)
			}
			current.length, current.hasFile = end-current.base, inode != 0
		}
	}
	return all, err
}

// Private returns how many bytes of the process's private pages are in memory, and how many are in swap.
// Both are zero if the process has ended.
func (p Process) Private() (resident, swapped int64) {
	status, _ := os.ReadFile(p.file("status"))
	return kibibytesAfter(string(status), "RssAnon:"), kibibytesAfter(string(status), "VmSwap:")
}

// PageOut has the kernel reclaim some pages. The kernel skips those that another process has mapped too,
// and frees a page that it must write to swap only at a later reclaim.
func (p Process) PageOut(pages []Page) error { return p.advise(pages, unix.MADV_PAGEOUT) }

// Prefetch starts to read some pages from swap or from their files. It does not wait for the reads.
func (p Process) Prefetch(pages []Page) error { return p.advise(pages, unix.MADV_WILLNEED) }

func (p Process) advise(pages []Page, advice uintptr) error {
	handle, err := unix.PidfdOpen(int(p), 0)
	if err != nil {
		return fmt.Errorf("open process %d: %w", p, err)
	}
	defer func() { _ = unix.Close(handle) }()
	for spans := spansOf(pages); len(spans) > 0; {
		batch := spans[:min(len(spans), maxSpans)]
		done, _, failure := unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(handle), uintptr(unsafe.Pointer(&batch[0])), uintptr(len(batch)), advice, 0, 0)
		switch failure {
		case 0: // The kernel stops before a span that it refuses.
			for len(spans) > 0 && uint64(done) >= spans[0].length {
				done -= uintptr(spans[0].length)
				spans = spans[1:]
			}
			if done > 0 {
				spans = spans[1:]
			}
		case unix.EPERM, unix.EACCES, unix.ESRCH:
			return fmt.Errorf("move the pages of process %d: %w", p, failure)
		default: // The failure concerns one span, which may have been unmapped.
			spans = spans[1:]
		}
	}
	return nil
}

// spansOf joins neighbouring pages.
func spansOf(pages []Page) (spans []span) {
	size := uint64(PageSize)
	for _, page := range pages {
		if last := len(spans) - 1; last >= 0 && spans[last].base+spans[last].length == page.Number*size {
			spans[last].length += size
		} else {
			spans = append(spans, span{base: page.Number * size, length: size})
		}
	}
	return spans
}

// Map waits until some pages are in memory, and enters them in the process's page table, so that the
// process need not take a fault for each. It reads one byte of each page, and skips any that cannot be read.
func (p Process) Map(pages []Page) {
	var sink [maxSpans]byte
	remote := make([]unix.RemoteIovec, 0, maxSpans)
	for len(pages) > 0 {
		remote = remote[:0]
		for _, page := range pages[:min(len(pages), maxSpans)] {
			remote = append(remote, unix.RemoteIovec{Base: uintptr(page.Number) * uintptr(PageSize), Len: 1})
		}
		local := unix.Iovec{Base: &sink[0]}
		local.SetLen(len(remote))
		read, err := unix.ProcessVMReadv(int(p), []unix.Iovec{local}, remote, 0)
		if err != nil && !errors.Is(err, unix.EFAULT) {
			return
		}
		pages = pages[max(read, 1):]
	}
}
