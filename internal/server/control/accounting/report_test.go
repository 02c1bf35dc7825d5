package accounting

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestImpossibleFiguresFromAnotherNodeAreLeftOut(t *testing.T) {
	one, size := usage.Use{Requests: 1}, journal.Size{At: time.Now(), Disk: 1}
	answer := nodeUsage{
		Used: map[name.Instance]usage.Use{"crm/acme": one, "crm/=1+1": one, "shop": one, "crm/bolt": {Requests: 1, BytesOut: -1}},
		Sizes: map[name.Instance]journal.Size{
			"crm/acme": size, "shop": size, "crm/bolt": {At: size.At, Disk: -1}, "crm/cogs": {At: size.At.AddDate(1, 0, 0)},
		},
	}
	answer.dropImpossible(journal.Period{App: "crm"})
	check.Equal(t, "use", answer.Used, map[name.Instance]usage.Use{"crm/acme": one, "crm/bolt": one})
	check.Equal(t, "sizes", answer.Sizes, map[name.Instance]journal.Size{"crm/acme": size})
}
