package process

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// readersFile is locked, shared, by each node that is reading the launches' pipes.
	readersFile = "readers"

	// maxParcels is how many messages may pile up in the standby's socket, besides those that it needs.
	maxParcels = 128
	// parcelSize is how many descriptors one message takes. The kernel allows 253.
	parcelSize = 250
)

// standby is a shell that waits for the node's process to end, and then becomes the relief, which
// reads the launches' pipes until another node does. So an app loses no output meanwhile, and is slowed only
// once its share is waiting.
//
// A pipe forgets what is in it when its last descriptor is closed, as when the app exits just after the
// node. So the node sends each pipe to a socket that the standby has and never reads. A descriptor
// that is on its way counts as open. The methods do nothing on nil.
type standby struct {
	shell    *os.Process
	lifeline *os.File // the shell's input, which ends with the node's process
	readers  *os.File
	exited   chan struct{} // closed once the shell has been reaped

	mu        sync.Mutex // guards the rest
	near, far int        // the two ends of the socket, or -1 once closed
	pipes     map[*launch]*os.File
	parcels   int // messages in the socket
}

// startStandby starts one for the launches in dir.
func startStandby(dir string, logLimit int64) (_ *standby, err error) {
	s := &standby{pipes: make(map[*launch]*os.File), exited: make(chan struct{}), near: -1, far: -1}
	if err := s.start(dir, logLimit); err != nil {
		s.letGo()
		return nil, fmt.Errorf("start the process that keeps apps' output while no node runs: %w", err)
	}
	go func() {
		defer close(s.exited)
		_, _ = s.shell.Wait() // Its status says nothing.
	}()
	return s, nil
}

func (s *standby) start(dir string, logLimit int64) (err error) {
	if s.readers, err = os.OpenFile(filepath.Join(dir, readersFile), os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	syscall.ForkLock.RLock()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err == nil {
		s.near, s.far = ends[0], ends[1]
		unix.CloseOnExec(s.near)
		unix.CloseOnExec(s.far)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return err
	}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	s.lifeline = lifeline
	null, errNull := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	program, errProgram := os.Open(ownProgram) // Its path may be another program's by then.
	defer func() {
		_ = input.Close()
		_ = null.Close()
		_ = program.Close()
	}()
	if err := errors.Join(errNull, errProgram); err != nil {
		return err
	}
	args := []string{"sh", "-c", `read -r ended; exec /proc/self/fd/3 "$@"`, "torpor-standby", reliefArgument, dir, strconv.FormatInt(logLimit, 10)}
	pid, err := syscall.ForkExec("/bin/sh", args, &syscall.ProcAttr{
		Dir: "/", Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{input.Fd(), null.Fd(), null.Fd(), program.Fd(), uintptr(s.far)},
	})
	if err == nil {
		s.shell, err = os.FindProcess(pid)
	}
	return err
}

// announce tells any relief that this node has every pipe, and reads it.
func (s *standby) announce() error {
	if s == nil {
		return nil
	}
	for {
		if err := unix.Flock(int(s.readers.Fd()), unix.LOCK_SH); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// hold keeps a launch's pipe open past the end of the node's process.
func (s *standby) hold(l *launch, pipe *os.File) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipes[l] = pipe
	if s.parcels < maxParcels+len(s.pipes)/parcelSize {
		s.send([]*os.File{pipe})
		return
	}
	// The pipes that are still in use are sent again before the old messages are dropped.
	stale := s.parcels
	for parcel := range slices.Chunk(slices.Collect(maps.Values(s.pipes)), parcelSize) {
		s.send(parcel)
	}
	for range stale {
		// With no room given for them, the kernel closes a message's descriptors.
		if _, _, err := unix.Recvfrom(s.far, make([]byte, 1), unix.MSG_DONTWAIT); err == nil {
			s.parcels--
		}
	}
}

// send may fail, as for a user with too many descriptors on their way. That costs only the
// last output of a launch that ends in the moment between the node's end and the relief's start.
func (s *standby) send(pipes []*os.File) {
	var fds []int
	for _, pipe := range pipes {
		if raw, err := pipe.SyscallConn(); err == nil { // Fd would make it block.
			_ = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) }) // It stays open until release.
		}
	}
	if unix.Sendmsg(s.near, []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_DONTWAIT) == nil {
		s.parcels++
	}
}

// release must be called before the launch's pipe is closed.
func (s *standby) release(l *launch) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pipes, l)
}

// close ends the shell or, if launches remain, leaves their pipes to it.
func (s *standby) close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pipes) == 0 {
		_ = s.shell.Kill() // It may have been killed already.
		<-s.exited
	}
	s.letGo()
}

// letGo gives up the lock before the lifeline, or the relief could take this node for its own successor.
func (s *standby) letGo() {
	_ = s.readers.Close() // None of these has anything to lose.
	_ = s.lifeline.Close()
	_, _ = unix.Close(s.near), unix.Close(s.far)
	s.near, s.far = -1, -1
}
