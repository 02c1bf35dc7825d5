package process

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func startProcess(cmd command, attr *os.ProcAttr) (*os.Process, error) {
	if cmd.cgroup != "" {
		fd, err := unix.Open(string(cmd.cgroup), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("open cgroup %s: %w", cmd.cgroup, err)
		}
		defer func() { _ = unix.Close(fd) }()
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, fd
	}
	if cmd.unconfined || cmd.user != nil || os.Geteuid() != 0 {
		return os.StartProcess(cmd.path, cmd.args, attr)
	}

	// A child inherits its thread's restrictions, which cannot be undone. The
	// goroutine never unlocks the thread, so the thread ends with it.
	var p *os.Process
	failure := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := obeyFileModes()
		if err == nil {
			p, err = os.StartProcess(cmd.path, cmd.args, attr)
		}
		failure <- err
	}()
	err := <-failure
	return p, err
}

// obeyFileModes keeps root's power to write to read-only files from the
// programs that this thread starts.
func obeyFileModes() error {
	if held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_DAC_OVERRIDE, 0, 0, 0); err == nil && held == 0 {
		return nil
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	err := unix.Capget(&header, &sets[0])
	if err == nil {
		sets[0].Inheritable &^= 1 << unix.CAP_DAC_OVERRIDE
		err = unix.Capset(&header, &sets[0])
	}
	if err == nil {
		err = unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_DAC_OVERRIDE, 0, 0, 0)
	}
	if err != nil {
		return fmt.Errorf("make the release read-only for root: %w", err)
	}
	return nil
}
