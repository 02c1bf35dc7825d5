package fstree

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncFilesystem makes everything on dir's filesystem durable.
func syncFilesystem(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd()))), file.Close())
}
