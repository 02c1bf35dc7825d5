package budget_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/supervise/budget"
)

// hang begins wakes of an app's tenants that never get ready.
func hang(t *testing.T, b *budget.Budget, app string, tenants int) {
	for n := range tenants {
		go func() {
			_, _ = b.Await(t.Context(), budget.Start{Instance: name.Instance(fmt.Sprintf("%s/%d", app, n)), Urgent: always()})
		}()
	}
	synctest.Wait()
}

// wake returns how long it takes to start some tenants of an app that are visited at once.
func wake(t *testing.T, b *budget.Budget, app string, tenants int) time.Duration {
	began := time.Now()
	var all sync.WaitGroup
	for n := range tenants {
		all.Go(func() {
			turn, err := b.Await(t.Context(), budget.Start{Instance: name.Instance(fmt.Sprintf("%s/%d", app, n)), Urgent: always()})
			if err != nil {
				t.Error(err)
				return
			}
			time.Sleep(startTime)
			turn.End()
		})
	}
	all.Wait()
	return time.Since(began)
}

func TestTenantsThatHangHoldUpNoOtherApp(t *testing.T) {
	for _, starts := range []int{1, 8} {
		synctest.Test(t, func(t *testing.T) {
			b := budget.New(budget.Config{Starts: starts})
			hang(t, b, "stuck", 80)
			hang(t, b, "stuck-too", 80)
			if took := wake(t, b, "blog", 1); took != startTime {
				t.Errorf("with %d at once, one wake took %s", starts, took)
			}
			if took := wake(t, b, "shop", 5); took > 5*startTime {
				t.Errorf("with %d at once, five wakes took %s", starts, took)
			}
		})
	}
}

func TestLimitHoldsAmongAppsWithOneStartEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := budget.New(budget.Config{Starts: 2}), time.Now()
		var all sync.WaitGroup
		for n := range 6 {
			all.Go(func() { wake(t, b, fmt.Sprint("app", n), 1) })
		}
		all.Wait()
		if time.Since(began) != 3*startTime {
			t.Errorf("six starts, two at a time, took %s", time.Since(began))
		}
	})
}
