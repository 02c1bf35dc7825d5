package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// ask runs a database's own client, and returns what it printed.
func ask(t *testing.T, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return strings.TrimSpace(string(output))
}

// postgres deploys PostgreSQL as the app db, and returns where its programs are.
func (n *node) postgres(settings ...string) (db *app, bin string, query func(sql string) string) {
	t := n.t
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // The pattern is valid.
	require.Part(t, len(servers) > 0, "PostgreSQL")
	bin = filepath.Dir(servers[0])
	address := n.freeAddress()
	n.run("env", "set", "db", "PASSWORD=secret")
	db = n.sleeper("db", append(settings, publishes(address), `stop.signal = "INT"`, fmt.Sprintf(`command = '''
		test -d $DATA_DIR/pg || {
			echo "$PASSWORD" > $DATA_DIR/password
			%[1]s/initdb -D $DATA_DIR/pg -U postgres -A scram-sha-256 --pwfile $DATA_DIR/password --no-sync
		}
		exec %[1]s/postgres -D $DATA_DIR/pg -h $HOST -p $PORT -k ""'''`, bin))...)
	query = func(sql string) string {
		return ask(t, bin+"/psql", "-XAtq", "postgres://postgres:secret@"+address+"/postgres", "-c", sql)
	}
	return db, bin, query
}

func TestPostgreSQLSleepsAndWakesForItsClientAndForAnApp(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db, bin, query := n.postgres(idlesSoon)
	n.deploy("web", needsDB, idlesSoon, `env.PGPASSWORD = "secret"`,
		fmt.Sprintf(`deploy.migrate = '%s/psql -X -h $DB_HOST -p $DB_PORT -U postgres -c "create table notes (n int)"'`, bin))
	db.awaitPhase(lifecycle.PhaseAsleep)
	query("insert into notes values (42)")
	db.awaitPhase(lifecycle.PhaseAsleep)
	check.Equal(t, "row", query("select n from notes"), "42")

	n.run("env", "set", "db", "KEY=new")
	check.Equal(t, "row after a swap", query("select n from notes"), "42")
	check.Lacks(t, db.order("logs"), "postmaster.pid")
	check.Lacks(t, db.history(), "fail")
}

func TestRedisSleepsAndWakesForItsClient(t *testing.T) {
	t.Parallel()
	require.Part(t, check.Exists("/usr/bin/redis-server"), "Redis")
	n := startNode(t)
	address := n.freeAddress()
	cache := n.deploy("cache", publishes(address), idlesSoon,
		`command = "exec redis-server --bind $HOST --port $PORT --dir $DATA_DIR --save 60 1"`)
	cache.awaitPhase(lifecycle.PhaseAsleep)
	check.Equal(t, "reply", ask(t, "redis-cli", "-u", "redis://"+address, "set", "answer", "42"), "OK")
	cache.awaitPhase(lifecycle.PhaseAsleep)
	check.Equal(t, "reply", ask(t, "redis-cli", "-u", "redis://"+address, "get", "answer"), "42")
	cache.awaitPhase(lifecycle.PhaseAsleep)
	cache.assertHistory("wake sleep wake sleep wake sleep")
}
