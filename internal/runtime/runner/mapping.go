package runner

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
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
func MappingsOf(pids []int) (all []Mapping) {
	const permissions, inode, file = 1, 4, 5 // the columns
	for _, pid := range pids {
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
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
