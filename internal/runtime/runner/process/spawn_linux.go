package process

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func startProcess(cmd command, attr *os.ProcAttr) (*os.Process, error) {
	if cmd.box.Group != "" {
		fd, err := unix.Open(string(cmd.box.Group), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("open cgroup %s: %w", cmd.box.Group, err)
		}
		defer func() { _ = unix.Close(fd) }()
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, fd
	}
	staysRoot := !cmd.unconfined && cmd.user == nil && os.Geteuid() == 0
	isRoot := staysRoot || cmd.user != nil && cmd.user.UID == 0
	if !isRoot && cmd.confinement.isZero() && len(cmd.overrides) == 0 && !cmd.offline {
		return os.StartProcess(cmd.path, cmd.args, attr)
	}

	// A child inherits the restrictions of the thread that forks it. They cannot be
	// undone, so the thread is thrown away afterwards.
	var p *os.Process
	err := onThrowawayThread(func() (err error) {
		mountOverrides(cmd.overrides)
		if cmd.offline {
			if err := leaveNetwork(); err != nil {
				return fmt.Errorf("cut it off from the network: %w", err)
			}
		}
		if err := cmd.confinement.enforce(); err != nil {
			return err
		}
		if isRoot {
			if err := dropCapabilities(cmd.noCapabilities); err != nil {
				return err
			}
		}
		p, err = os.StartProcess(cmd.path, cmd.args, attr)
		return err
	})
	return p, err
}

// leaveNetwork gives this thread, and the programs that it starts, a network namespace
// with nothing but loopback. If the node is not allowed to, it does nothing.
func leaveNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); errors.Is(err, unix.EPERM) {
		return nil
	} else if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback)
}

// useOwnProgram passes the node's program as an open file, so the launch needs no permission to reach its path.
func (cmd *command) useOwnProgram() error {
	if cmd.user != nil && cmd.user.UID == 0 && !FindLandlock().confines() {
		return errors.New("without Landlock, as in Linux 5.19 and later, a process of root's cannot be confined: run the container as another user")
	}
	program, err := os.Open(ownProgram)
	if err == nil {
		cmd.path, cmd.files = fmt.Sprintf("/proc/self/fd/%d", len(cmd.files)), append(cmd.files, program)
	}
	return err
}

// onThrowawayThread calls f on a thread that ends with it.
func onThrowawayThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- f()
			return
		}
		// This is the main thread. It never ends, and the kernel looks at it to decide who may
		// inspect the node. Keep it occupied here, so that f runs on another thread.
		defer runtime.UnlockOSThread()
		result <- onThrowawayThread(f)
	}()
	return <-result
}

// dropCapabilities takes capabilities from the programs that this thread starts. If all is false, it takes only
// the capability to write to read-only files, and the two that allow reading any process's environment.
func dropCapabilities(all bool) error {
	for capability := range uintptr(64) {
		if !all && capability != unix.CAP_DAC_OVERRIDE && capability != unix.CAP_SYS_ADMIN && capability != unix.CAP_PERFMON {
			continue
		}
		if err := dropCapability(capability); err != nil {
			return fmt.Errorf("take capability %d from an app that runs as root: %w", capability, err)
		}
	}
	return nil
}

func dropCapability(capability uintptr) error {
	if held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) || err == nil && held == 0 {
		return nil // The kernel does not know this capability, or it has been dropped already.
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[capability/32].Inheritable &^= 1 << (capability % 32)
	if err := unix.Capset(&header, &sets[0]); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
}
