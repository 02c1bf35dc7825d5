package manifest

import (
	"slices"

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
