//go:build !linux

package fswatch

import (
	"errors"
	"os"
)

// SignalNextChange is supported only on Linux.
func SignalNextChange(*os.File) error { return errors.ErrUnsupported }
