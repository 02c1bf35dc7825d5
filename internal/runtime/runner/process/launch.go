package process

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// exitPoll is how often a process is checked on a system that has no way to wait for it.
const exitPoll = 20 * time.Millisecond

// launch implements [runner.Launch]. Its record does not change once Start or Recover has returned it.
type launch struct {
	record
	*runner.Freezer
	runner *Runner
	dir    string
	spool  *logs.Spool
	// ownsSession means that the session with the leader's process ID is known to be
	// this launch's, and not a later session with the same number.
	ownsSession bool
	freePort    func()

	exited chan struct{}
	exit   runner.Exit // set before exited is closed
	gone   atomic.Bool

	protected atomic.Bool // protected means that the kernel enforces the launch's [runner.Reach].
	shielded  atomic.Bool // shielded means that the launch is protected and its Reach is not open.

	verified atomic.Uint64 // verified is the inode of the last listener that was proven to be the launch's.

	mu   sync.Mutex        // guards seen
	seen map[identity]bool // seen has the members from the last listing. It is used only without a cgroup.
}

func (r *Runner) newLaunch(rec record) *launch {
	l := &launch{
		record: rec, runner: r, dir: filepath.Join(r.dir, rec.Label.ID.String()),
		freePort: func() {}, exited: make(chan struct{}),
	}
	l.Freezer = runner.NewFreezer(l, l.dir)
	return l
}

func (l *launch) file(name string) string { return filepath.Join(l.dir, name) }

func (l *launch) Label() runner.Label     { return l.record.Label }
func (l *launch) Exited() <-chan struct{} { return l.exited }

func (l *launch) Exit() runner.Exit {
	select {
	case <-l.exited:
		return l.exit
	default:
		return runner.Exit{}
	}
}

func (l *launch) CopyOutput(emit func(at time.Time, lines []string)) error {
	return l.spool.Drain(l.gone.Load(), emit)
}

// watch waits for the leader to end, and reaps it if it is a child of this process. Stop waits for watch.
func (l *launch) watch(child *os.Process, spec runner.Spec) {
	defer close(l.exited)
	defer time.AfterFunc(oomSearchDelay, l.offerAllToOOMKiller).Stop()
	stopGuarding := l.guardMemory()
	if awaitExit(l.Leader) != nil {
		for l.Leader.running() {
			time.Sleep(exitPoll)
		}
	}
	stopGuarding()
	if child == nil {
		l.noteExit(l.keptExit())
	} else {
		l.noteExit(reap(child, spec))
	}
}

func (l *launch) noteExit(exit runner.Exit) {
	exit.OutOfMemory = !exit.OK() && l.RanOutOfMemory()
	l.exit = exit
}

func reap(child *os.Process, spec runner.Spec) runner.Exit {
	state, err := child.Wait()
	if err != nil {
		return runner.Exit{}
	}
	exit := runner.Exit{Known: true, Status: state.ExitCode(), Hint: explainExit(state.ExitCode(), spec)}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		exit.Signal = unix.SignalName(status.Signal())
	}
	return exit
}

// keptExit returns the exit status that the launch wrote to a file, or the unknown exit.
func (l *launch) keptExit() runner.Exit {
	text, _ := os.ReadFile(l.file(exitFile)) // Without the file, the exit is unknown.
	status, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return runner.Exit{Known: err == nil, Status: status}
}

func (l *launch) Remove() error {
	l.runner.live.remove(l)
	l.runner.standby.remove(l)
	l.freePort()
	var err error
	if l.spool != nil {
		err = l.spool.Close()
	}
	if l.Group != "" {
		err = errors.Join(err, l.Box.Remove())
	}
	if l.Socket != "" && !strings.HasPrefix(l.Socket, l.dir) {
		err = errors.Join(err, fstree.Remove(filepath.Dir(l.Socket)))
	}
	return errors.Join(err, fstree.Remove(l.dir))
}
