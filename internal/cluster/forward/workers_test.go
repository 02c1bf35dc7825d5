package forward

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestWorkerIsTrustedWithAccessRulesOnlyForWhatHasJustLeftIt(t *testing.T) {
	run(t, func(t *testing.T, p *Peers) {
		const worker name.ID = 99
		update(t, p, func(tx *catalog.Tx) { tx.PutNode(&catalog.Node{ID: worker, Name: "worker", Worker: true}) })
		trusted := func() []bool {
			return []bool{p.HasChecked(other, "blog"), p.HasChecked(worker, "blog"), p.HasChecked(worker, "blog/here")}
		}
		check.Equal(t, "at first", trusted(), []bool{true, false, false})
		p.Changed(catalog.Change{Left: []*catalog.Instance{{Name: "blog/here", Node: worker}}})
		check.Equal(t, "after a move", trusted(), []bool{true, false, true})
		time.Sleep(departureGrace + time.Second)
		check.Equal(t, "later", trusted(), []bool{true, false, false})
	})
}
