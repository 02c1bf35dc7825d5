package status_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

const acmesHistory = "/v1/apps/blog/instances/acme/history"

func TestDayStopsGrowingOnceAFailureLeavesNothingServing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a, owner := n.Deploy("blog", `deploy.swap = "hold"`).Add("acme"), n.Bearer("owner")
		a.Visit("/")
		fakenode.Eventually(t, "it has settled", func() bool { return a.Status().Good != 0 })
		a.TurnOn("fail")
		n.Exits(1, "restart", "blog/acme")
		a.AwaitEvent(lifecycle.NotWoken, 1)
		timeAwake := func() time.Duration {
			h := check.Decode[types.History](t, owner.Expect(http.StatusOK, http.MethodGet, acmesHistory, ""))
			awake, _ := h.Day.Totals()
			return awake
		}
		before := timeAwake()
		time.Sleep(time.Hour)
		check.Equal(t, "its time awake", timeAwake(), before)
	})
}

func TestWhatThawsANapperCountsAmongItsWakers(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog").Add("acme")
		a.Configure(`sleep.nap = "10ms"`)
		a.Deploy()
		a.Visit("/")
		a.AwaitPhase(lifecycle.PhaseNapping)
		a.Visit("/healthz")
		check.Contains(t, n.Bearer("owner").Expect(http.StatusOK, http.MethodGet, acmesHistory, ""), `{ path = \"/healthz\" }`)
		check.Contains(t, a.Order("why"), "It was last thawed ", "for GET /healthz.")
	})
}
