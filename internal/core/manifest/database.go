package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Database says that an app is a database, or which databases it uses.
type Database struct {
	// Engine, unless empty, says that the app is a database of this kind. The node then gives each of its
	// instances a password, and gives the instance's dependents a URL with that password.
	Engine Engine `toml:"engine" json:"engine,omitempty"`
	// Attached lists databases to add to [Manifest.Needs]. Unlike needs it is a [Setting], so it lasts across deploys.
	Attached []name.App `toml:"attached" json:"attached,omitempty"`
}

// AttachedDatabases is the setting that `torpor db create` changes.
const AttachedDatabases Setting = "database.attached"

// Attached returns the databases that a layer attaches.
func (l Layer) Attached() []name.App {
	if l[AttachedDatabases] == "" {
		return nil
	}
	m, err := AttachedDatabases.load(l[AttachedDatabases])
	if err != nil { // Such a value is passed over wherever the layer is applied.
		return nil
	}
	return m.Database.Attached
}

// Engine is a kind of database server.
type Engine string

// The engines.
const (
	Postgres Engine = "postgres"
	MariaDB  Engine = "mariadb"
	Redis    Engine = "redis"
)

// Variable returns the name under which apps usually look for the engine's URL.
func (e Engine) Variable() string {
	if e == Redis {
		return "REDIS_URL"
	}
	return "DATABASE_URL"
}

// URL returns where to connect to a database of this engine. address is HOST:PORT, and password needs no escaping.
func (e Engine) URL(address, password string) string {
	switch e {
	case Postgres: // Some drivers insist on TLS unless they are told otherwise.
		return "postgresql://postgres:" + password + "@" + address + "/app?sslmode=disable"
	case MariaDB:
		return "mysql://app:" + password + "@" + address + "/app"
	default:
		return "redis://default:" + password + "@" + address + "/0"
	}
}

// EngineOf returns the engine of an app, or "" if the app is not a database.
type EngineOf func(name.App) Engine

// UsualDatabase returns the need whose URL is in variable, which is an [Engine.Variable]. That is the database
// whose own NAME_URL it is, or else the first of its kind. It returns the zero Need if there is none.
func (m *Manifest) UsualDatabase(variable string, engineOf EngineOf) (first Need) {
	for _, need := range m.Needs {
		switch engine := engineOf(need.App); {
		case engine == "":
		case m.PrefixOf(need)+"URL" == variable:
			return need
		case first.App == "" && engine.Variable() == variable:
			first = need
		}
	}
	return first
}

// DatabaseVariables returns the variable in which the app finds the URL of each of its databases.
func (m *Manifest) DatabaseVariables(engineOf EngineOf) map[name.App]string {
	variables := make(map[name.App]string)
	for _, need := range m.Needs {
		engine := engineOf(need.App)
		if engine == "" {
			continue
		}
		variables[need.App] = m.PrefixOf(need) + "URL"
		usual := engine.Variable()
		if _, isOverridden := m.Env[usual]; !isOverridden && m.UsualDatabase(usual, engineOf).App == need.App {
			variables[need.App] = usual
		}
	}
	return variables
}

// CheckDatabasesStay refuses m as the successor of old if DATABASE_URL or REDIS_URL would name
// another database, unless m asks for that with as = "database" or as = "redis".
func (m *Manifest) CheckDatabasesStay(old *Manifest, engineOf EngineOf) error {
	for _, variable := range []string{Postgres.Variable(), Redis.Variable()} {
		from, to := old.UsualDatabase(variable, engineOf), m.UsualDatabase(variable, engineOf)
		alias := strings.ToLower(strings.TrimSuffix(variable, "_URL"))
		if from.App == "" || to.App == "" || from.App == to.App || to.As == alias {
			continue
		}
		keep := fmt.Sprintf("begin the needs with { app = %q, as = %q }", from.App, alias)
		if to.Name() == alias { // Two needs cannot have one name.
			keep = "use another name than " + alias
		}
		return fault.Conflict.Errorf("%s would move from %s to %s: to keep it, %s; to move it, begin the needs with { app = %[3]q, as = %[5]q }",
			variable, from.App, to.App, keep, alias)
	}
	return nil
}

// needAttached adds the attached databases to the needs. It leaves the old slice unchanged, because copies of a manifest share it.
func (m *Manifest) needAttached() {
	for _, app := range m.Database.Attached {
		if app != m.Name && !slices.ContainsFunc(m.Needs, func(need Need) bool { return need.App == app }) {
			m.Needs = append(slices.Clip(m.Needs), Need{App: app})
		}
	}
}

func (m *Manifest) checkDatabase() error {
	const engine key = "database.engine"
	for i, app := range m.Database.Attached {
		if _, err := name.ParseApp(string(app)); err != nil {
			return key(AttachedDatabases).item(i).wrap(err)
		}
	}
	switch {
	case len(m.Database.Attached) > 0 && m.checkNeeds() != nil:
		return m.checkNeeds()
	case m.Database.Engine == "":
		return nil
	case len(m.TCP) == 0 || m.Serves():
		return engine.errorf(`is for an app that serves no HTTP: give it a [[tcp]] for its port, and listen = "none"`)
	}
	return checkChoice(engine, m.Database.Engine, Postgres, MariaDB, Redis)
}
