package settings_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

const isDatabase = `database.engine = "postgres"`

func TestOnlyADatabaseThatTheTokenCoversCanBeAttached(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Database("db", isDatabase)
		n.Sleeper("api")
		n.Sleeper("shop").WithInstances("acme")
		for want, args := range map[string][]string{
			"there is no database api":     {"shop", "database.attached=api"},
			"there is no database missing": {"shop", "database.attached=missing"},
			"is for a whole app":           {"shop/acme", "database.attached=db"},
			"name the app":                 {"--node", "database.attached=db"},
			"cannot have one attached":     {"db", "database.attached=db"},
		} {
			check.Contains(t, n.Exits(2, append([]string{"config", "set"}, args...)...), want, "nothing was changed")
		}
		limited := n.Bearer("ci", "--role", "deployer", "--app", "shop")
		check.Contains(t, limited.Exits(1, "config", "set", "shop", "database.attached=db"), "this token does not cover")
		check.Equal(t, "the setting", setting(t, n, "shop", "database.attached"), "default none")
	})
}

func TestDatabaseCannotBeAttachedToAProject(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Database("db", isDatabase)
		n.Deploy("shop", `project = "shop"`, `command = []`)
		check.Contains(t, n.Exits(2, "db", "create", "postgres", "db", "--for", "shop"), "name the service")
		check.Equal(t, "the setting", setting(t, n, "shop", "database.attached"), "default none")
	})
}

func TestAttachedDatabaseCannotBeRemovedUntilItIsDetached(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Database("db", isDatabase)
		n.Database("reports", isDatabase)
		n.Run("env", "set", "shop", "DATABASE_URL=postgres://elsewhere")
		first := n.Try("", "db", "create", "postgres", "db", "--for", "shop")
		check.Contains(t, first.Stdout+first.Stderr, "db exists", "shop has not been deployed yet", "until `torpor env unset shop DATABASE_URL`")
		check.Contains(t, n.Run("db", "create", "postgres", "reports", "--for", "shop"), "$REPORTS_URL")
		check.Contains(t, n.Exits(1, "app", "rm", "db"), "torpor db detach db --for shop")

		n.Run("db", "detach", "db", "--for", "shop")
		check.Equal(t, "the setting", setting(t, n, "shop", "database.attached"), `app ["reports"]`)
		check.Contains(t, n.Exits(1, "db", "detach", "db", "--for", "shop"), "is not attached")
		n.Run("app", "rm", "db")
	})
}

func TestDeployMovesTheUsualVariableOnlyIfItsManifestSaysSo(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Database("db", isDatabase)
		n.Database("reports", isDatabase)
		n.Run("db", "create", "postgres", "db", "--for", "shop")
		refuses := func(needs, want string) {
			t.Helper()
			check.Contains(t, n.Exits(1, "deploy", n.App("shop", needs).Dir), want, `as = "database"`, "nothing was changed")
		}
		refuses(`needs = ["reports"]`, "DATABASE_URL would move from db to reports")
		n.Deploy("shop")
		refuses(`needs = ["reports"]`, "DATABASE_URL would move from db to reports")
		n.Deploy("shop", `needs = ["db", "reports"]`)
		refuses(`needs = ["reports", "db"]`, "DATABASE_URL would move from db to reports")
		n.Deploy("shop", `needs = [{ app = "reports", as = "database" }]`)
		refuses(`needs = []`, "DATABASE_URL would move from reports to db")
		n.Run("rollback", "shop")
	})
}

func TestAttachingNamesTheVariableThatTheAppGets(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		for _, db := range []string{"db", "reports", "database"} {
			n.Database(db, isDatabase)
		}
		n.Sleeper("shop", fakenode.NeedsDB)
		check.Contains(t, n.Run("db", "create", "postgres", "reports", "--for", "shop"), "gets $REPORTS_URL")
		check.Contains(t, n.Run("db", "create", "postgres", "reports", "--for", "shop"), "gets $REPORTS_URL")
		check.Contains(t, n.Run("db", "create", "postgres", "db", "--for", "shop"), "gets $DATABASE_URL")
		check.Contains(t, n.Exits(1, "db", "create", "postgres", "database", "--for", "shop"), "would move from db to database", "use another name")
		n.Sleeper("blog", `env.DATABASE_URL = "sqlite:///blog.db"`)
		check.Contains(t, n.Run("db", "create", "postgres", "db", "--for", "blog"), "gets $DB_URL")
	})
}

func TestBadDatabaseCommandChangesNothing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Database("db", isDatabase)
		shop := n.Sleeper("shop")
		for want, args := range map[string][]string{
			"use postgres, mariadb or redis": {"create", "oracle", "x", "--for", "shop"},
			"use mariadb":                    {"create", "mysql", "x", "--for", "shop"},
			"as in --for blog":               {"create", "redis", "x"},
			"needs another name":             {"create", "redis", "shop", "--for", "shop"},
			"--image is":                     {"create", "redis", "x", "--for", "shop", "--image", "a\nuser = 'root'"},
			"shop is not a database":         {"dump", "shop"},
			"the dump is empty":              {"import", "db"},
		} {
			check.Contains(t, n.Exits(2, append([]string{"db"}, args...)...), want)
		}
		check.Contains(t, n.Exits(1, "db", "create", "redis", "shop", "--for", "blog"), "not a Redis database")
		check.Contains(t, n.Exits(1, "db", "create", "postgres", "db", "--for", "shop", "--image", "postgres:16"), "db exists")
		check.Contains(t, n.Exits(1, "db", "shell", "db/acme"), "when that instance first starts")
		check.Equal(t, "the releases", shop.Releases(), []string{"v1"})
	})
}
