package wait

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestWaitEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		start := time.Now()
		check.OK(t, For(ctx, time.Minute))
		check.Equal(t, "end of the first wait", time.Since(start), time.Minute)
		check.Equal(t, "error of the second wait", For(ctx, time.Minute), context.DeadlineExceeded)
		check.Equal(t, "end of the second wait", time.Since(start), 90*time.Second)
	})
}

func TestNotificationsMergeAndNeverBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // A send that blocks is then reported as a deadlock.
		c := make(chan struct{}, 1)
		Notify(c)
		Notify(c)
		check.Equal(t, "pending notifications", len(c), 1)
	})
}

func TestForEachCallsForEveryElementWithinItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun, sum atomic.Int64
		proceed, done := make(chan struct{}), make(chan error)
		go func() {
			done <- ForEach(t.Context(), 2, []int64{1, 2, 4, 8}, func(_ context.Context, n int64) error {
				begun.Add(1)
				<-proceed
				sum.Add(n)
				return nil
			})
		}()
		synctest.Wait()
		check.Equal(t, "calls under way", begun.Load(), 2)
		close(proceed)
		check.OK(t, <-done)
		check.Equal(t, "sum of the elements", sum.Load(), 15)
	})
}

func TestFirstErrorCancelsTheCallsUnderWayAndBeginsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("broken")
		var ended [3]bool
		err := ForEach(t.Context(), 2, []int{0, 1, 2}, func(ctx context.Context, n int) error {
			defer func() { ended[n] = true }()
			if n == 1 {
				synctest.Wait() // The first call is now under way.
				return broken
			}
			<-ctx.Done()
			return ctx.Err()
		})
		check.Equal(t, "error", err, broken)
		check.Equal(t, "calls that ran", ended, [3]bool{true, true, false})
	})
}

func TestLockAdmitsOneHolderForEachIDAndLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks
		unlock := locks.Lock(1)
		holders := make(chan func(), 2)
		for range 2 {
			go func() { holders <- locks.Lock(1) }()
		}
		locks.Lock(2)() // Another id does not wait.
		synctest.Wait()
		check.Equal(t, "new holders while the lock is held", len(holders), 0)
		for range 2 {
			unlock()
			synctest.Wait()
			check.Equal(t, "new holders after an unlock", len(holders), 1)
			unlock = <-holders
		}
		unlock()
		check.Equal(t, "locks in memory", len(locks.held), 0)
	})
}
