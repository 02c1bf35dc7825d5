package process

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
)

// spawn starts a command. Every process of a launch is created through it.
func spawn(cmd command) (*os.Process, error) {
	attr := &os.ProcAttr{Dir: cmd.dir, Env: cmd.env, Files: cmd.files, Sys: &syscall.SysProcAttr{Setsid: true}}
	if cmd.stdio != nil {
		attr.Files = slices.Concat(cmd.stdio, cmd.files[len(cmd.stdio):])
		attr.Sys.Setctty = cmd.onTerminal
	}
	if cmd.user != nil {
		attr.Sys.Credential = &syscall.Credential{Uid: uint32(cmd.user.UID), Gid: uint32(cmd.user.GID)}
	}
	if cmd.box.NeedsPlacing() {
		return startThenPlace(cmd, attr)
	}
	return startProcess(cmd, attr)
}

// startThenPlace starts a shell that waits until it has been placed in its cgroups, and
// only then executes cmd. If the node dies before that, the shell exits.
func startThenPlace(cmd command, attr *os.ProcAttr) (*os.Process, error) {
	waitEnd, goEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = waitEnd.Close(), goEnd.Close() }()
	cmd.underShell(fmt.Sprintf(`read -r torpor_placed <&%d && exec "$@" %[1]d<&-`, len(attr.Files)))
	attr.Files = append(slices.Clip(attr.Files), waitEnd)
	p, err := startProcess(cmd, attr)
	if err != nil {
		return nil, err
	}
	if err = cmd.box.Place(p.Pid); err == nil {
		_, err = goEnd.WriteString("\n")
	}
	if err != nil {
		killed := p.Kill()
		_, reaped := p.Wait()
		return nil, errors.Join(err, killed, reaped)
	}
	return p, nil
}
