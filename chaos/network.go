//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The hub has a bridge with these addresses. Each machine is joined to the bridge by a veth pair.
const (
	visitorsAddress = "10.77.0.1"
	etcdAddress     = "10.77.0.2"
	bucketAddress   = "10.77.0.3"
	bridge          = "br0"
)

// runAll runs commands, each given as one line, after a prefix such as nsenter.
func runAll(prefix []string, lines ...string) error {
	for _, line := range lines {
		args := slices.Concat(prefix, strings.Fields(line))
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", line, err, output)
		}
	}
	return nil
}

func makeBridge() error {
	// Without a hardware address of its own, a bridge may take that of each new port, which cuts the other machines off from it.
	lines := []string{"ip link set lo up", "ip link add " + bridge + " address 02:00:00:00:00:01 type bridge", "ip link set " + bridge + " up"}
	for _, address := range []string{visitorsAddress, etcdAddress, bucketAddress} {
		lines = append(lines, fmt.Sprintf("ip address add %s/24 dev %s", address, bridge))
	}
	return runAll(nil, lines...)
}

// machine is a network namespace.
type machine struct {
	address string
	holder  *exec.Cmd // keeps the namespace in being
	within  []string  // runs a command in the namespace
}

func newMachine(number int) (*machine, error) {
	m := &machine{address: fmt.Sprintf("10.77.0.%d", 10+number), holder: exec.Command("sleep", fmt.Sprint(2*maxLength.Seconds()))}
	m.holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := m.holder.Start(); err != nil {
		return nil, err
	}
	pid, link := m.holder.Process.Pid, fmt.Sprint("veth", number)
	m.within = []string{"nsenter", "--net", "--target", strconv.Itoa(pid)}
	err := runAll(nil, fmt.Sprintf("ip link add %s type veth peer name eth0 netns %d", link, pid), fmt.Sprintf("ip link set %s master %s up", link, bridge))
	if err == nil {
		err = runAll(m.within, "ip link set lo up", fmt.Sprintf("ip address add %s/24 dev eth0", m.address), "ip link set eth0 up")
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// cutOff makes all that the machine sends to some addresses vanish, by sending it to a hardware address that nobody has.
func (m *machine) cutOff(addresses ...string) (heal func() error, _ error) {
	var cut, undo []string
	for _, address := range addresses {
		cut = append(cut, fmt.Sprintf("ip neighbour replace %s lladdr 02:00:00:00:00:99 nud permanent dev eth0", address))
		undo = append(undo, fmt.Sprintf("ip neighbour delete %s dev eth0", address))
	}
	return func() error { return runAll(m.within, undo...) }, runAll(m.within, cut...)
}

// signal sends a signal to every process on the machine, and returns how many there are.
func (m *machine) signal(s syscall.Signal) (count int) {
	namespaceOf := func(pid int) string {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid)) // A process that has ended has none.
		return link
	}
	own := namespaceOf(m.holder.Process.Pid)
	entries, _ := os.ReadDir("/proc") // The namespace could not have been made without it.
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil && own != "" && pid != m.holder.Process.Pid && namespaceOf(pid) == own {
			_ = syscall.Kill(pid, s) // It may have ended.
			count++
		}
	}
	return count
}

// powerOff ends every process on the machine.
func (m *machine) powerOff() {
	for m.signal(syscall.SIGKILL) > 0 {
		time.Sleep(10 * time.Millisecond)
	}
}

func (m *machine) close() {
	m.powerOff()
	_ = m.holder.Process.Kill() // It may have ended.
	_ = m.holder.Wait()         // It was killed.
}
