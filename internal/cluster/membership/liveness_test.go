package membership

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

func TestNodeIsLostOnlyOnceItsOwnWaitHasPassedInOneTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const node, wait = 7, 6 * time.Second
		var l Liveness
		var changes atomic.Int32
		observe := func(held bool, term catalog.Revision) {
			l.Observe(map[name.ID]etcd.LeaseState{node: {Held: held, Term: term, Wait: wait}}, func() { changes.Add(1) })
		}
		expectLive := func(when string) {
			t.Helper()
			if !l.IsLive(node) {
				t.Errorf("the node is lost %s", when)
			}
		}
		expectLive("before etcd has been heard from")
		observe(true, 1)
		time.Sleep(time.Hour)
		observe(false, 1)
		time.Sleep(wait - time.Second)
		expectLive("just after etcd has revoked its lease")

		observe(false, 2) // It took a lease and lost it again, while the watch was broken.
		time.Sleep(wait - time.Second)
		expectLive("before the wait of its second term has passed")

		observe(false, 2)
		before := changes.Load()
		time.Sleep(time.Second)
		synctest.Wait()
		if term, lost := l.Lost(node); !lost || term != 2 || changes.Load() == before {
			t.Errorf("after the wait: lost %t in term %d, with %d notices", lost, term, changes.Load()-before)
		}
	})
}

func TestNodeIsWaitedForAsLongAsAnyOfItsTermsAllows(t *testing.T) {
	const node, wait = 7, time.Minute
	type leases = map[name.ID]etcd.LeaseState
	for what, later := range map[string][]leases{
		"it is upgraded to a shorter lease": {{node: {Held: true, Term: 2, Wait: time.Second}}, {node: {Term: 2, Wait: time.Second}}},
		"its term is garbled":               {{node: {Term: 1, Wait: wait}}, {node: {Term: 2}}},
		"its keys are gone":                 {{}, {}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var l Liveness
			var changes atomic.Int32
			changed := func() { changes.Add(1) }
			l.Observe(leases{node: {Held: true, Term: 1, Wait: wait}}, changed)
			time.Sleep(time.Hour)
			for _, states := range later {
				l.Observe(states, changed)
			}
			time.Sleep(wait - time.Second)
			if !l.IsLive(node) {
				t.Errorf("%s, and it is lost while it may count on its last renewal", what)
			}
			before := changes.Load()
			time.Sleep(time.Second)
			synctest.Wait()
			if l.IsLive(node) || changes.Load() == before {
				t.Errorf("%s, and after the wait it is live: %t, with %d notices", what, l.IsLive(node), changes.Load()-before)
			}
		})
	}
}

func TestNodeIsNotWaitedForLongerThanAnyLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Liveness
		l.Observe(map[name.ID]etcd.LeaseState{7: {Term: 1, Wait: 1000 * MaxLease}}, func() {})
		time.Sleep(MaxLease)
		if l.IsLive(7) {
			t.Error("the node is still live")
		}
	})
}
