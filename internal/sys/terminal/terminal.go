// Package terminal makes pseudo-terminals. One has two ends: a command takes its device for a real
// terminal, and the node reads and writes the keyboard and screen at the controller.
package terminal

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// Size is a terminal's size in characters.
type Size struct {
	Rows    uint16
	Columns uint16
}

// Open returns the two ends of a new terminal. Closing the controller interrupts its
// reads and writes, and hangs up on the programs that use the device.
func Open(size Size) (controller, device *os.File, err error) {
	blocking, device, err := pty.Open()
	if err != nil {
		return nil, nil, fmt.Errorf("open a terminal: %w", err)
	}
	defer func() { _ = blocking.Close() }()
	// Go can interrupt a read only if the descriptor was non-blocking when its file was made.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("open a terminal: %w", err), device.Close())
	}
	err = unix.SetNonblock(fd, true)
	controller = os.NewFile(uintptr(fd), blocking.Name())
	if err = cmp.Or(err, Resize(controller, size)); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("set up a terminal: %w", err), controller.Close(), device.Close())
	}
	return controller, device, nil
}

// Resize sets a terminal's size through either end. The kernel tells the program in the foreground.
func Resize(end *os.File, size Size) error {
	return withDescriptor(end, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// SizeOf returns the size of any terminal.
func SizeOf(end *os.File) (size Size, err error) {
	err = withDescriptor(end, func(fd int) error {
		found, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
		if err == nil {
			size = Size{Rows: found.Row, Columns: found.Col}
		}
		return err
	})
	return size, err
}

// withDescriptor stands in for [os.File.Fd], which is not safe while another goroutine may close the file.
func withDescriptor(f *os.File, use func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = use(int(fd)) })
	return cmp.Or(err, failure)
}
