package portguard

import (
	"errors"
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
)

const (
	// attemptsName is how nodes find the table. A change to its key or its value needs another name.
	attemptsName = "torpor_syns_1"
	// An attempt's key is the start of its TCP header: both ports, and the first sequence number.
	attemptKeySize = 8

	// An entry has only to last until its packet arrives, on this same machine. The kernel
	// sets aside 128 free entries for each processor, so there must be more than that.
	minAttempts    = 2048
	attemptsPerCPU = 256
)

// openAttempts returns the machine's table of the latest connections that apps have tried to open.
// It lasts for as long as any node or program uses it.
//
// The caller makes a table and then takes the oldest of that name. A map is listed as
// soon as it is made, so two nodes that start at once agree, with no lock.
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
	defer func() { _ = own.Close() }() // If it is the oldest, the search opens it again.
	for id := ebpf.MapID(0); ; {
		if id, err = ebpf.MapGetNextID(id); err != nil {
			return nil, err
		}
		found, err := ebpf.NewMapFromID(id)
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
			continue // It has just gone, or is another program's.
		}
		if err != nil {
			return nil, err
		}
		if info, err := found.Info(); err == nil && info.Name == attemptsName && spec.Compatible(found) == nil {
			return found, nil
		}
		_ = found.Close() // It was only looked at.
	}
}
