package reserve

import (
	"errors"
	"os"
)

// allocate cannot be done by range on macOS, so a node there has no reserve.
func allocate(*os.File, int64, int64) error { return errors.ErrUnsupported }
