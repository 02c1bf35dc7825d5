package portguard

import (
	"errors"
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
)

const (
	// attemptsName is the name by which nodes find the table. If the table's key or
	// value changes, the name must change too.
	attemptsName = "torpor_syns_1"
	// An attempt's key is the start of its TCP header: both ports, and the first sequence number.
	attemptKeySize = 8

	// An entry is needed only until its packet arrives, on the same machine, so the table can be small. But the
	// kernel reserves 128 free entries for each processor, and the table must be larger than that.
	minAttempts    = 2048
	attemptsPerCPU = 256
)

// openAttempts returns the machine's table of the connections that apps have recently tried to
// open. The table exists for as long as any node or BPF program uses it.
//
// Each caller creates a table, and then opens the oldest table with that name. The kernel lists a map
// as soon as it is created, so two nodes that start at once agree without a lock.
func openAttempts() (*ebpf.Map, error) {
	processors, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	spec := &ebpf.MapSpec{
		Name: attemptsName, Type: ebpf.LRUHash, KeySize: attemptKeySize, ValueSize: uint32(unsafe.Sizeof(reachable{})),
		MaxEntries: uint32(max(minAttempts, attemptsPerCPU*processors)),
	}
	own, err := ebpf.NewMap(spec)
	if err != nil {
		return nil, err
	}
	defer func() { _ = own.Close() }() // If this table is the oldest, the search below opens it again.
	for id := ebpf.MapID(0); ; {
		if id, err = ebpf.MapGetNextID(id); err != nil {
			return nil, err
		}
		found, err := ebpf.NewMapFromID(id)
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
			continue // The map has just been freed, or belongs to another program.
		}
		if err != nil {
			return nil, err
		}
		if info, err := found.Info(); err == nil && info.Name == attemptsName && spec.Compatible(found) == nil {
			return found, nil
		}
		_ = found.Close()
	}
}
