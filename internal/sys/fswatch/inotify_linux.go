package fswatch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	events = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE |
		unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
	// readPause lets the kernel merge an app's repeated writes into one event.
	readPause = 25 * time.Millisecond
)

// inotify is an inotify instance, with a goroutine that keeps its queue from
// overflowing. The caller of any method except close holds the service's lock.
type inotify struct {
	service *Service
	fd      int
	file    *os.File // of fd
	buffer  []byte
	done    chan struct{}
}

// openInotify returns nil if the kernel has no instance to spare.
func openInotify(s *Service) *inotify {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	i := &inotify{service: s, fd: fd, file: os.NewFile(uintptr(fd), "inotify"), buffer: make([]byte, 64<<10), done: make(chan struct{})}
	go i.readUntilClosed()
	return i
}

func (i *inotify) readUntilClosed() {
	defer close(i.done)
	conn, err := i.file.SyscallConn()
	for err == nil {
		err = conn.Read(func(uintptr) bool {
			i.service.mu.Lock()
			defer i.service.mu.Unlock()
			return i.service.inotify != i || i.read()
		})
		if err == nil {
			time.Sleep(readPause)
		}
	}
}

func (i *inotify) close() {
	_ = i.file.Close() // Nothing was written to it.
	<-i.done
}

// add watches a directory, and returns a negative number on failure. It names the
// directory by its descriptor, so that no link is followed.
func (i *inotify) add(directory *os.File) (wd int) {
	wd, err := unix.InotifyAddWatch(i.fd, fmt.Sprintf("/proc/self/fd/%d", directory.Fd()), events)
	if err != nil {
		return -1
	}
	return wd
}

func (i *inotify) remove(wd int) {
	_, _ = unix.InotifyRmWatch(i.fd, uint32(wd)) // The watch of a deleted directory is gone already.
}

// read gives the service all that the kernel had queued, and reports whether there was anything.
func (i *inotify) read() (found bool) {
	const largestEvent = unix.SizeofInotifyEvent + unix.NAME_MAX + 1
	for {
		n, err := unix.Read(i.fd, i.buffer)
		if err != nil {
			return found
		}
		found = true
		for rest := i.buffer[:n]; len(rest) > 0; {
			wd, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			if mask&unix.IN_Q_OVERFLOW != 0 {
				i.service.overflow()
			} else {
				i.service.note(int(wd), string(name), opOf(mask))
			}
			rest = rest[end:]
		}
		if n < len(i.buffer)-largestEvent {
			return found
		}
	}
}

func opOf(mask uint32) Op {
	const newDirectory = unix.IN_CREATE | unix.IN_ISDIR
	switch {
	case mask&(unix.IN_MODIFY|unix.IN_MOVED_TO) != 0, mask&newDirectory == newDirectory:
		return Touched | Written
	case mask&unix.IN_DELETE != 0:
		return Touched | Deleted
	case mask&unix.IN_CLOSE_WRITE != 0:
		return Closed
	}
	return Touched
}
