package deploy_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestRehearsalReportsEveryFailureAndChangesNothing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		all := ledgers(n, []string{"a", "b", "c"}, fakenode.KeepsFiles)
		own, unvisited := all[0], all[0].Add("unvisited")
		all[1].Order("sleep")
		n.Run("env", "set", "crm", "NEW=1", "--stage")
		for _, bad := range all[1:3] {
			bad.TurnOn(bad.Own("migrate-fail"))
		}
		done := n.Try("", "deploy", own.Dir, "--rehearse")
		check.Equal(t, "exit status", done.Status, 1)
		check.Contains(t, done.Stdout, "crm/a: its migration failed", "crm/b: its migration failed", "told to fail")
		check.Contains(t, done.Stderr, "passed on 3 of 5 instances, failed on 2", "] 5 of 5, 2 failed")

		check.Equal(t, "phase of the sleeper", all[1].Status().Phase, lifecycle.PhaseAsleep)
		unvisited.AssertHistory("")
		for _, l := range all {
			l.AssertHas("1", "")
			l.AssertServes("v1")
			check.Equal(t, "snapshots", len(l.Snapshots(snapshot.Export)), 0)
			l.TurnOff(l.Own("migrate-fail"))
		}
		check.Equal(t, "staged secret", own.Variable("NEW"), "")
		for pattern, want := range map[string]int{"seeds/*": 0, "data/*": 4, "views/*": 4} {
			left, _ := filepath.Glob(filepath.Join(n.State(), "apps", "crm", pattern))
			check.Equal(t, pattern, len(left), want)
		}

		check.Contains(t, n.Run("promote", "crm", "v2", "--rehearse"), "passed on 5 of 5", "`torpor promote crm v2` deploys it")
		n.Run("promote", "crm", "v2")
		own.AssertHas("-1", "")
		first, _, _ := strings.Cut(n.Run("promote", "crm", "v2", "--rehearse", "--json"), "\n")
		check.Equal(t, "outcome once migrated", check.Decode[types.Rehearsed](t, first), types.Rehearsed{Instance: "crm", Total: 5, Outcome: types.RehearsalSkipped})
	})
}

func TestRehearsalGivesAMigrationTheTimeThatADeployWould(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("crm", fakenode.Migrating, `deploy.hold_timeout = "30s"`)
		a.TurnOn("migrate-hold")
		check.Contains(t, n.Try("", "deploy", a.Dir, "--rehearse").Stdout, "longer than deploy.hold_timeout, 30s")
		check.Equal(t, "processes", len(n.PIDs()), 1)
	})
}

func TestRehearsalIsRefusedWhereTheDataCannotBeCopied(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Database("db")
		a := n.Deploy("crm")
		check.Contains(t, a.FailsToDeploy("--rehearse"), "no deploy.migrate")
		a.Configure(fakenode.Migrating, `mount = [{ source = "/srv/shared" }]`)
		check.Contains(t, a.FailsToDeploy("--rehearse"), "the mount /srv/shared")
		a.Configure(fakenode.Migrating, fakenode.NeedsDB)
		check.Contains(t, n.Exits(1, "promote", "crm", a.Ship(), "--rehearse"), "the dependency db")

		a.Configure(fakenode.Migrating, `env.LOCAL = "sqlite:///crm.db"`)
		a.Deploy("--rehearse")
		n.Run("env", "set", a.Add("acme").Name, "STORE=postgres://user:hunter2@db.example/crm", "--stage")
		said := a.FailsToDeploy("--rehearse")
		check.Contains(t, said, "the variable STORE of crm/acme names a database server")
		check.Lacks(t, said, "hunter2")
	})
}
