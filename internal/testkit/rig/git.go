package rig

import (
	"context"
	"os"
	"os/exec"
	"syscall"
)

// GitAuthor is the author of the commits that [Git] makes.
const GitAuthor = "Ada Lovelace <ada@example.com>"

// Git returns a git command for a directory. It has none of the machine's settings, and never asks for a password.
func Git(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "user.name=Ada Lovelace", "-c", "user.email=ada@example.com"}, args...)...)
	cmd.Dir = dir
	// Git starts programs of its own, which must end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C"}
	return cmd
}
