package runner

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
)

// Mapping identifies a file that a process can write through memory.
type Mapping struct {
	Inode uint64
	Name  string // the last element of the file's path
}

// Mapper is a [Launch] that can list its mappings.
type Mapper interface {
	Mappings() []Mapping
}

// MappingsOf returns the shared, writable mappings that Linux lists for the given
// processes. A process that cannot be read, perhaps because it has just ended, adds nothing.
//
// The kernel gives no notice of a write by Linux's native asynchronous I/O either. So if a
// process uses that, as MySQL does by default, every file that it has open for writing counts too.
func MappingsOf(pids []int) (all []Mapping) {
	const permissions, inode, file = 1, 4, 5 // the columns
	for _, pid := range pids {
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		if bytes.Contains(table, []byte(" /[aio]")) {
			all = append(all, openForWriting(pid)...)
		}
		for line := range strings.Lines(string(table)) {
			columns := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", file+1)
			if len(columns) <= file || !strings.Contains(columns[permissions], "w") || !strings.HasSuffix(columns[permissions], "s") {
				continue
			}
			if number, err := strconv.ParseUint(columns[inode], 10, 64); err == nil && !strings.HasSuffix(columns[file], " (deleted)") {
				all = append(all, Mapping{Inode: number, Name: path.Base(columns[file])})
			}
		}
	}
	return all
}

func openForWriting(pid int) (all []Mapping) {
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	descriptors, _ := os.ReadDir(dir) // The process may have ended, and any descriptor may be closed meanwhile.
	for _, d := range descriptors {
		link := path.Join(dir, d.Name())
		if info, err := d.Info(); err != nil || info.Mode()&syscall.S_IWUSR == 0 { // A link's mode is its descriptor's.
			continue
		}
		target, _ := os.Readlink(link)
		if info, err := os.Stat(link); err == nil && info.Mode().IsRegular() {
			all = append(all, Mapping{Inode: info.Sys().(*syscall.Stat_t).Ino, Name: path.Base(target)})
		}
	}
	return all
}
