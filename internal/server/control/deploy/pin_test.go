package deploy_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

// ledgers deploys a ledger with a migration, and adds tenants. Every instance is awake on v1, and has the number 1.
func ledgers(n *fakenode.Node, tenants []string, settings ...string) []fakenode.Ledger {
	all := []fakenode.Ledger{n.Ledger("crm", append(settings, fakenode.Migrating)...)}
	for _, local := range tenants {
		all = append(all, fakenode.Ledger{App: all[0].Add(local)})
	}
	for _, l := range all {
		l.Store(1)
		l.AwaitGood(1)
	}
	return all
}

func pinOf(a *fakenode.App) name.Release {
	if pinned := a.Status().Pinned; pinned != nil {
		return pinned.Release
	}
	return 0
}

func TestOneTenantIsRestoredAndTheOthersKeepTheirWrites(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := ledgers(n, []string{"acme", "bolt"})
		own, acme, bolt := all[0], all[1], all[2]
		fakenode.Group{acme.App, bolt.App}.Sleep()
		own.Deploy()
		own.Store(2)
		acme.TurnOn(acme.Own("migrate-fail"))
		acme.AssertDown(2)
		for _, advice := range []string{acme.Order("status"), acme.Order("why"), n.Exits(1, "wake", acme.Name)} {
			check.Contains(t, advice, "`torpor rollback crm/acme v1`", "--restore-data")
			check.Lacks(t, advice, "torpor rollback crm ")
		}

		check.Contains(t, n.Run("rollback", acme.Name, "--restore-data"), "crm/acme runs v1")
		acme.AssertHas("1", "")
		own.AssertHas("-1 2", "")
		check.Contains(t, n.Exits(0, "promote", "crm", "v2", "--retry"), "crm/acme stays on v1", "`torpor retry crm/acme`")
		bolt.AssertServes("v2")
		n.Kill()
		n.Start()
		acme.AssertServes("v1")
		check.Contains(t, n.Run("ls"), "(pinned)")

		acme.TurnOff(acme.Own("migrate-fail"))
		check.Contains(t, acme.Order("retry"), "crm/acme runs v2")
		acme.AssertHas("-1", "")
		check.Equal(t, "pin", pinOf(acme.App), 0)
	})
}

func TestPinEndsWithTheNextReleaseAndDoesNotComeBack(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		all := n.Deploy("crm").WithInstances("acme")
		own, acme := all[0], all[1]
		own.Deploy()
		acme.Order("rollback")
		acme.AssertServes("v1")
		own.AssertServes("v2")
		own.Deploy()
		acme.AssertServes("v3")
		own.Order("rollback")
		acme.AssertServes("v2")

		n.Run("promote", "crm", "v3", "--channel", "beta")
		n.Run("rollback", acme.Name, "v1")
		n.Run("instance", "set", acme.Name, "--channel", "beta")
		n.Run("instance", "set", acme.Name, "--channel", "stable")
		acme.AssertServes("v2")
	})
}

func TestDefaultInstanceIsRolledBackAlone(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := ledgers(n, []string{"acme"})
		all[1].Order("sleep")
		all[0].TurnOn(all[0].Own("migrate-fail"))
		check.Contains(t, all[0].FailsToDeploy(), "`torpor rollback crm v1 --alone`", "`torpor promote crm v2 --retry` goes on without it")
		n.Run("rollback", "crm", "--alone", "--restore-data")
		n.Run("promote", "crm", "v2", "--retry")
		all[0].AssertHas("1", "")
		all[1].AssertHas("-1", "")
	})
}

func TestPinKeepsItsReleaseAndItsSchedules(t *testing.T) {
	fakenode.Config{KeepReleases: 3}.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("crm", fakenode.Sweep(fakenode.Rarely, `path = "/tick"`))
		a.Configure()
		a.Deploy()
		a.Deploy()
		acme := a.Add("acme")
		n.Run("rollback", acme.Name, "v1", "--no-wake")
		for range 4 {
			a.Ship()
		}
		n.Stop()
		n.Start()
		check.Equal(t, "releases", a.Releases(), []string{"v1", "v2", "v3", "v5", "v6", "v7"})
		check.Equal(t, "timers while pinned", len(acme.Timers()), 1)
		a.Deploy()
		check.Equal(t, "timers after the pin", len(acme.Timers()), 0)
		check.Equal(t, "phase", acme.Status().Phase, lifecycle.PhaseAsleep)
	})
}

func TestRollbackOfOneInstanceRefusesWhatItCouldNotRun(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := n.Deploy("crm", fakenode.ByHold).WithInstances("acme")
		own, acme := all[0], all[1]
		check.Contains(t, n.Exits(1, "rollback", acme.Name), "no release that worked before v1")
		own.Deploy()
		check.Contains(t, n.Exits(1, "rollback", acme.Name, own.Ship()), "a rollback only goes back")
		check.Contains(t, n.Exits(2, "rollback", acme.Name, "--channel", "beta"), "leave out --channel")
		acme.TurnOn(acme.Own("fail"))
		own.FailsToDeploy()
		acme.TurnOff(acme.Own("fail"))
		check.Contains(t, n.Exits(1, "rollback", acme.Name, "v1"), "its good release, v2", "--force")
		acme.AssertDown(4)
		n.Run("rollback", acme.Name, "v1", "--force")
		acme.AssertServes("v1")
	})
}

func TestPreviewTokenCannotPinAPreviewToTheAppsRelease(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		n.Deploy("crm").Preview("pr")
		n.Bearer("ci", "--app", "crm", "--previews").Expect(http.StatusForbidden, http.MethodPost, "/v1/apps/crm/instances/pr/rollback", `{"release": "v1"}`)
	})
}

func TestDataIsRestoredAfterAPlainRollback(t *testing.T) {
	for _, subject := range []string{"crm", "crm/acme"} {
		for _, fails := range []bool{false, true} {
			t.Run(fmt.Sprint(subject, fails), func(t *testing.T) {
				fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
					acme := ledgers(n, []string{"acme"})[1]
					if fails {
						acme.TurnOn(acme.Own("migrate-fail"))
					}
					n.Try("", "deploy", acme.Dir)
					n.Run("rollback", subject)
					acme.AssertHas("-1", "")
					check.Contains(t, n.Exits(0, "rollback", subject, "--restore-data"), "crm/acme has its data of")
					acme.AssertHas("1", "")
					acme.AssertServes("v1")
				})
			})
		}
	}
}

func TestRestoreDoesNotReachBackPastAnEarlierPlainRollback(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		all := ledgers(n, []string{"acme"})
		own, acme := all[0], all[1]
		own.Deploy()
		own.Order("rollback")
		own.Store(2)
		acme.Store(2)
		acme.Order("sleep")
		own.TurnOn("migrate-fail@v3")
		own.FailsToDeploy()
		n.Run("rollback", "crm", "--restore-data")
		own.AssertHas("-1 2", "")
		acme.AssertHas("-1 2", "")
	})
}

func TestSignUpSinceTheDeployStaysWhileTheOthersAreRestored(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		own := ledgers(n, nil)[0]
		own.Deploy()
		late, unvisited := fakenode.Ledger{App: own.Add("late")}, own.Add("unvisited")
		late.Store(7)
		late.AwaitGood(2)

		done := check.Decode[types.Promoted](t, n.Run("rollback", "crm", "--restore-data", "--json"))
		if done.PinnedCount != 1 {
			t.Fatalf("%d instances stay, want 1", done.PinnedCount)
		}
		check.Contains(t, done.Pinned[0].Summary(), "crm/late stays on v2", "no snapshot", "`torpor rollback crm/late v1`")
		own.AssertHas("1", "")
		unvisited.AssertServes("v1")
		n.Stop()
		n.Start()
		late.AssertServes("v2")
		late.AssertHas("7", "")
		check.Contains(t, n.Exits(1, "retry", late.Name), "nothing to retry")

		own.Deploy()
		late.AssertServes("v3")
	})
}

func TestForceLiftsNoTenantsMarker(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		own := n.Deploy("crm", fakenode.ByHold)
		own.Configure(fakenode.ByHold, fakenode.Unsettling)
		own.Deploy("--detach")
		late := own.Add("late")
		late.AssertServes("v2")

		check.Contains(t, n.Exits(0, "rollback", "crm"), "crm/late stays on v2", "`torpor rollback crm/late v1 --force`")
		own.AssertServes("v1")
		late.AssertServes("v2")
		check.Contains(t, n.Exits(0, "rollback", "crm", "v1", "--force"), "crm/late stays on v2", "--force lifts no marker")
		check.Equal(t, "marker", late.Status().Marker, 2)
		late.AssertStory("start v2")

		n.Run("rollback", late.Name, "v1", "--force")
		late.AssertServes("v1")
		check.Equal(t, "pin", pinOf(late), 0)
	})
}

func TestTenantThatSleptThroughAReleaseTakesNobodyBackThatFar(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := n.Deploy("crm", fakenode.ByHold).WithInstances("acme")
		own, acme := all[0], all[1]
		acme.Order("sleep")
		own.Deploy()
		own.Deploy()
		acme.TurnOn(acme.Own("fail"))
		acme.AssertDown(3)
		acme.TurnOff(acme.Own("fail"))
		check.Contains(t, n.Exits(0, "rollback", "crm"), "crm/acme stays on v3")
		own.AssertServes("v2")
		acme.AssertDown(3)
		acme.Order("rollback")
		acme.AssertServes("v1")
	})
}

func TestRollbackThatFailsOnMigratedDataIsRepeatedWithARestore(t *testing.T) {
	for _, subject := range []string{"crm", "crm/acme"} {
		t.Run(subject, func(t *testing.T) {
			fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
				acme := ledgers(n, []string{"acme"})[1]
				acme.Deploy()
				acme.TurnOn(acme.Own("fail"))
				said := n.Exits(1, "rollback", subject)
				acme.TurnOff(acme.Own("fail"))
				for _, advice := range []string{said, acme.Order("status")} {
					check.Contains(t, advice, "`torpor rollback crm/acme v2`", "`torpor rollback crm/acme v1 --restore-data`")
					check.Lacks(t, advice, "add --restore-data")
				}

				check.Contains(t, n.Exits(0, "rollback", acme.Name, "--restore-data"), "crm/acme has its data of")
				acme.AssertHas("1", "")
				acme.AssertServes("v1")
			})
		})
	}
}

func TestRetryDoesNotEndAPinIfThatWouldLeaveTheInstanceDown(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		acme := n.Deploy("crm", fakenode.ByHold, `deploy.settle = "5s"`).WithInstances("acme")[1]
		acme.Deploy()
		n.Run("rollback", acme.Name, "--detach")
		acme.AwaitServing(1)
		acme.AssertServes("v1")
		check.Contains(t, n.Exits(1, "retry", acme.Name), "nothing was changed", "`torpor rollback crm/acme v2`")
		acme.AssertServes("v1")
		n.Run("rollback", acme.Name, "v2")
		acme.AssertServes("v2")

		acme.TurnOn(acme.Own("fail"))
		n.Exits(1, "rollback", acme.Name, "v1")
		check.Contains(t, n.Exits(1, "retry", acme.Name), "nothing was changed", "`torpor rollback crm/acme v2`")
		check.Equal(t, "pin", pinOf(acme), 1)
	})
}

func TestPinnedReleaseThatFailsOnOneTenantIsNotHaltedForTheOthers(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := n.Deploy("crm").WithInstances("acme", "bolt")
		own, acme, bolt := all[0], all[1], all[2]
		own.Deploy()
		acme.TurnOn(acme.Own("fail"))
		for _, advice := range []string{n.Exits(1, "rollback", acme.Name), acme.Order("status")} {
			check.Contains(t, advice, "`torpor rollback crm/acme v1 --retry`")
			check.Lacks(t, advice, "torpor promote")
			check.Lacks(t, advice, "halted")
		}
		acme.AssertServes("v2")
		bolt.Order("rollback")
		bolt.AssertServes("v1")

		check.Contains(t, n.Exits(0, "rollback", "crm"), "crm/acme stays on v2: v1 has failed on it")
		own.AssertServes("v1")
		acme.AssertServes("v2")
		acme.TurnOff(acme.Own("fail"))
		n.Run("rollback", acme.Name, "v1", "--retry")
		acme.AssertServes("v1")
	})
}
