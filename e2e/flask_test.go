package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	// ledgerServer is given the column that it writes to, which exists in one schema only.
	ledgerServer = `import os, sqlite3
from flask import Flask, request

app = Flask(__name__)

@app.route("/", methods=["GET", "POST"])
def index():
    if request.method == "POST":
        db = sqlite3.connect(os.environ["DATA_DIR"] + "/ledger.db", timeout=60)
        with db:
            db.execute("INSERT INTO writes (%s) VALUES (?)", [int(request.get_data())])
        db.close()
    return "ok", {"App-Release": os.environ["TORPOR_RELEASE"]}

app.run(host=os.environ["HOST"], port=int(os.environ["PORT"]))
`
	// ledgerMigration is given all the migration steps so far. It applies the steps
	// that are due in one transaction.
	ledgerMigration = `import os, sqlite3

steps = %s
db = sqlite3.connect(os.environ["DATA_DIR"] + "/ledger.db", isolation_level=None)
db.execute("BEGIN IMMEDIATE")
for step in steps[db.execute("PRAGMA user_version").fetchone()[0]:]:
    db.execute(step)
db.execute(f"PRAGMA user_version = {len(steps)}")
if os.path.exists(os.environ["SWITCHES"] + "/migrate-fail"):
    raise RuntimeError("the migration met bad data")
db.execute("COMMIT")
`
)

// writeLedger writes a version of the Flask app, whose numbers are in the last of the columns.
func (a *app) writeLedger(columns ...string) {
	a.t.Helper()
	steps := []string{fmt.Sprintf("CREATE TABLE writes (%s INTEGER NOT NULL)", columns[0])}
	for i, column := range columns[1:] {
		steps = append(steps, fmt.Sprintf("ALTER TABLE writes RENAME COLUMN %s TO %s", columns[i], column))
	}
	check.Write(a.t, a.dir, "migrate.py", fmt.Sprintf(ledgerMigration, `["`+strings.Join(steps, `", "`)+`"]`))
	check.Write(a.t, a.dir, "app.py", fmt.Sprintf(ledgerServer, columns[len(columns)-1]))
}

func TestFlaskOnSQLiteKeepsEveryAcknowledgedWriteThroughMigrations(t *testing.T) {
	t.Parallel()
	needPython(t, "flask, sqlite3")
	n := startNode(t)
	a := n.app("ledger", `command = "python3 app.py"`, `deploy.migrate = "python3 migrate.py"`, `deploy.settle = "100ms"`)
	a.writeLedger("n")
	a.deploy()
	visitors := startSampler(t, 2, func(number int) reply { return a.post("/", strconv.Itoa(number)) })
	awaitServedBy := func(release string) {
		t.Helper()
		visitors.await(release+" takes a write", func(r reply) bool { return r.isServed() && r.release() == release })
	}
	isDown := func(r reply) bool { return r.status == http.StatusServiceUnavailable && r.reason() == "down" }
	awaitServedBy("v1")

	a.writeLedger("n", "number")
	a.deploy()
	awaitServedBy("v2")

	a.writeLedger("n", "number", "serial")
	a.turnOn("migrate-fail")
	broken := time.Now()
	check.Contains(t, a.failsToDeploy(), "the migration met bad data", "ledger is down", "torpor rollback ledger v2")
	visitors.await("a write is refused", isDown)
	check.Contains(t, n.exits(1, "promote", "ledger", "v2"), "may have migrated")
	n.assertNothingRuns()
	a.order("rollback")
	awaitServedBy("v2")

	check.Contains(t, n.exits(1, "promote", "ledger", "v3", "--retry"), "ledger is down")
	visitors.await("a write is refused again", isDown)
	a.turnOff("migrate-fail")
	a.order("retry")
	repaired := time.Now()
	awaitServedBy("v3")

	var acknowledged []int
	for _, s := range visitors.stop() {
		if s.isServed() {
			acknowledged = append(acknowledged, s.number)
		} else if !isDown(s.reply) || s.ended.Before(broken) || s.sent.After(repaired) {
			t.Errorf("write %d: %v", s.number, s.reply)
		}
	}
	slices.Sort(acknowledged)
	stored := querySQL(t, filepath.Join(a.dataDir(), "ledger.db"), "SELECT json_group_array(serial ORDER BY serial) FROM writes")
	check.Equal(t, "stored writes", check.Decode[[]int](t, stored), acknowledged)
}
