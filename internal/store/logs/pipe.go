package logs

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// copyFromPipe does what appendFromPipe does, but copies through this process's memory.
func copyFromPipe(file *os.File, pipe int) (int, error) {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	buffer := make([]byte, maxPipeSize)
	n, err := unix.Read(pipe, buffer)
	if err != nil {
		return 0, err
	}
	return file.WriteAt(buffer[:n], end)
}

// isReadable reports whether a read would return output or the end of the file.
func isReadable(pipe int) bool { return poll(pipe) != 0 }

func isHungUp(pipe int) bool { return poll(pipe)&unix.POLLHUP != 0 }

func poll(pipe int) int16 {
	watched := []unix.PollFd{{Fd: int32(pipe), Events: unix.POLLIN}}
	_ = uninterrupted(func() error { // After an error, no event is set.
		_, err := unix.Poll(watched, 0)
		return err
	})
	return watched[0].Revents
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
