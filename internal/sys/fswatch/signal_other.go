//go:build !linux

package fswatch

import (
	"errors"
	"os"
)

// SignalNextChange needs Linux.
func SignalNextChange(*os.File) error { return errors.ErrUnsupported }
