package memory

import (
	"context"
	"errors"
)

// PageOut is supported only on Linux.
func PageOut(context.Context, int) error { return errors.ErrUnsupported }
