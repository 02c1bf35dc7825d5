package pager

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/torpor-host/torpor/internal/sys/memory"
)

// workingSet has, for each process, the pages that a wake is likely to touch, in order.
type workingSet map[memory.Process][]memory.Page

func (s workingSet) size() (pages int) {
	for _, ofProcess := range s {
		pages += len(ofProcess)
	}
	return pages
}

func (s workingSet) has(process memory.Process, page memory.Page) bool {
	_, found := slices.BinarySearchFunc(s[process], page, func(a, b memory.Page) int { return cmp.Compare(a.Number, b.Number) })
	return found
}

// usage says whether a page was touched in each of its last eight recordings. From the top, it has the page's
// number, its kind, and one bit for each recording, with the latest lowest. So usages sort as their pages do.
type usage uint64

const kindShift, numberShift = 8, 16

func newUsage(page memory.Page, recordings uint8) usage {
	return usage(page.Number<<numberShift | uint64(page.Kind)<<kindShift | uint64(recordings))
}

func (u usage) page() memory.Page {
	return memory.Page{Number: uint64(u >> numberShift), Kind: memory.Kind(u >> kindShift)}
}

func (u usage) recordings() uint8 { return uint8(u) }

// isWorking reports whether the page is in the working set. One recording is not enough,
// because a garbage collector's sweep touches everything once.
func (u usage) isWorking() bool { return bits.OnesCount8(u.recordings()) >= 2 }

// history is the usage of one process's pages, in order. It omits the pages that no recording has.
type history []usage

// with returns the history after one more recording, which found the given pages resident. If the working set
// had been mapped, the recording says nothing of those pages. A process's first recording is all that
// is known of it, and so counts twice.
func (h history) with(resident []memory.Page, mapped bool) (next history) {
	first := uint8(0b01)
	if len(h) == 0 {
		first = 0b11
	}
	for len(h) > 0 || len(resident) > 0 {
		var u usage
		switch {
		case len(h) == 0 || len(resident) > 0 && resident[0].Number < h[0].page().Number:
			u = newUsage(resident[0], first)
			resident = resident[1:]
		case len(resident) == 0 || h[0].page().Number < resident[0].Number:
			u = newUsage(h[0].page(), h[0].recordings()<<1)
			h = h[1:]
		case mapped && h[0].isWorking():
			u = newUsage(resident[0], h[0].recordings())
			h, resident = h[1:], resident[1:]
		default:
			u = newUsage(resident[0], h[0].recordings()<<1|1)
			h, resident = h[1:], resident[1:]
		}
		if u.recordings() != 0 {
			next = append(next, u)
		}
	}
	return next
}

// store is a directory with one file for each process, which has its history. The histories are on disk so
// that they cost the node no memory. A history that is lost or damaged only makes wakes slower.
type store string

func (s store) file(process memory.Process) string {
	return filepath.Join(string(s), strconv.Itoa(int(process)))
}

func (s store) read(process memory.Process) history {
	const size = 8
	stored, _ := os.ReadFile(s.file(process))
	h := make(history, len(stored)/size)
	for n := range h {
		h[n] = usage(binary.NativeEndian.Uint64(stored[n*size:]))
	}
	return h
}

func (s store) write(process memory.Process, h history) {
	var stored []byte
	for _, u := range h {
		stored = binary.NativeEndian.AppendUint64(stored, uint64(u))
	}
	_ = os.Mkdir(string(s), 0o700) // It exists after the first recording.
	_ = os.WriteFile(s.file(process), stored, 0o600)
}

// timingFile is the one file in a store that is not a history.
const timingFile = "timing.json"

// readTiming returns the zero timing if none has been stored whole.
func (s store) readTiming() (t timing) {
	stored, _ := os.ReadFile(filepath.Join(string(s), timingFile))
	_ = json.Unmarshal(stored, &t)
	return t
}

func (s store) writeTiming(t timing) {
	stored, _ := json.Marshal(t) // A timing can always be encoded.
	_ = os.WriteFile(filepath.Join(string(s), timingFile), stored, 0o600)
}

// keepOnly deletes the histories of processes that have ended.
func (s store) keepOnly(processes []memory.Process) {
	files, _ := os.ReadDir(string(s))
	for _, f := range files {
		if pid, err := strconv.Atoi(f.Name()); err == nil && !slices.Contains(processes, memory.Process(pid)) {
			_ = os.Remove(filepath.Join(string(s), f.Name()))
		}
	}
}

func (s store) workingSet(processes []memory.Process) workingSet {
	set := make(workingSet)
	for _, process := range processes {
		var pages []memory.Page
		for _, u := range s.read(process) {
			if u.isWorking() {
				pages = append(pages, u.page())
			}
		}
		if len(pages) > 0 {
			set[process] = pages
		}
	}
	return set
}

// Record notes which pages the launch has touched since its wake. It does so once for each wake,
// and only if the wake began with everything paged out. [Pager.PageOut] calls it too.
func (p *Pager) Record() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isDue.Swap(false) {
		return
	}
	processes, _ := p.processes() // A launch whose processes cannot be listed has ended.
	for _, process := range processes {
		if resident, err := process.Resident(context.Background()); err == nil {
			p.sets.write(process, p.sets.read(process).with(resident, p.isMapped.Load()))
		}
	}
	p.sets.keepOnly(processes)
}
