//go:build !linux

package watch

import (
	"errors"
	"os"
)

// SignalNextWrite needs Linux.
func SignalNextWrite(*os.File) error { return errors.ErrUnsupported }
