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

// leader is a container's first process, which can be looked at with no call to
// the engine. It is zero if the node cannot see it, as from a container of its own.
type leader struct {
	PID   int    `json:"pid"`
	Start string `json:"start"` // tells it from a later one with the same id
}

func findLeader(pid int, container string) leader {
	l := leader{PID: pid}
	if groups, _ := l.read("cgroup"); !strings.Contains(groups, container) {
		return leader{}
	}
	l.Start, _ = l.startTime() // With none, it has ended.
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

// In doubt, isRunning and hasEnded are both false.

func (l leader) isRunning() bool {
	start, _ := l.startTime()
	return start != "" && start == l.Start
}

func (l leader) hasEnded() bool {
	start, err := l.startTime()
	return l.PID != 0 && err == nil && (start == "" || start != l.Start)
}

// handles reports whether the process catches, blocks or ignores a signal, or may.
func (l leader) handles(signal string) bool {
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

// isAlone reports whether the process is known to have no child. An init that
// waits for signals seems to handle none, but has one.
func (l leader) isAlone() bool {
	children, err := l.read(fmt.Sprintf("task/%d/children", l.PID))
	return err == nil && children == ""
}

// shell returns the shell that the process is, or "".
func (l leader) shell() string {
	command, _ := l.read("cmdline")
	program, _, _ := strings.Cut(command, "\x00")
	if l.isAlone() || !slices.Contains([]string{"sh", "ash", "bash", "dash"}, program[strings.LastIndexByte(program, '/')+1:]) {
		return ""
	}
	return program
}
