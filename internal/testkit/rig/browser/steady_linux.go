package browser

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"unsafe"

	"github.com/chromedp/chromedp"
	"golang.org/x/sys/unix"
)

// becomeVariable is set in a copy of this program that is to become the browser.
const becomeVariable = "TORPOR_RIG_BECOME_BROWSER"

// launcher starts a Chromium that cannot watch the machine's network interfaces. Chromium fails its
// requests whenever an interface comes or goes, as happens for each container of another test.
//
// A seccomp filter is inherited only from the thread that forks, and chromedp picks that thread. So chromedp
// is told to start this program, which installs the filter and then executes Chromium.
func launcher() []chromedp.ExecAllocatorOption {
	return []chromedp.ExecAllocatorOption{chromedp.ExecPath("/proc/self/exe"), chromedp.Env(becomeVariable + "=1")}
}

func init() {
	if os.Getenv(becomeVariable) != "" {
		fmt.Fprintln(os.Stderr, "become Chromium:", become())
		os.Exit(1)
	}
}

// become returns only if it fails.
func become() error {
	path, err := exec.LookPath(program)
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	if err := refuseNetlink(); err != nil {
		return fmt.Errorf("refuse netlink: %w", err)
	}
	return unix.Exec(path, append([]string{path}, os.Args[1:]...), os.Environ())
}

func refuseNetlink() error {
	const (
		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equals = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		answer = unix.BPF_RET | unix.BPF_K

		call, firstArgument = 0, 16 // in struct seccomp_data
	)
	filter := []unix.SockFilter{
		{Code: load, K: call},
		{Code: equals, K: unix.SYS_SOCKET, Jf: 3},
		{Code: load, K: firstArgument},
		{Code: equals, K: unix.AF_NETLINK, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	code := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&code))); errno != 0 {
		return errno
	}
	return nil
}
