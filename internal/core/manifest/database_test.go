package manifest

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestOnlyTheFirstDatabaseOfAKindHasTheUsualVariable(t *testing.T) {
	engines := map[name.App]Engine{"db": Postgres, "reports": MariaDB, "cache": Redis}
	m := Manifest{PlainEnv: new(false), Needs: []Need{{App: "api"}, {App: "db"}, {App: "reports"}, {App: "cache"}}}
	check.Equal(t, "variables", m.DatabaseVariables(func(app name.App) Engine { return engines[app] }),
		map[name.App]string{"db": "DATABASE_URL", "reports": "TORPOR_REPORTS_URL", "cache": "REDIS_URL"})
}
