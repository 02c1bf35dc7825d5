package reserve

import (
	"errors"
	"os"
)

// allocate is not supported, because macOS cannot allocate a range. So a node on macOS has no reserve.
func allocate(*os.File, int64, int64) error { return errors.ErrUnsupported }
