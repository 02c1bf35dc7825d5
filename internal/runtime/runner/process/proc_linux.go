package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// BootID identifies the present boot of the machine.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id), err
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func inspect(pid int) (process, error) {
	stat, err := os.ReadFile(procFile(pid, "stat"))
	if err != nil {
		return process{}, err
	}
	return parseStat(pid, stat)
}

// parseStat reads /proc/PID/stat, whose second field is a name that the process chose.
func parseStat(pid int, stat []byte) (process, error) {
	const state, parent, session, threads, start = 0, 1, 3, 17, 19 // counted from after the name
	fields := runner.StatFields(string(stat))
	if len(fields) <= start {
		return process{}, fmt.Errorf("process %d has a short status line", pid)
	}
	// A process whose first thread has ended shows as a zombie while others run.
	p := process{identity: identity{PID: pid}, ended: fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"}
	var errs [3]error
	p.parent, errs[0] = strconv.Atoi(fields[parent])
	p.session, errs[1] = strconv.Atoi(fields[session])
	p.Start, errs[2] = strconv.ParseUint(fields[start], 10, 64)
	return p, errors.Join(errs[:]...)
}

// usageOf includes the CPU time of the children that the process has reaped.
func usageOf(pid int) (runner.Usage, error) { return runner.UsageOf(pid) }

func listProcesses() ([]process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var table []process
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		switch p, err := inspect(pid); {
		case err == nil:
			table = append(table, p)
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ESRCH) && !errors.Is(err, fs.ErrPermission):
			return nil, err // An incomplete table proves nothing.
		}
	}
	return table, nil
}

// markerOf returns the launch marker in a process's environment, or "" if it
// has none or the node may not read it.
func markerOf(pid int) string {
	environ, _ := os.ReadFile(procFile(pid, "environ"))
	return getenv(strings.Split(string(environ), "\x00"), markerVariable)
}

// programOf returns a process's first argument, which for a script is its interpreter.
func programOf(pid int) string {
	cmdline, _ := os.ReadFile(procFile(pid, "cmdline")) // The process may have ended.
	program, _, _ := strings.Cut(string(cmdline), "\x00")
	return program
}

func hasSocket(pid int, inode uint64) (bool, error) {
	entries, err := os.ReadDir(procFile(pid, "fd"))
	want := fmt.Sprintf("socket:[%d]", inode)
	for _, e := range entries {
		target, err := os.Readlink(procFile(pid, "fd/"+e.Name()))
		if target == want || errors.Is(err, fs.ErrPermission) {
			return err == nil, err
		}
	}
	return false, err
}

// awaitExit waits for a process to end, without blocking a thread. It fails if the kernel has no pidfd.
func awaitExit(id identity) error {
	fd, err := unix.PidfdOpen(id.PID, unix.PIDFD_NONBLOCK)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), "pidfd")
	defer func() { _ = f.Close() }()
	if !id.running() {
		return nil // The process has ended. The descriptor may be for a later process with the same ID.
	}
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(fd uintptr) bool {
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return n > 0
			}
		}
	})
}
