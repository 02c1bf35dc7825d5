package rig

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var takenOver = regexp.MustCompile(`(?m)^torpor \S+ has taken over, as process (\d+)$`)

// PIDs returns every process that has been the node since it was started, oldest first.
func (n *Node) PIDs() []int {
	pids := []int{n.cmd.Process.Pid}
	for _, match := range takenOver.FindAllStringSubmatch(n.Output(), -1) {
		pid, _ := strconv.Atoi(match[1]) // It is all digits.
		pids = append(pids, pid)
	}
	return pids
}

// Upgrade hands the node over to a new process, and returns once that takes commands.
func (n *Node) Upgrade(flags ...string) error {
	before := n.PID()
	if _, err := n.Run(append([]string{"upgrade"}, flags...)...); err != nil {
		return err
	}
	return n.AwaitSuccessorOf(before)
}

// AwaitSuccessorOf returns once the node is another process than pid.
func (n *Node) AwaitSuccessorOf(pid int) error {
	return n.await("take over", func() bool { return n.PID() != pid })
}

func (n *Node) await(what string, done func() bool) error {
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("a successor did not %s:\n%s", what, n.Output())
		}
	}
	return nil
}

// successors returns the running processes that have taken the node over. They are not children of this
// process, so their ids may have been reused. A process counts only if it writes to the node's output.
func (n *Node) successors() []int {
	return slices.DeleteFunc(n.PIDs()[1:], func(pid int) bool {
		if _, err := os.Stat("/proc/self"); err != nil {
			return syscall.Kill(pid, 0) != nil
		}
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // A process with no such file is gone.
		output, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/1", pid))
		return bytes.Contains(stat, []byte(") Z ")) || !strings.HasPrefix(output, n.Dir+"/")
	})
}

// HasThreads reports whether any thread of a process has yet to end. The
// process keeps its files open until then. It needs Linux.
func HasThreads(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && (!bytes.Contains(status, []byte("State:\tZ")) || !bytes.Contains(status, []byte("Threads:\t1\n")))
}

func (n *Node) signalSuccessors(signal syscall.Signal) {
	for _, pid := range n.successors() {
		_ = syscall.Kill(pid, signal) // The process may have exited just now.
	}
}

// awaitSuccessors returns once all the successors have exited. Only their output can show whether one crashed.
func (n *Node) awaitSuccessors() error {
	if err := n.await("exit", func() bool { return len(n.successors()) == 0 }); err != nil {
		n.signalSuccessors(syscall.SIGKILL)
		return err
	}
	if output := n.Output(); len(n.PIDs()) > 1 && (strings.Contains(output, "DATA RACE") || strings.Contains(output, "\ngoroutine ")) {
		return fmt.Errorf("a successor crashed:\n%s", output)
	}
	return nil
}
