package wait

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// ForEach calls do for each element, at most limit at a time, and waits for all of the calls.
// The first error cancels the context of the calls under way, and no more are begun.
func ForEach[T any](ctx context.Context, limit int, all []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, each := range all {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return do(ctx, each)
		})
	}
	return group.Wait()
}
