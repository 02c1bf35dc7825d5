package deploy_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func instancesByRelease(t *testing.T, n *fakenode.Node) (counts []int) {
	for _, r := range check.Decode[[]types.Release](t, n.Run("releases", "crm", "--json")) {
		counts = append(counts, r.Instances)
	}
	return counts
}

func TestToleratedFailuresAreAllReportedAndHaltNobodyElse(t *testing.T) {
	for _, tolerate := range []string{`2`, `"40%"`} {
		t.Run(tolerate, func(t *testing.T) {
			fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
				all := n.Deploy("crm", fakenode.Migrating, "deploy.tolerate = "+tolerate).WithInstances("a", "b", "c", "d")
				for _, bad := range all[1:3] {
					bad.TurnOn(bad.Own("migrate-fail"))
				}
				all[4].Order("sleep")
				done := n.Try("", "deploy", all[0].Dir)
				check.Equal(t, "exit status", done.Status, 0)
				check.Contains(t, done.Stderr, "crm/a: v2 did not start", "`torpor rollback crm/a v1", "crm/b: v2 did not start", "told to fail")
				check.Contains(t, done.Stdout, "settled on 2, and failed on 2", "1 sleeping instance has yet to run it")
				n.Kill()
				n.Start()
				all[1].AssertDown(2)
				check.Equal(t, "halts", len(all[1].EventsOf(lifecycle.Halted)), 0)

				all[1].TurnOff(all[1].Own("migrate-fail"))
				all[1].Order("retry")
				check.Contains(t, n.Exits(1, "retry", all[2].Name), "crm/b is down")
				all[4].TurnOn(all[4].Own("migrate-fail"))
				all[4].AssertDown(2)
				check.Equal(t, "tolerated, as one of the two has recovered", all[4].Status().Halt.Tolerated, true)
			})
		})
	}
}

func TestOneFailureTooManyHaltsTheRollout(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := n.Deploy("crm", "deploy.tolerate = 2").WithInstances("a", "b", "c", "d")
		all[0].TurnOn("fail@v2")
		said := all[0].FailsToDeploy()
		check.Contains(t, said, "The rollout is halted")
		check.Equal(t, "instances that tried it", len(all.Started("v2")), 3)
		for _, failed := range all.Started("v2") {
			check.Contains(t, said, failed.Name+": v2 did not start")
			failed.AssertServes("v1")
		}
	})
}

func TestReleaseThatFailsWhereverItIsTriedIsNoSuccess(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("crm", "deploy.tolerate = 5")
		a.TurnOn("fail@v2")
		check.Contains(t, a.FailsToDeploy(), "failed on every instance that tried it")
		check.Contains(t, n.Exits(1, "promote", "crm", "v2"), "v2 did not start")
	})
}

func TestHaltReportsTheOtherFailuresThatWereUnderWay(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := n.Deploy("crm", "deploy.concurrency = 2", `ready.timeout = "5s"`).WithInstances("a", "b")
		all[1].TurnOn(all[1].Own("unready"))
		all[2].TurnOn(all[2].Own("fail"))
		check.Contains(t, all[0].FailsToDeploy(), "crm/a: v2 did not start", "crm/b: v2 did not start")
	})
}

func TestHaltLetsAnotherTenantFinishItsMigration(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := n.Deploy("crm", fakenode.Migrating, "deploy.concurrency = 2").WithInstances("slow", "bad")
		slow, bad := all[1], all[2]
		slow.TurnOn(slow.Own("migrate-hold"))
		bad.TurnOn(bad.Own("migrate-fail"))
		n.Run("deploy", all[0].Dir, "--detach")
		time.Sleep(20 * time.Second)
		bad.AssertDown(2)
		slow.TurnOff(slow.Own("migrate-hold"))
		slow.AssertServes("v2")
		time.Sleep(time.Minute)
		check.Equal(t, "its good release", slow.Status().Good, 2)
	})
}

// sleepers adds tenants that have run v1 and are asleep.
func sleepers(a *fakenode.App, count int) (all fakenode.Group) {
	var locals []string
	for i := range count {
		locals = append(locals, fmt.Sprintf("t%02d", i))
	}
	all = a.WithInstances(locals...)[1:]
	all.Sleep()
	return all
}

func TestEagerDeployMigratesEverySleeperAndLetsItSleepAgain(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("crm", fakenode.Migrating)
		tenants := append(sleepers(a, 40), a.Add("unvisited"))
		stopped := a.Add("stopped")
		stopped.Order("stop")
		a.Configure(fakenode.Migrating, "deploy.concurrency = 8", `deploy.settle = "5s"`)
		check.Contains(t, n.Run("deploy", a.Dir), "settled on 1;", "42 sleeping instances have yet to run it", "`torpor promote crm v2 --eager`")
		check.Equal(t, "instances by release", instancesByRelease(t, n), []int{40, 1})

		deploy := n.Begin("promote", "crm", "v2", "--eager")
		tenants[0].AwaitServing(2)
		a.TurnOn("migrate-hold")
		time.Sleep(10 * time.Second)
		check.Equal(t, "processes, with the default instance's server", len(n.PIDs()), 8+1)
		progress, err := n.API().Progress(t.Context(), types.ProgressQuery{App: "crm", Channel: "stable", Since: time.Now()})
		check.OK(t, err)
		check.Equal(t, "pending", progress.Pending, 40)
		a.TurnOff("migrate-hold")
		time.Sleep(2 * time.Second)
		check.Equal(t, "processes while they settle", len(n.PIDs()), 32+1)

		check.Equal(t, "exit status", deploy.Wait().Status, 0)
		check.Contains(t, deploy.Printed(), "] 42 of 43", "settled on 42;")
		check.Equal(t, "instances by release", instancesByRelease(t, n), []int{0, 42})
		late := a.Add("late")
		time.Sleep(10 * time.Second)
		for _, tenant := range append(tenants, late) {
			check.Equal(t, "phase of "+tenant.Name, tenant.Status().Phase, lifecycle.PhaseAsleep)
		}
		late.AssertHistory("")
	})
}

func TestEagerDeployGoesOnAfterARestartAndTriesEachInstanceOnce(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("crm", fakenode.Migrating, "deploy.tolerate = 1")
		tenants, bad := sleepers(a, 3), a.Add("bad")
		bad.TurnOn(bad.Own("migrate-fail"))
		a.TurnOn("migrate-hold")
		a.Deploy("--eager", "--detach")
		n.Stop()
		a.TurnOff("migrate-hold")
		n.Start()
		for _, tenant := range tenants {
			tenant.AwaitGood(2)
		}
		time.Sleep(time.Hour)
		n.Stop()
		n.Start()
		time.Sleep(time.Minute)
		check.Equal(t, "migrations of the one that fails", bad.Count("migrate"), 1)
	})
}

func TestEagerDeployStopsAtAHalt(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("crm", fakenode.Migrating)
		tenants := append(sleepers(a, 3), a.Add("unvisited"))
		tenants[1].TurnOn(tenants[1].Own("migrate-fail"))
		check.Contains(t, a.FailsToDeploy("--eager"), "crm/t01 is down")
		time.Sleep(time.Minute)
		migrated := slices.DeleteFunc(tenants, func(a *fakenode.App) bool {
			return a.Story("migrate") != "migrate v1, migrate v2" && a.Story("migrate") != "migrate v2"
		})
		check.Equal(t, "tenants that tried it", len(migrated), 2)
	})
}
