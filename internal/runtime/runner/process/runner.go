// Package process runs launches as process trees on this machine. Each launch has its own
// cgroup or, without cgroups, its own session. Read start.go first.
//
// A launch keeps everything that the next node process needs in one directory:
//
//	launch.json  its record, written before the spawn
//	pipe         the named pipe that it prints to
//	output       the spool, where output waits to be copied to the log
//	exit         a job's exit status
//	passwd       the /etc/passwd that it sees; likewise group
//	frozen       exists while it may be frozen; likewise hibernating
//	working-set/ the pages that it needs after hibernation
//	tmp/         its $TMPDIR
//	sock/        the directory of its $SOCKET, if that path is short enough
package process

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

// rootFile stores the path of the launches' root cgroup, because the next node
// process may itself run in another cgroup.
const rootFile = "cgroup"

// Config configures a [Runner].
type Config struct {
	// Dir holds the launches' directories, and nothing else.
	Dir  string
	Node name.ID
	// NoCgroups uses sessions even where cgroups would work.
	NoCgroups bool
	// MayChangeCgroup lets the runner move the node's process to another cgroup until
	// Close. Limits need that on a machine that has only cgroup v2.
	MayChangeCgroup bool
	// Hidden lists the directories in which a launch may use only what its spec names.
	Hidden []string
	// LogLimit is the size limit of an instance's log. It also bounds the output
	// that waits in spools. Zero means the default.
	LogLimit int64
	// Standby keeps launches' output flowing after this process has ended. The
	// program must then call [BecomeOutputCopier].
	Standby bool
}

// Runner implements [runner.Runner] for processes.
type Runner struct {
	owner string // owner marks this runner's directories, cgroups and processes.
	dir   string
	ports ports
	live  liveSet

	logLimit int64
	standby  *standby // may be nil

	cgroups   *cgroup.Tree     // nil if launches get no cgroup
	noCgroups error            // why cgroups is nil
	guard     *portguard.Guard // nil if launches' ports are not guarded
	noGuard   error            // why guard is nil
	noLookup  error            // why a listener's owner cannot be looked up; nil if it can
	hidden    []string         // hidden has real paths. It is nil if nothing is hidden, or if there is no Landlock.
	landlock  Landlock
}

// Open returns a runner. Only one runner may use a directory at a time, though
// the process of the previous runner may still be alive.
func Open(cfg Config) (*Runner, error) {
	if err := makeDir(cfg.Dir, 0o711, nil); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	owner, err := ownerOf(cfg)
	if err != nil {
		return nil, err
	}
	r := &Runner{owner: owner, dir: filepath.Join(cfg.Dir, owner), noLookup: checkLookup(), landlock: FindLandlock()}
	if err := makeDir(r.dir, 0o711, nil); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if r.landlock.confines() {
		if r.hidden, err = realPaths(cfg.Hidden); err != nil {
			return nil, err
		}
	}
	r.noCgroups = errors.New("they are turned off")
	if !cfg.NoCgroups {
		r.cgroups, r.noCgroups = r.findCgroups()
	}
	r.guard, r.noGuard = r.openGuard()
	if r.cgroups != nil {
		if cfg.MayChangeCgroup {
			r.cgroups.EnterLeaf()
		}
		err = os.WriteFile(filepath.Join(r.dir, rootFile), []byte(r.cgroups.Root), 0o600)
	}
	// Start the standby after changing cgroups. A process left in the old cgroup would prevent limits.
	r.logLimit = cmp.Or(cfg.LogLimit, logs.DefaultInstanceLimit)
	if err == nil && cfg.Standby && runtime.GOOS == "linux" {
		r.standby, err = startStandby(r.dir, r.logLimit)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// ownerOf returns a name for this node, in this directory, since this boot. The directory matters
// because a copy of a state directory has the original's node ID, and must not take its launches. The
// boot matters because a recorded process ID means nothing after a reboot.
func ownerOf(cfg Config) (string, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(cfg.Dir, &stat); err != nil {
		return "", &fs.PathError{Op: "stat", Path: cfg.Dir, Err: err}
	}
	boot, err := BootID()
	if err != nil {
		return "", fmt.Errorf("identify this boot: %w", err)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", stat.Dev, stat.Ino, boot))
	return fmt.Sprintf("%s-%x", cfg.Node, sum[:4]), nil
}

// findCgroups returns a tree in which launches can be spawned: the tree that an earlier
// node process used, or else a new tree below the node's own cgroup.
func (r *Runner) findCgroups() (*cgroup.Tree, error) {
	own, err := cgroup.Own()
	if err != nil {
		return nil, err
	}
	if path, err := os.ReadFile(filepath.Join(r.dir, rootFile)); err == nil {
		if root := cgroup.Group(path); root.IsRootOf(r.owner) && tryRoot(root) == nil {
			return own.Tree(root), nil
		}
	}
	root := own.Root(r.owner)
	if err := root.Create(); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := tryRoot(root); err != nil {
		_ = root.Remove() // This only tidies up. It fails if an earlier node process has launches there.
		return nil, err
	}
	return own.Tree(root), nil
}

// tryRoot spawns a trivial process below root. Permissions, an old kernel or a seccomp
// filter can each forbid that, and trying is the only way to find out.
func tryRoot(root cgroup.Group) error {
	group := root.Child(name.NewID().String())
	if err := group.Create(); err != nil {
		return err
	}
	p, err := spawn(command{path: "/bin/sh", args: []string{"sh", "-c", ":"}, box: cgroup.Box{Group: group}, unconfined: true})
	if err == nil {
		_, err = p.Wait()
	}
	return errors.Join(err, group.Remove())
}

// Warnings returns one sentence for each protection that this machine does not support.
func (r *Runner) Warnings() []string {
	var all []string
	if r.noCgroups != nil {
		all = append(all, fmt.Sprintf("apps run without cgroups (%v), so none can have limits, and a process that "+
			"leaves its session and clears its environment can outlive its app", r.noCgroups))
	}
	if r.noGuard != nil {
		all = append(all, portguard.Warning(r.noGuard))
	}
	if r.noLookup != nil {
		all = append(all, fmt.Sprintf("a port's owner cannot be looked up (%v), so another program "+
			"that takes an app's port could get its requests", r.noLookup))
	}
	if warning := r.landlock.Warning(); warning != "" {
		all = append(all, warning)
	}
	if r.closesTmp() {
		all = append(all, "the state is in /tmp, so an app that is confined cannot make files directly there, and one with "+
			"a user of its own is confined only if it has tenants when it starts; a --state elsewhere avoids both")
	}
	return all
}

// Close removes the root cgroup, unless launches remain for the next node process.
func (r *Runner) Close() error {
	r.standby.close()
	var err error
	if r.guard != nil {
		err = r.guard.Close()
	}
	if r.cgroups != nil {
		err = errors.Join(err, r.cgroups.Close())
	}
	return err
}
