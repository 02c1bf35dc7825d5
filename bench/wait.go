package main

import (
	"context"
	"time"
)

// patience bounds a wait for something that should take a moment.
const patience = 30 * time.Second

// pause waits for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
