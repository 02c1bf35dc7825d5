package gate

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/torpor-host/torpor/internal/name"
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
	if shares.used != 0 || len(shares.own) != 0 {
		t.Errorf("%d places are still taken, by %v", shares.used, shares.own)
	}
}

func TestInstancesThatNeverStartLeaveRoomToWaitForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lobby := NewLobby(20, 100)
		for range 5 {
			stuck, _ := newGate(lobby)
			for range 20 {
				wait(t.Context(), stuck, "")
			}
		}
		before := lobby.Seated()
		other, _ := newGate(lobby)
		wait(t.Context(), other, "")
		if lobby.Seated() != before+1 {
			t.Errorf("it was refused, with %d waiting", before)
		}
	})
}
