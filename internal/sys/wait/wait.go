// Package wait has small helpers for goroutines that wait: for a time, for a notification, or for a lock.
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

// Notify sends on a channel with a buffer of one, unless a notification is pending already. It never blocks.
func Notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
