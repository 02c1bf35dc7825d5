package instances_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestImportAddsAllRowsOrNone(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Deploy("blog", `hosts = ["www.example.com"]`)
		taken := check.Write(t, n.Dir, "taken.csv", "name,host\nacme,\nbolt,www.example.com\n")
		check.Contains(t, n.Exits(1, "instance", "import", "blog", taken), "taken.csv:3", "belongs to blog")
		check.Contains(t, n.Exits(2, "instance", "import", "blog", check.Write(t, n.Dir, "bad.csv", "name\nacme\nnot a name!\n")), "bad.csv:3")
		check.Equal(t, "instances", n.Instances(), []name.Instance{"blog"})

		sheet := check.Write(t, n.Dir, "sheet.csv", "\ufeffOur tenants;\r\n\r\nName;HOST\r\nacme;acme.example.com\r\n;\r\nbolt;\r\n")
		check.Equal(t, "output", n.Run("instance", "import", "blog", sheet), "added 2 instances to blog; 0 existed already\n")
		check.Equal(t, "output", n.Run("instance", "import", "blog", sheet), "added 0 instances to blog; 2 existed already\n")
		check.Equal(t, "instances", n.Instances(), []name.Instance{"blog", "blog/acme", "blog/bolt"})
		check.Equal(t, "instance", fakenode.Served(t, n.Get("acme.example.com")).Body, "blog/acme")
	})
}

func TestOneCallMakesATenantWithItsSecretsAndHosts(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("crm", fakenode.KeepsFiles, fakenode.Migrating, `instance_host = "{instance}.crm.example"`)
		a.Host = "crm.example"
		tenant := a.Instance("acme")
		change := types.InstanceChange{Env: map[string]string{"PLAN": "pro"}, Hosts: []name.Host{"crm.acme.example"}}
		for _, created := range []bool{true, false} {
			saved, err := n.API().SaveInstance(t.Context(), "crm/acme", change, true)
			check.OK(t, err)
			check.Equal(t, "created", saved.Created, created)
			for _, tenant.Host = range []string{"acme.crm.example", "crm.acme.example"} {
				check.Equal(t, "its plan", tenant.Variable("PLAN"), "pro")
			}
		}
		tenant.AssertHistory("migrate wake")

		change.Env["PLAN"] = "max"
		_, err := n.API().SaveInstance(t.Context(), "crm/rival", change, true)
		check.Contains(t, fmt.Sprint(err), "belongs to crm/acme")
		check.Equal(t, "a secret from the call that was refused", a.Add("rival").Variable("PLAN"), "")
	})
}

func TestHostConflictNamesTheOwner(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", `hosts = ["www.example.com"]`)
		acme := a.Add("acme", "--add-host", "acme.example.com")
		check.Contains(t, n.Exits(1, "deploy", n.App("shop", `hosts = ["WWW.example.com"]`).Dir), "www.example.com, which belongs to blog")
		check.Contains(t, n.Exits(1, "instance", "add", "blog/b", "--add-host", "acme.example.com"), "belongs to blog/acme")
		check.Equal(t, "instances", n.Instances(), []name.Instance{"blog", "blog/acme"})

		n.Run("instance", "set", acme.Name, "--remove-host", "acme.example.com")
		fakenode.Answered(t, n.Get("acme.example.com"), http.StatusNotFound, "unknown-host")
		a.Add("b", "--add-host", "acme.example.com")
		check.Equal(t, "new owner", fakenode.Served(t, n.Get("acme.example.com")).Body, "blog/b")
	})
}

func TestMoveToAnOlderChannelHeedsMigrations(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Migrating)
		n.Run("promote", "blog", "v1", "--channel", "old")
		a.TurnOn("migrate-fail")
		a.FailsToDeploy()
		check.Contains(t, n.Exits(1, "instance", "set", "blog", "--channel", "old"), "may have migrated", "nothing was changed")

		a.TurnOff("migrate-fail")
		a.Order("retry")
		check.Contains(t, n.Exits(0, "instance", "set", "blog", "--channel", "old"), "the migration of v2 is not undone")
	})
}
