//go:build !linux

package fstree

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFilesystem syncs every filesystem, because this system has no call to sync just one.
func syncFilesystem(string) error { return os.NewSyscallError("sync", unix.Sync()) }
