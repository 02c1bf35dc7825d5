//go:build !linux

package logs

import "os"

func appendFromPipe(file *os.File, pipe int) (int, error) { return copyFromPipe(file, pipe) }

// bell never waits here, so the pipe is looked at after each rest.
type bell struct{}

func newBell() (*bell, error) { return new(bell), nil }

func (*bell) await(int) error { return nil }

func (*bell) close() error { return nil }

// Enlarge does nothing here, where a pipe's size is fixed.
func Enlarge(int) {}
