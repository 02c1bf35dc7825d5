package detect

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// Database is a database that a project seems to need.
type Database struct {
	Engine  manifest.Engine `json:"engine"`
	Title   string          `json:"title"`   // such as "PostgreSQL"
	Command string          `json:"command"` // the command that makes it
}

// drivers has, for each engine, the packages of any language that connect to it, and its names in a framework's configuration.
var drivers = []struct {
	engine                  manifest.Engine
	title, suffix           string
	packages, configuration string
}{
	{
		manifest.Postgres, "PostgreSQL", "db",
		"psycopg psycopg2 psycopg2-binary asyncpg pg8000 pg postgres pg-promise lib/pq jackc/pgx ext-pgsql ext-pdo_pgsql", "postgresql postgres pgsql postgis",
	},
	{
		manifest.MariaDB, "MariaDB", "db",
		"mysqlclient pymysql mysql-connector-python aiomysql mariadb mysql mysql2 trilogy ext-mysqli ext-pdo_mysql", "mysql mysql2 mariadb trilogy",
	},
	{manifest.Redis, "Redis", "redis", "redis django-redis rq django-rq arq ioredis bullmq bull sidekiq resque go-redis asynq predis ext-redis", ""},
}

// configuredEngine matches the engine in Prisma's schema, Rails's database.yml and Laravel's .env.example.
var configuredEngine = regexp.MustCompile(`(?m)^\s*(?:provider\s*=|adapter:|DB_CONNECTION=)\s*"?(\w+)`)

// suggestDatabases adds a database for each kind of URL that the project's packages or configuration call for.
func (pl *plan) suggestDatabases(p *project) {
	if pl.command == "" && pl.dockerfile == "" && len(pl.workers) == 0 {
		return
	}
	var lists string
	for _, e := range ecosystems {
		lists += dependencies(p, e.lists) + "\n" + imports(p.code(e.extension)) + "\n"
	}
	var configured []string
	for _, match := range configuredEngine.FindAllStringSubmatch(p.text("prisma/schema.prisma", "config/database.yml", ".env.example"), -1) {
		configured = append(configured, match[1])
	}
	for _, d := range drivers {
		isListed := slices.ContainsFunc(strings.Fields(d.packages), func(pkg string) bool { return names(lists, pkg) })
		isConfigured := slices.ContainsFunc(strings.Fields(d.configuration), func(word string) bool { return slices.Contains(configured, word) })
		isTaken := slices.ContainsFunc(pl.databases, func(db Database) bool { return db.Engine.Variable() == d.engine.Variable() })
		if (isListed || isConfigured) && !isTaken {
			command := fmt.Sprintf("torpor db create %s %s --for %s", d.engine, Name(fmt.Sprintf("%.56s-%s", p.app, d.suffix)), p.app)
			pl.databases = append(pl.databases, Database{Engine: d.engine, Title: d.title, Command: command})
		}
	}
}
