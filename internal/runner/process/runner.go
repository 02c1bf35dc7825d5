// Package process runs launches as process trees on this machine, each in a
// cgroup of its own or, failing that, in a session of its own.
//
// A launch keeps all that a successor needs in one directory:
//
//	launch.json  its record, written before it is spawned
//	output       what it prints
//	exit         a job's exit status
//	tmp/         its $TMPDIR
//	sock/        where its $SOCKET is, if that path is short enough
package process

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/torpor-host/torpor/internal/cgroup"
	"github.com/torpor-host/torpor/internal/name"
)

// rootFile remembers the root cgroup for a successor, whose own may differ.
const rootFile = "cgroup"

// Config configures a [Runner].
type Config struct {
	// Dir holds the launches' directories, and nothing else.
	Dir  string
	Node name.ID
	// NoCgroups uses sessions even where cgroups would work.
	NoCgroups bool
}

// Runner is a [runner.Runner] for processes.
type Runner struct {
	owner string // marks the directories, cgroups and processes that are ours
	dir   string
	ports ports

	root      cgroup.Group // empty if launches get no cgroup
	noCgroups error        // why not
	noLookup  error        // why listeners' owners cannot be looked up, if so
}

// Open prepares a runner. Only one may use a directory at a time.
func Open(cfg Config) (*Runner, error) {
	if err := makeDir(cfg.Dir, 0o711, nil); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	owner, err := ownerOf(cfg)
	if err != nil {
		return nil, err
	}
	r := &Runner{owner: owner, dir: filepath.Join(cfg.Dir, owner), noLookup: checkLookup()}
	if err := makeDir(r.dir, 0o711, nil); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	r.noCgroups = errors.New("they are turned off")
	if !cfg.NoCgroups {
		r.root, r.noCgroups = r.findRoot()
	}
	if r.root == "" {
		return r, nil
	}
	if err := os.WriteFile(filepath.Join(r.dir, rootFile), []byte(r.root), 0o600); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// ownerOf names this node, in this directory, since this boot. A copy of a
// state directory has the original's node id, and must not take its launches;
// and after a reboot, a recorded process id means nothing.
func ownerOf(cfg Config) (string, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(cfg.Dir, &stat); err != nil {
		return "", &fs.PathError{Op: "stat", Path: cfg.Dir, Err: err}
	}
	boot, err := bootID()
	if err != nil {
		return "", fmt.Errorf("identify this boot: %w", err)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", stat.Dev, stat.Ino, boot))
	return fmt.Sprintf("%s-%x", cfg.Node, sum[:4]), nil
}

// findRoot returns a cgroup below which launches can be spawned: the one that
// a predecessor used, or else a new one below the node's own.
func (r *Runner) findRoot() (cgroup.Group, error) {
	if path, err := os.ReadFile(filepath.Join(r.dir, rootFile)); err == nil {
		if root := cgroup.Group(path); filepath.Base(string(root)) == r.rootName() && tryRoot(root) == nil {
			return root, nil
		}
	}
	own, err := cgroup.Own()
	if err != nil {
		return "", err
	}
	root := own.Child(r.rootName())
	if err := root.Create(); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if err := tryRoot(root); err != nil {
		_ = root.Remove() // Only tidiness: it is empty unless a predecessor could use it.
		return "", err
	}
	return root, nil
}

func (r *Runner) rootName() string { return "torpor-" + r.owner }

// tryRoot spawns a process below root. Permissions, old kernels and seccomp
// filters can each forbid that, and only trying tells.
func tryRoot(root cgroup.Group) error {
	group := root.Child(name.NewID().String())
	if err := group.Create(); err != nil {
		return err
	}
	p, err := spawn(command{path: "/bin/sh", args: []string{"sh", "-c", ":"}, cgroup: group, unconfined: true})
	if err == nil {
		_, err = p.Wait()
	}
	return errors.Join(err, group.Remove())
}

// Weaknesses says, a sentence each, what this machine keeps the runner from doing.
func (r *Runner) Weaknesses() []string {
	var all []string
	if r.noCgroups != nil {
		all = append(all, fmt.Sprintf("apps run without cgroups (%v), so a process that leaves its session "+
			"and clears its environment can outlive its app", r.noCgroups))
	}
	if r.noLookup != nil {
		all = append(all, fmt.Sprintf("a port's owner cannot be looked up (%v), so another program "+
			"that takes an app's port could get its requests", r.noLookup))
	}
	return all
}

// Close removes the root cgroup, unless launches remain for a successor.
func (r *Runner) Close() error {
	if r.root == "" {
		return nil
	}
	if children, err := r.root.Children(); err != nil || len(children) > 0 {
		return err
	}
	return r.root.Remove()
}
