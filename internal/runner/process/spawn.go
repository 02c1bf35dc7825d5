package process

import (
	"os"
	"syscall"
)

// spawn is the one place where processes are made.
func spawn(cmd command) (*os.Process, error) {
	attr := &os.ProcAttr{Dir: cmd.dir, Env: cmd.env, Files: cmd.files, Sys: &syscall.SysProcAttr{Setsid: true}}
	if cmd.stdio != nil {
		attr.Files = cmd.stdio
	}
	if cmd.user != nil {
		attr.Sys.Credential = &syscall.Credential{Uid: uint32(cmd.user.UID), Gid: uint32(cmd.user.GID)}
	}
	return startProcess(cmd, attr)
}
