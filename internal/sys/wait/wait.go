// Package wait has what a loop waits for between two rounds: a time, or a nudge.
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

// Nudge leaves a token in a channel that holds one, unless one is there. It never blocks.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
