//go:build !linux

package logs

import "os"

func appendFromPipe(file *os.File, pipe int) (int, error) { return copyFromPipe(file, pipe) }

// pipeWaiter never waits on this system, so the pipe is polled after each pause.
type pipeWaiter struct{}

func newPipeWaiter() (*pipeWaiter, error) { return new(pipeWaiter), nil }

func (*pipeWaiter) await(int) error { return nil }

func (*pipeWaiter) close() error { return nil }

// Enlarge does nothing here, where a pipe's size is fixed.
func Enlarge(int) {}
