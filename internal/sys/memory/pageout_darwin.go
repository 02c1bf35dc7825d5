package memory

import (
	"context"
	"errors"
)

// PageOut is for Linux.
func PageOut(context.Context, int) error { return errors.ErrUnsupported }
