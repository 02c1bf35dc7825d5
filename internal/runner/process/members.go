package process

import (
	"errors"
	"os"
	"slices"
	"syscall"
)

// markerVariable is in every launch's environment, and so in its descendants'.
// Without cgroups, it is how one that left the session is recognised.
const markerVariable = "TORPOR_LAUNCH"

func (l *launch) marker() string { return l.runner.owner + "/" + l.record.Label.ID.String() }

// process is one entry of the system's process table.
type process struct {
	identity
	parent  int
	session int
	ended   bool // it only waits to be reaped
}

func (id identity) running() bool {
	p, err := inspect(id.PID)
	return err == nil && p.identity == id && !p.ended
}

// members returns the ids of the launch's running processes.
func (l *launch) members() ([]int, error) {
	if l.Cgroup != "" {
		return l.Cgroup.Processes()
	}
	table, err := listProcesses()
	if err != nil {
		return nil, err
	}
	ownsSession := l.ownsSession && !slices.ContainsFunc(table, func(p process) bool {
		return p.PID == l.Leader.PID && p.identity != l.Leader
	})
	table = slices.DeleteFunc(table, func(p process) bool { return p.ended || p.Start < l.Leader.Start })
	l.mu.Lock()
	seen := l.seen
	l.mu.Unlock()

	var pids []int
	found := make(map[identity]bool)
	var add func(process)
	add = func(p process) {
		found[p.identity], pids = true, append(pids, p.PID)
		for _, child := range table {
			if child.parent == p.PID && !found[child.identity] {
				add(child)
			}
		}
	}
	for _, p := range table {
		if !found[p.identity] && (seen[p.identity] || ownsSession && p.session == l.Leader.PID || markerOf(p.PID) == l.marker()) {
			add(p)
		}
	}
	l.mu.Lock()
	l.seen = found // A descendant stays a member when its parent has gone.
	l.mu.Unlock()
	return pids, nil
}

func (l *launch) Gone() (bool, error) {
	if l.Cgroup != "" {
		return l.Cgroup.Empty()
	}
	if l.Leader.running() {
		return false, nil
	}
	// A scan can miss a process that forks and exits as it passes. Two hardly can.
	for range 2 {
		if pids, err := l.members(); err != nil || len(pids) > 0 {
			return false, err
		}
	}
	return true, nil
}

// signal sends sig once to every member.
func (l *launch) signal(sig syscall.Signal) error {
	pids, err := l.members()
	if err != nil {
		return err
	}
	// A handle pins a process. One that is still a member after its handle
	// was taken is not a stranger that was given a member's id.
	var handles []*os.Process
	for _, pid := range pids {
		if p, err := os.FindProcess(pid); err == nil {
			defer func() { _ = p.Release() }()
			handles = append(handles, p)
		}
	}
	if pids, err = l.members(); err != nil {
		return err
	}
	inLeadersGroup := false
	for _, p := range handles {
		if !slices.Contains(pids, p.Pid) {
			continue
		}
		if group, _ := syscall.Getpgid(p.Pid); group == l.Leader.PID && group > 1 {
			inLeadersGroup = true
		} else if failure := p.Signal(sig); !errors.Is(failure, os.ErrProcessDone) {
			err = errors.Join(err, failure)
		}
	}
	// A signal to a group also reaches a child that is being forked just now.
	if inLeadersGroup {
		if failure := syscall.Kill(-l.Leader.PID, sig); !errors.Is(failure, syscall.ESRCH) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
