package docker

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// Work implements [runner.Gauge]. It leaves out check commands and `docker
// exec`, which do not descend from the first process.
func (l *launch) Work() (runner.Work, error) {
	if l.Leader.isRunning() {
		return runner.WorkOf(withDescendants(l.Leader.PID)), nil
	}
	used, err := l.Usage() // This call can take a second.
	return runner.Work{CPU: used.CPU}, err
}

// IsBusy implements [runner.Gauge].
func (l *launch) IsBusy() bool {
	return l.Leader.isRunning() && runner.AnyIsBusy(withDescendants(l.Leader.PID))
}

// Mappings implements [runner.Mapper].
func (l *launch) Mappings() []runner.Mapping {
	if !l.Leader.isRunning() {
		return nil
	}
	return runner.MappingsOf(withDescendants(l.Leader.PID))
}

func withDescendants(pid int) []int {
	pids := []int{pid}
	for n := 0; n < len(pids); n++ {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pids[n])) // Glob fails only for a malformed pattern.
		for _, thread := range threads {
			children, _ := os.ReadFile(thread) // The thread may have ended.
			for field := range strings.FieldsSeq(string(children)) {
				if child, err := strconv.Atoi(field); err == nil {
					pids = append(pids, child)
				}
			}
		}
	}
	return pids
}

// engineDNS is where the engine's resolver listens, inside each container.
var engineDNS = netip.MustParseAddr("127.0.0.11")

// Listeners implements [runner.Lister]. The addresses are those inside the container.
func (l *launch) Listeners() (addresses []netip.AddrPort, _ error) {
	const local, state, listening = 1, 3, "0A" // two columns of the kernel's table, and a value
	if !l.Leader.isRunning() {
		return nil, errors.New("the node cannot see the container's processes")
	}
	for _, file := range []string{"net/tcp", "net/tcp6"} {
		table, _ := l.Leader.read(file) // A kernel may have no IPv6.
		for line := range strings.Lines(table) {
			if fields := strings.Fields(line); len(fields) > state && fields[state] == listening {
				if address, ok := parseKernelAddress(fields[local]); ok && address.Addr() != engineDNS {
					addresses = append(addresses, address)
				}
			}
		}
	}
	return addresses, nil
}

// parseKernelAddress reads an address like "0100007F:1F90", whose words are in the machine's byte order.
func parseKernelAddress(text string) (netip.AddrPort, bool) {
	host, port, _ := strings.Cut(text, ":")
	raw, badHost := hex.DecodeString(host)
	number, badPort := strconv.ParseUint(port, 16, 16)
	for at := 0; at+4 <= len(raw); at += 4 {
		binary.NativeEndian.PutUint32(raw[at:], binary.BigEndian.Uint32(raw[at:]))
	}
	address, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(number)), ok && badHost == nil && badPort == nil
}
