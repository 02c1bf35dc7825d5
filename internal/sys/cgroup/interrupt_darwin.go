package cgroup

import (
	"context"
	"errors"
)

func (Group) writeUntil(context.Context, string, string) error { return errors.ErrUnsupported }
