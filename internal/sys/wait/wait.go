// Package wait has the small ways in which goroutines wait: for a time, for a notification, or for a lock.
package wait

import (
	"context"
	"time"
)

// For returns nil after d, or ctx's error if that ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Notify leaves a token in a channel that holds one, unless one is there. It never blocks.
func Notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
