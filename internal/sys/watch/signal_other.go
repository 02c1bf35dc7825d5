//go:build !linux

package watch

import (
	"errors"
	"os"
)

// SignalNextChange needs Linux.
func SignalNextChange(*os.File) error { return errors.ErrUnsupported }
