package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

const (
	// kernel is Debian's cloud kernel, where .ci/run puts it.
	kernel = "/var/cache/torpor-test/vmlinuz"
	qemu   = "qemu-system-x86_64"

	// Home is the cgroup that a test starts in. It is alone there and has been given every controller, as a service would.
	Home = "/sys/fs/cgroup/service"

	// BlankDisk is a device with nothing on it, for a test to use as swap.
	BlankDisk, blankSize = "/dev/nvme0n1", 256 << 20

	testVariable = "GUEST_TEST" // the kernel passes it from its command line to the first process
	passed       = "the guest's test passed"
	guestTimeout = 14 * time.Minute // only keeps a broken test from hanging
)

// Enter reports whether the test is running in the guest. If it is not, Enter has just run the test in a
// guest, and the caller only has to return. The package's TestMain must call [Init].
func Enter(t *testing.T, programs ...string) bool {
	if os.Getenv(testVariable) != "" {
		return true
	}
	require.Slow(t)
	_, noQEMU := exec.LookPath(qemu)
	_, noKernel := os.Stat(kernel)
	require.Part(t, runtime.GOARCH == "amd64" && noQEMU == nil && noKernel == nil, "QEMU on amd64, and a kernel at "+kernel)

	ctx, cancel := context.WithTimeout(t.Context(), guestTimeout)
	defer cancel()
	disk, blank := filepath.Join(t.TempDir(), "initrd"), filepath.Join(t.TempDir(), "blank")
	if err := errors.Join(makeDisk(ctx, disk, programs), os.WriteFile(blank, nil, 0o600), os.Truncate(blank, blankSize)); err != nil {
		t.Fatal(err)
	}
	// With no_timer_check, the kernel does not take a starved emulator for broken hardware.
	machine := exec.CommandContext(ctx, qemu, "-accel", "tcg", "-m", "512", "-nodefaults", "-nic", "none", "-display", "none",
		"-drive", "if=none,id=blank,format=raw,file="+blank, "-device", "nvme,serial=blank,drive=blank",
		"-serial", "stdio", "-no-reboot", "-kernel", kernel, "-initrd", disk,
		"-append", "console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests "+testVariable+"="+t.Name())
	console, err := machine.CombinedOutput()
	t.Logf("the guest's console:\n%s", console)
	if err != nil || !strings.Contains(string(console), passed) {
		t.Errorf("the test did not pass in the guest: %v", err)
	}
	return false
}

// Init never returns in the guest's first process, which runs the test as its child and then powers off.
func Init() {
	test := os.Getenv(testVariable)
	if test == "" || os.Getpid() != 1 {
		return
	}
	if err := errors.Join(mountAll(), raiseLoopback(), runTest(test)); err != nil {
		fmt.Println(err)
	} else {
		fmt.Println(passed)
	}
	drainConsole()
	panic(syscall.Reboot(syscall.LINUX_REBOOT_CMD_RESTART)) // QEMU has been told to exit instead.
}

func mountAll() (err error) {
	for _, m := range [][2]string{{"proc", "/proc"}, {"devtmpfs", "/dev"}, {"tmpfs", "/tmp"}, {"sysfs", "/sys"}, {"cgroup2", filepath.Dir(Home)}} {
		err = errors.Join(err, os.MkdirAll(m[1], 0o755), syscall.Mount(m[0], m[1], m[0], 0, ""))
	}
	return errors.Join(err, os.Mkdir(Home, 0o755), os.WriteFile(Home+"/../cgroup.subtree_control", []byte("+memory +cpu +pids"), 0))
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	}
	return errors.Join(err, unix.Close(socket))
}

func runTest(name string) error {
	home, err := os.Open(Home)
	if err != nil {
		return err
	}
	test := exec.CommandContext(context.Background(), "/init", "-test.v", "-test.run=^"+name+"$")
	test.Env = append(os.Environ(), "PATH=/bin", "TORPOR_TEST_ALL=1")
	test.Stdout, test.Stderr = os.Stdout, os.Stderr
	test.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(home.Fd())}
	return errors.Join(test.Run(), home.Close())
}

// drainConsole waits until all that has been printed has left the serial port.
func drainConsole() { _ = unix.IoctlSetInt(syscall.Stdout, unix.TCSBRK, 1) }
