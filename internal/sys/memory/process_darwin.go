package memory

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("it needs Linux")

// CheckPaging returns why this process cannot move other processes' pages.
func CheckPaging() error { return errNotLinux }

// Process is supported only on Linux.
type Process int

// Resident is supported only on Linux.
func (Process) Resident(context.Context) ([]Page, error) { return nil, errNotLinux }

// Private is supported only on Linux.
func (Process) Private() (resident, swapped int64) { return 0, 0 }

// PageOut is supported only on Linux.
func (Process) PageOut([]Page) error { return errNotLinux }

// Prefetch is supported only on Linux.
func (Process) Prefetch([]Page) error { return errNotLinux }

// Map is supported only on Linux.
func (Process) Map([]Page) {}
