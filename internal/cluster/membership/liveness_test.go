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
