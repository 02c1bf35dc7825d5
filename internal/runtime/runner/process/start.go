package process

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/sys/crashpoint"
)

const exitFile = "exit"

// command is a process to spawn, with everything that must be in place before its code runs.
type command struct {
	path           string
	args, env      []string
	dir            string
	files          []*os.File // files are closed after the spawn.
	stdio          []*os.File // stdio, unless nil, replaces the first three files, and is left open.
	onTerminal     bool       // onTerminal makes the first of stdio the controlling terminal.
	user           *runner.User
	box            cgroup.Box
	unconfined     bool
	noCapabilities bool // noCapabilities drops every capability, even for root.
	offline        bool
	confinement    confinement
	overrides      []fileOverride
}

// Start implements [runner.Runner].
func (r *Runner) Start(ctx context.Context, spec runner.Spec) (runner.Launch, error) {
	l := r.newLaunch(record{Format: recordFormat, Label: spec.Label, UID: os.Geteuid(), Listen: spec.Listen})
	l.Guarded = r.guard != nil && !spec.Own
	if spec.User != nil {
		l.UID = spec.User.UID
	}
	var err error
	if l.Box, err = r.boxFor(spec); err != nil {
		return nil, err
	}
	if err := makeDir(l.dir, 0o711, nil); err != nil {
		return nil, err
	}
	if err := l.start(ctx, spec); err != nil {
		return nil, errors.Join(err, l.Remove())
	}
	return l, nil
}

func (l *launch) start(ctx context.Context, spec runner.Spec) error {
	cmd := command{
		args: spec.Command.Argv(), dir: spec.Dir,
		user: spec.User, box: l.Box, unconfined: spec.Unconfined, noCapabilities: spec.Own, offline: spec.Offline,
	}
	defer func() {
		for _, f := range cmd.files {
			_ = f.Close() // The child has its own copies.
		}
	}()
	hiding := beginHiding(l.runner.hiddenFrom(spec))
	defer hiding.close()
	if err := l.prepare(&cmd, spec); err != nil {
		return err
	}
	cmd.confinement = l.confine(spec, hiding)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if spec.Permit != nil {
		if err := spec.Permit(); err != nil {
			return err
		}
	}
	crashpoint.Reach("before a spawn")
	p, err := spawn(cmd)
	crashpoint.Reach("after a spawn")
	if err != nil {
		return explainSpawn(err, cmd)
	}

	// The child is not reaped before watch runs, so its process ID cannot have been reused yet.
	l.Leader.PID = p.Pid
	runner.OfferToOOMKiller(p.Pid)
	if found, err := inspect(p.Pid); err == nil {
		l.Leader.Start = found.Start
	}
	// If this record is lost, the next node process takes the oldest member for the leader.
	_ = l.appendTo(l.file(recordFile))
	l.ownsSession = true
	l.runner.live.add(l)
	go l.watch(p, spec)
	if spec.Terminal != nil {
		spec.Terminal.Attached()
	}
	return nil
}

// prepare records the launch, creates its cgroups and directories, and completes cmd.
func (l *launch) prepare(cmd *command, spec runner.Spec) error {
	if err := l.openOutput(cmd, spec); err != nil {
		return err
	}
	if err := l.chooseAddress(cmd, spec); err != nil {
		return err
	}
	// Record the launch now, because the next steps create things outside its
	// directory that a later node process must find.
	if err := l.appendTo(l.file(recordFile)); err != nil {
		return err
	}
	if l.Group != "" {
		if err := l.runner.cgroups.Make(l.Box); err != nil {
			return err
		}
		l.AccountID = l.Account().ID()
		if err := l.protectGroup(spec); err != nil {
			return err
		}
	}
	if l.Socket != "" {
		if err := makeDir(filepath.Dir(l.Socket), 0o700, spec.User); err != nil {
			return err
		}
	}
	if err := makeDir(l.file("tmp"), 0o700, spec.User); err != nil {
		return err
	}
	cmd.env = runner.MergeEnv(spec.Env, append(l.Address(), "TMPDIR="+l.file("tmp"), markerVariable+"="+l.marker()))

	var err error
	if cmd.overrides, err = l.writeAccount(spec); err != nil {
		return err
	}
	if spec.Own {
		err = cmd.useOwnProgram()
	} else {
		cmd.path, err = lookPath(cmd.args[0], cmd.dir, getenv(cmd.env, "PATH"), cmd.user)
	}
	if err != nil {
		return err
	}
	if l.Listen == manifest.ListenFD {
		// Only the child knows its process ID before the exec.
		cmd.underShell(`export LISTEN_PID=$$; exec "$@"`)
		cmd.env = append(cmd.env, "LISTEN_FDS=1")
	}
	if spec.Stdio != nil {
		cmd.stdio = spec.Stdio[:]
		cmd.onTerminal = spec.Terminal != nil
	}
	for _, f := range cmd.stdio {
		if cmd.user != nil {
			_ = f.Chown(cmd.user.UID, cmd.user.GID) // If this fails, the launch only cannot open /dev/stdout by name.
		}
	}
	if spec.KeepExit {
		return l.keepExit(cmd)
	}
	return nil
}

// keepExit runs cmd under a shell that writes its exit status to a file. The shell survives a stop
// signal, so that it can report the status of a command that handles the signal.
func (l *launch) keepExit(cmd *command) error {
	f, err := os.OpenFile(l.file(exitFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	const script = `trap : HUP INT QUIT TERM USR1 USR2; "$@" 3>&-; status=$?; echo $status >&3; exit $status`
	cmd.files = append(cmd.files, f)
	cmd.underShell(script)
	return nil
}

// underShell makes cmd run a shell script, with the old command as the script's arguments.
func (cmd *command) underShell(script string) {
	cmd.path, cmd.args = "/bin/sh", slices.Concat([]string{"sh", "-c", script, "sh", cmd.path}, cmd.args[1:])
}

// makeDir makes a directory with exactly that mode, owned by user unless nil.
func makeDir(path string, mode fs.FileMode, user *runner.User) error {
	if err := os.Mkdir(path, mode); err != nil {
		return err
	}
	if user != nil {
		return os.Lchown(path, user.UID, user.GID)
	}
	return os.Chmod(path, mode)
}

func getenv(env []string, key string) string {
	for _, variable := range env {
		if k, value, _ := strings.Cut(variable, "="); k == key {
			return value
		}
	}
	return ""
}
