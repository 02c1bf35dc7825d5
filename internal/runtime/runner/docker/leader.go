package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// leader is a container's first process, which the node can inspect in /proc without calling the engine. It
// is zero if the node cannot see the process, as when the node itself runs in a container.
type leader struct {
	PID   int    `json:"pid"`
	Start string `json:"start"` // Start distinguishes the process from a later process with the same ID.
}

func findLeader(pid int, container string) leader {
	l := leader{PID: pid}
	if groups, _ := l.read("cgroup"); !strings.Contains(groups, container) {
		return leader{}
	}
	l.Start, _ = l.startTime() // An empty start time means that the process has ended.
	return l
}

func (l leader) read(file string) (string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", l.PID, file))
	return string(text), err
}

// startTime returns "" for a process that has ended.
func (l leader) startTime() (string, error) {
	const state, started = 0, 19 // among the fields after the name
	stat, err := l.read("stat")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return "", nil
	}
	if fields := runner.StatFields(stat); len(fields) > started && fields[state] != "Z" {
		return fields[started], nil
	}
	return "", err
}

// If the process's state cannot be read, isRunning and hasEnded are both false.

func (l leader) isRunning() bool {
	start, _ := l.startTime()
	return start != "" && start == l.Start
}

func (l leader) hasEnded() bool {
	start, err := l.startTime()
	return l.PID != 0 && err == nil && (start == "" || start != l.Start)
}

// handles reports whether the process catches, blocks or ignores a signal. It
// also reports true if that cannot be read.
func (l leader) handles(signal string) bool {
	if unix.SignalNum("SIG"+signal) == 0 { // It is a real-time signal, or a number.
		return true
	}
	status, err := l.read("status")
	for line := range strings.Lines(status) {
		if field, value, _ := strings.Cut(line, ":"); slices.Contains([]string{"SigCgt", "SigBlk", "SigIgn"}, field) {
			if mask, err := strconv.ParseUint(strings.TrimSpace(value), 16, 64); err != nil || mask>>(unix.SignalNum("SIG"+signal)-1)&1 == 1 {
				return true
			}
		}
	}
	return err != nil || signal == "KILL"
}

// isAlone reports whether the process is known to have no child. This rules out an init process
// that waits for signals: such a process seems to handle none, but has a child.
func (l leader) isAlone() bool {
	children, err := l.read(fmt.Sprintf("task/%d/children", l.PID))
	return err == nil && children == ""
}

// shell returns the process's program if that is a shell with children, and otherwise "".
func (l leader) shell() string {
	command, _ := l.read("cmdline")
	program, _, _ := strings.Cut(command, "\x00")
	if l.isAlone() || !slices.Contains([]string{"sh", "ash", "bash", "dash"}, program[strings.LastIndexByte(program, '/')+1:]) {
		return ""
	}
	return program
}
