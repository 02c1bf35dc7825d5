package console

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestChartOrdersAllWakesByTimeAndSumsUpEachKindApart(t *testing.T) {
	const asleep, hibernating = lifecycle.PhaseAsleep, lifecycle.PhaseHibernating
	woken := func(second int64, from lifecycle.Phase, ms float64) types.Woken {
		return types.Woken{At: time.Unix(second, 0), From: from, TookMS: ms}
	}
	c := drawChart(types.History{
		Wakes: []types.Woken{woken(2, asleep, 700)},
		Thaws: []types.Woken{woken(1, hibernating, 90), woken(3, hibernating, 40), woken(4, hibernating, 50)},
	})
	check.Equal(t, "kinds", c.Kinds, []chartKind{{From: asleep, Median: "700ms", Slowest: "700ms"}, {From: hibernating, Median: "50ms", Slowest: "90ms"}})
	var order []lifecycle.Phase
	for _, bar := range c.Bars {
		order = append(order, bar.From)
	}
	check.Equal(t, "bars", order, []lifecycle.Phase{hibernating, asleep, hibernating, hibernating})
}
