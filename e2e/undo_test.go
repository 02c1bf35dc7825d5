package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const byAuto = `deploy.swap = "auto"`

// selfMigrating is an app that keeps SQLite in $DATA_DIR, and renames its one column as it starts.
const selfMigrating = `import os, sqlite3, sys
from flask import Flask, request
COLUMN, BROKEN = %q, %d
def connect(): return sqlite3.connect(os.environ["DATA_DIR"] + "/notes.db", isolation_level=None)
db = connect()
db.execute(f"CREATE TABLE IF NOT EXISTS notes ({COLUMN} INTEGER)")
old = db.execute("PRAGMA table_info(notes)").fetchone()[1]
if old != COLUMN: db.execute(f"ALTER TABLE notes RENAME COLUMN {old} TO {COLUMN}")
if BROKEN: sys.exit("it has migrated, and is broken")
app = Flask(__name__)
@app.post("/")
def store():
    connect().execute(f"INSERT INTO notes ({COLUMN}) VALUES (?)", (int(request.data),))
    return "stored"
app.run(os.environ["HOST"], int(os.environ["PORT"]))
`

func TestReleaseThatMigratesAsItStartsAndFailsIsUndoneWithNoSettings(t *testing.T) {
	t.Parallel()
	needPython(t, "flask, sqlite3")
	a := startNode(t).app("notes", `command = "python3 app.py"`)
	check.Write(t, a.dir, "app.py", fmt.Sprintf(selfMigrating, "n", 0))
	a.deploy()
	visitors := startSampler(t, 2, func(number int) reply { return a.post("/", strconv.Itoa(number)) })
	visitors.awaitServed()

	check.Write(t, a.dir, "app.py", fmt.Sprintf(selfMigrating, "number", 1))
	check.Contains(t, a.failsToDeploy(), "it has migrated, and is broken", "v1", "with its data as it was before")
	visitors.awaitServed()
	check.Write(t, a.dir, "app.py", fmt.Sprintf(selfMigrating, "serial", 0))
	a.deploy()
	visitors.awaitServed()

	var acknowledged []int
	for _, s := range visitors.stop() {
		served(t, s.reply)
		acknowledged = append(acknowledged, s.number)
	}
	slices.Sort(acknowledged)
	stored := querySQL(t, filepath.Join(a.dataDir(), "notes.db"), "SELECT json_group_array(serial ORDER BY serial) FROM notes")
	check.Equal(t, "rows", check.Decode[[]int](t, stored), acknowledged)
}

// notesApp deploys a selfMigrating app, and stores a row.
func (n *node) notesApp(settings ...string) *app {
	n.t.Helper()
	needPython(n.t, "flask, sqlite3")
	a := n.app("notes", append(settings, `command = "python3 app.py"`)...)
	check.Write(n.t, a.dir, "app.py", fmt.Sprintf(selfMigrating, "n", 0))
	a.deploy()
	served(n.t, a.post("/", "1"))
	return a
}

func (a *app) migratesAndFails() {
	a.t.Helper()
	check.Write(a.t, a.dir, "app.py", fmt.Sprintf(selfMigrating, "number", 1))
	check.Contains(a.t, a.failsToDeploy(), "with its data as it was before")
}

func TestReleaseIsUndoneOnAParkedInstanceThatHasMoved(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	a := c.nodes[0].notesApp(replicated, parksSoon)
	a.moveTo(c.nodes[0])
	a.order("sleep")
	eventually(t, "it is parked", func() bool { return a.status().Replication.Parked })
	a.moveTo(c.nodes[1])
	a.migratesAndFails()
	served(t, a.post("/", "2"))
}

func TestCopyAfterAnUndoIsOfTheGoodRelease(t *testing.T) {
	t.Parallel()
	a := startNode(t).notesApp(replicated)
	a.order("sleep")
	before := len(a.snapshots(snapshot.Asleep))
	a.migratesAndFails()
	a.order("sleep")
	copies := a.snapshots(snapshot.Asleep)
	check.Equal(t, "there is a new copy", len(copies) > before, true)
	check.Equal(t, "the release of the last", copies[len(copies)-1].Release, 1)
}

func TestDeployGoesOnAfterTheNodeIsKilledDuringItsSnapshot(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.database("db")
	web := n.deploy("web", needsDB, byAuto)
	stops := db.count("signal")
	db.turnOn("linger") // The snapshot waits for the database to stop.
	web.deploy("--detach")
	db.await("signal", stops+1)
	n.kill()
	db.turnOff("linger")

	n.start()
	web.assertServes("v2")
	check.Equal(t, "starts", web.story("start"), "start v1, start v2")
	check.Lacks(t, web.history(), "halt")
}

func TestDeployWaitsForTheRunsOfAnAppWithAHandshake(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("agent", `handshake.min_sleep = "5m"`, `deploy.drain = "1h"`)
	a.turnOn("running")
	deployed := a.node.begin("deploy", a.dir)
	a.await("read-3", 1)
	visit := a.beginVisit("/")
	a.awaitWaiting(1)
	check.Equal(t, "signals while it has a run", a.count("signal"), 0)
	a.turnOff("running")
	check.Equal(t, "the deploy's status", deployed().Status, 0)
	check.Equal(t, "the release that took the request", served(t, visit()).release(), "v2")
}
