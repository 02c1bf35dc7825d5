package e2e

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func TestThousandCyclesUnderConcurrentRequestsLoseNone(t *testing.T) {
	t.Parallel()
	const instances, cycles = 4, 250
	base := startNode(t).app("blog")
	base.deploy("--no-wake")

	var all sync.WaitGroup
	samples := make([][]sample, instances)
	tenants := make([]*app, instances)
	for i := range tenants {
		tenants[i] = base.add("t" + strconv.Itoa(i))
	}
	for i, a := range tenants {
		visitors := a.startPosting(2)
		all.Go(func() { samples[i] = a.cycle(visitors, cycles) })
	}
	all.Wait()

	for i, a := range tenants {
		a.assertDeliveredOnce(samples[i])
		a.assertHistory(strings.TrimSpace(strings.Repeat("wake sleep ", cycles)))
		a.assertLife(strings.TrimSpace(strings.Repeat("start signal exit ", cycles)))
	}
	base.node.assertNothingRuns()
}

// cycle wakes the instance and puts it to sleep, while visitors go on until the last time.
func (a *app) cycle(visitors *sampler, times int) []sample {
	api := a.node.api()
	for done := 0; done < times; {
		if done == times-1 {
			visitors.stop()
		}
		visitors.once()
		switch _, err := api.Do(a.t.Context(), name.Instance(a.name), types.Sleep); {
		case err == nil:
			done++
		case fault.KindOf(err) != fault.Conflict: // A visitor may cancel a slow drain.
			a.t.Errorf("cycle %d: %v", done, err)
			return visitors.stop()
		}
	}
	return visitors.stop()
}
