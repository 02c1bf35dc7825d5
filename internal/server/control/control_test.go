package control_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestNoPeerIsCalledWhileTheCatalogIsLocked(t *testing.T) {
	var calledPeer func()
	fakenode.Config{KeepReleases: 1, CallsPeer: func() { calledPeer() }}.Run(t, func(t *testing.T, n *fakenode.Node) {
		var calls atomic.Int64
		calledPeer = func() {
			calls.Add(1)
			ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
			defer cancel()
			if n.Catalog().Update(ctx, func(*catalog.Tx) error { return nil }) != nil {
				t.Error("a peer was called while the catalog was locked")
			}
		}
		a := n.Deploy("blog")
		a.Add("acme")
		check.OK(t, n.Catalog().Update(t.Context(), func(tx *catalog.Tx) error {
			tx.PutNode(&catalog.Node{ID: 2, Name: "peer"})
			return nil
		}))

		for _, command := range []string{
			"deploy " + a.Dir + " --detach",
			"promote blog v1 --channel beta --detach",
			"instance set blog/acme --channel beta",
			"rollback blog --detach",
			"deploy " + a.Dir + " --preview pr --detach",
			"instance add blog/copy --from blog",
			"env set blog KEY=1",
			"rm blog/pr",
		} {
			before := calls.Load()
			n.Run(strings.Fields(command)...)
			time.Sleep(time.Minute) // Pruning follows some commands, and calls peers too.
			check.Equal(t, command+" called a peer", calls.Load() > before, true)
		}
	})
}
