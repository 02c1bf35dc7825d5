package process

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

var shells = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}

// cascade delivers a stop signal down a launch's process tree, at most once to each process.
//
// Many programs pass the signal on, or stop their workers in their own way, and a second signal often
// means "exit now". So a process is signalled only when it has no parent left in the launch to do
// that. A shell does not count as such a parent, because it passes nothing on.
//
// From signalAllAt on, the remaining processes are signalled too. A process that the launch
// starts during the stop, to clean up, is left alone while its parent lives.
type cascade struct {
	launch      *launch
	signal      syscall.Signal
	signalAllAt time.Time
	original    map[identity]bool // original has the members at the start of the stop.
	sent        map[identity]bool
}

// advance signals the processes that are now due.
func (c *cascade) advance() error {
	tree, err := c.launch.tree()
	if err != nil {
		return err
	}
	if c.original == nil {
		c.original, c.sent = make(map[identity]bool), make(map[identity]bool)
		for _, p := range tree {
			c.original[p.identity] = true
		}
	}
	var due []identity
	for _, p := range parentsFirst(tree) {
		if !c.sent[p.identity] && c.isDue(p, tree) {
			c.sent[p.identity], due = true, append(due, p.identity)
		}
	}
	for _, id := range due {
		err = errors.Join(err, id.signal(c.signal))
	}
	return err
}

// parentsFirst returns the processes in the order in which to signal them. If a shell's child were to end
// before the shell had the signal, the shell would go on with its script, or exit without running its trap.
func parentsFirst(tree map[int]process) []process {
	depth := func(p process) (ancestors int) {
		// The bound is for a reused process ID, which could close a loop.
		for p, ok := tree[p.parent]; ok && ancestors < len(tree); p, ok = tree[p.parent] {
			ancestors++
		}
		return ancestors
	}
	return slices.SortedFunc(maps.Values(tree), func(a, b process) int { return depth(a) - depth(b) })
}

func (c *cascade) isDue(p process, tree map[int]process) bool {
	parent, hasParent := tree[p.parent]
	switch {
	case !hasParent:
		return true
	case !c.original[p.identity]:
		return false
	case !time.Now().Before(c.signalAllAt):
		return true
	}
	return slices.Contains(shells, filepath.Base(programOf(parent.PID))) && c.isDue(parent, tree)
}

// tree returns the launch's running processes by id.
func (l *launch) tree() (map[int]process, error) {
	pids, err := l.Members()
	if err != nil {
		return nil, err
	}
	tree := make(map[int]process)
	for _, pid := range pids {
		if p, err := inspect(pid); err == nil {
			tree[pid] = p
		}
	}
	// List again. A process ID that is still a member was not reused by a foreign
	// process while it was inspected.
	pids, err = l.Members()
	maps.DeleteFunc(tree, func(pid int, _ process) bool { return !slices.Contains(pids, pid) })
	return tree, err
}

// signal signals this exact process, if it is still running.
func (id identity) signal(sig syscall.Signal) error {
	handle, err := os.FindProcess(id.PID) // The handle pins the process, so the check below stays true.
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !id.running() {
		return nil
	}
	if err := handle.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
