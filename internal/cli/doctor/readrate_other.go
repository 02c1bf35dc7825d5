//go:build !linux

package doctor

import (
	"context"
	"errors"
)

func readRate(context.Context, string) (float64, error) { return 0, errors.ErrUnsupported }
