//go:build !linux

package fstree

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFilesystem syncs every filesystem, for want of a way to name one.
func syncFilesystem(string) error { return os.NewSyscallError("sync", unix.Sync()) }
