package gate

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/torpor-host/torpor/internal/core/name"
)

func TestInstancesThatHangLeaveRoomForTheRest(t *testing.T) {
	const limit, hung = 8000, 30
	shares := NewShares(limit)
	taken := make(map[name.Instance]int)
	for n := range hung {
		for instance := name.Instance(fmt.Sprint("app", n)); shares.Take(instance); {
			taken[instance]++
		}
	}
	if taken["app0"] != limit*3/4 {
		t.Errorf("an instance that is alone got %d of %d", taken["app0"], limit)
	}
	for n := range 5 {
		if !shares.Take("healthy") {
			t.Fatalf("beside %d that hang, another got only %d", hung, n)
		}
		taken["healthy"]++
	}
	for instance, count := range taken {
		for range count {
			shares.Return(instance)
		}
	}
	if shares.used != 0 || len(shares.own) != 0 || len(shares.ofApp) != 0 {
		t.Errorf("%d places are still taken, by %v", shares.used, shares.own)
	}
}

func TestInstancesThatNeverStartLeaveRoomToWaitForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waitQueue := NewWaitQueue(20, 100)
		for range 5 {
			stuck, _ := newGate(waitQueue)
			for range 20 {
				wait(t.Context(), stuck, "")
			}
		}
		before := waitQueue.Len()
		other, _ := newGate(waitQueue)
		wait(t.Context(), other, "")
		if waitQueue.Len() != before+1 {
			t.Errorf("it was refused, with %d waiting", before)
		}
	})
}

// takeAll has the tenants of an app take places in turn until all are refused, and returns how many they got.
func takeAll(shares *Shares, app string, tenants int) (taken int) {
	for before := -1; taken > before; {
		before = taken
		for n := range tenants {
			if shares.Take(name.Instance(fmt.Sprint(app, "/t", n))) {
				taken++
			}
		}
	}
	return taken
}

func TestAppThatHangsLeavesRoomHoweverManyTenantsItHas(t *testing.T) {
	for _, tenants := range []int{1, 80, 1000, 10_000} {
		shares := NewShares(8000)
		takeAll(shares, "hung", tenants)
		if got := takeAll(shares, "healthy", 1); got < 100 {
			t.Errorf("beside %d tenants that hang, another app got %d places", tenants, got)
		}
	}
}

func TestTenantThatHangsLeavesRoomForItsSiblings(t *testing.T) {
	for _, neighbours := range []int{0, 10_000} {
		shares := NewShares(8000)
		takeAll(shares, "neighbour", neighbours)
		takeAll(shares, "crm", 1)
		for n := range 50 {
			if !shares.Take("crm/healthy") {
				t.Fatalf("with %d of another app's tenants hanging too, a sibling got %d places", neighbours, n)
			}
		}
	}
}

func TestTenantsThatNeverStartLeaveRoomToWaitForAnotherApp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waitQueue := NewWaitQueue(20, 400)
		ctx, cancel := context.WithCancel(t.Context())
		join := func(g *Gate[string], app name.App) {
			go func() { _, _ = g.Wait(ctx, Want{App: app}) }()
			synctest.Wait()
		}
		for range 400 {
			tenant, _ := newGate(waitQueue)
			join(tenant, "crm")
		}
		other, _ := newGate(waitQueue)
		for range 5 {
			join(other, "blog")
		}
		if got := other.Observe().Waiting; got != 5 {
			t.Errorf("%d of 5 may wait, with %d seats taken", got, waitQueue.Len())
		}
		cancel()
		synctest.Wait()
		if len(waitQueue.ofApp) != 0 {
			t.Errorf("seats are still counted for %v", waitQueue.ofApp)
		}
	})
}
