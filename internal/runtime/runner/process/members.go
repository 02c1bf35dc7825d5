package process

import (
	"errors"
	"slices"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

// markerVariable is in the environment of every launch, and so of its descendants. Without
// cgroups, it identifies a process that has left the launch's session.
const markerVariable = "TORPOR_LAUNCH"

func (l *launch) marker() string { return l.runner.owner + "/" + l.record.Label.ID.String() }

// process is one entry of the system's process table.
type process struct {
	identity
	parent  int
	session int
	ended   bool // ended means that the process is a zombie.
}

func (id identity) running() bool {
	p, err := inspect(id.PID)
	return err == nil && p.identity == id && !p.ended
}

// Members returns the ids of the launch's running processes.
func (l *launch) Members() ([]int, error) {
	if l.Group != "" {
		return l.Group.Processes()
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
	if l.Group != "" {
		return l.Group.Empty()
	}
	if l.Leader.running() {
		return false, nil
	}
	// A scan can miss a process that forks and exits during the scan. Two scans are very unlikely to.
	for range 2 {
		if pids, err := l.Members(); err != nil || len(pids) > 0 {
			return false, err
		}
	}
	return true, nil
}

func (l *launch) Usage() (total runner.Usage, _ error) {
	pids, err := l.Members()
	if err != nil {
		return total, err
	}
	for _, pid := range pids {
		switch used, err := usageOf(pid); {
		case errors.Is(err, errors.ErrUnsupported):
			return total, err
		case err == nil: // Any other error means that the process has just exited. Its time then counts for its parent.
			total.CPU, total.Memory = total.CPU+used.CPU, total.Memory+used.Memory
		}
	}
	if len(pids) == 0 {
		return total, errors.New("it has no process to measure")
	}
	account := l.WholeAccount()
	if l.HasAccount && account.Group == "" {
		for _, pid := range pids {
			_, swapped := memory.Process(pid).Private()
			total.Swapped += swapped
		}
	}
	return total.Charged(account), nil
}
