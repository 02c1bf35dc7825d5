// Package fakenode runs a node inside a test, on the fake time of [synctest].
//
// The stores, the workspace, the supervisor, the edge, the API and the command line are the real ones.
// Connections are in memory, and a launch is a goroutine that a test steers with switches (see [App.TurnOn]).
// So a test of a rule or a message takes milliseconds, even if it spans days.
//
// What needs the kernel belongs in package e2e: real processes, users, signals, TLS, containers,
// replication, upgrades and clusters. The edge takes requests as it does from another node, and so
// applies no access rules. The ports to dependencies are opened, but carry nothing.
//
// Import this package from an external test package, such as deploy_test, or there will be an import cycle.
package fakenode

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// waitTimeout bounds every wait, in fake time.
const waitTimeout = 90 * time.Second

// Config holds what a test may change about its node. The zero value is a node with the default settings.
type Config struct {
	KeepReleases int
	// SlowStart is how long each start-up takes between adopting launches and being able to wake their dependencies.
	SlowStart time.Duration
	// CallsPeer, unless nil, hears of each call to another node, which then fails. The
	// node makes such calls only once a test has put another node in its catalog.
	CallsPeer func()
	// Program, unless nil, is what every launch runs in place of the scripted app. Its output is
	// collected only when it ends, which spares a long simulation millions of polls.
	Program Program
}

// Node is a series of nodes on one state directory and one machine. Its own commands come from the node's owner.
type Node struct {
	Caller
	Dir string // holds the state directory and apps' sources

	cfg      Config
	machine  *machine
	switches switches
	log      buffer
	commands sync.WaitGroup // the goroutines of commands and visitors

	mu      sync.Mutex // guards running
	running *parts     // nil while the node is stopped
}

// Run runs a test in parallel with others, in a bubble of fake time, with a node that has started.
func Run(t *testing.T, test func(*testing.T, *Node)) { Config{}.Run(t, test) }

// Run is the package's [Run] for a node with these settings. When the test ends
// the node is stopped, and must leave no launch behind.
func (cfg Config) Run(t *testing.T, test func(*testing.T, *Node)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		n := &Node{Dir: fastDir(t), cfg: cfg}
		n.Caller = Caller{t: t, node: n}
		n.machine = &machine{program: n.script}
		if cfg.Program != nil {
			n.machine = &machine{program: cfg.Program, outputAtEnd: true}
		}
		n.Start()
		t.Cleanup(n.finish)
		test(t, n)
	})
}

// fastDir returns a temporary directory, in memory if it can, where a sync is cheap.
func fastDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "torpor-fake-")
	if err != nil {
		dir = t.TempDir()
	}
	t.Cleanup(func() { check.OK(t, fstree.Remove(dir)) })
	return dir
}

func (n *Node) finish() {
	n.switches.clear() // With its switches off, no app lingers as it stops.
	if n.current() != nil {
		n.Stop()
		n.AssertNothingRuns()
	}
	n.machine.powerOff()
	n.commands.Wait()
	if n.t.Failed() {
		n.t.Logf("the node's log:\n%s", n.Output())
	}
}

func (n *Node) current() *parts {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.running
}

func (n *Node) replace(next *parts) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.running = next
}

// Start starts a node that has been stopped or killed, and returns once it takes commands.
func (n *Node) Start() {
	n.t.Helper()
	n.log.reset()
	n.replace(startParts(n))
}

// Stop shuts the node down in good order, and with it every app.
func (n *Node) Stop() {
	n.t.Helper()
	n.current().shutDown()
	n.replace(nil)
}

// Kill ends the node with no warning, once its journal holds all that has happened. Its apps run on.
func (n *Node) Kill() {
	n.t.Helper()
	synctest.Wait()
	check.OK(n.t, n.current().journal.Flush(n.t.Context()))
	n.Crash(0)
}

// Crash ends the node after lag, and loses what it would have written to its journal meanwhile.
func (n *Node) Crash(lag time.Duration) {
	n.t.Helper()
	synctest.Wait()
	n.forEachWrite("CREATE TRIGGER %[1]s_%[2]s BEFORE %[2]s ON %[1]s BEGIN SELECT RAISE(ABORT, 'crashed'); END;")
	time.Sleep(lag)
	synctest.Wait()
	n.current().crash()
	n.Stop()
	n.forEachWrite("DROP TRIGGER %s_%s;")
}

// forEachWrite runs a statement on the journal for each table and each way to write to it.
func (n *Node) forEachWrite(format string) {
	var script strings.Builder
	tables := n.QuerySQL("journal.db", "SELECT group_concat(name) FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
	for table := range strings.SplitSeq(tables, ",") {
		for _, write := range []string{"INSERT", "UPDATE", "DELETE"} {
			fmt.Fprintf(&script, format, table, write)
		}
	}
	n.ExecSQL("journal.db", "BEGIN;"+script.String()+"COMMIT;")
}

// State returns the state directory.
func (n *Node) State() string { return filepath.Join(n.Dir, "state") }

func (n *Node) stateDir() statedir.Dir { return statedir.Dir(n.State()) }

// Private returns the path of one of the node's own files.
func (n *Node) Private(file string) string { return filepath.Join(n.State(), "private", file) }

// Catalog returns the catalog of the node that is running.
func (n *Node) Catalog() *catalog.Catalog { return n.current().catalog }

// Output returns what the node has logged since it was last started.
func (n *Node) Output() string { return n.log.String() }

// ExecSQL changes one of the node's databases without the node's knowledge.
func (n *Node) ExecSQL(file, statements string) {
	n.t.Helper()
	db := n.openSQL(file)
	_, err := db.ExecContext(context.Background(), statements)
	check.OK(n.t, errors.Join(err, db.Close()))
}

// QuerySQL reads one value from one of the node's databases.
func (n *Node) QuerySQL(file, query string) (value string) {
	n.t.Helper()
	db := n.openSQL(file)
	check.OK(n.t, errors.Join(db.QueryRowContext(context.Background(), query).Scan(&value), db.Close()))
	return value
}

func (n *Node) openSQL(file string) *sql.DB {
	n.t.Helper()
	db, err := sql.Open("sqlite", "file:"+n.Private(file)+"?mode=rw&_pragma=busy_timeout(60000)")
	check.OK(n.t, err)
	return db
}

// Eventually lets fake time pass until a condition holds.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	start := time.Now()
	for synctest.Wait(); !holds(); synctest.Wait() {
		waited := time.Since(start)
		if waited > waitTimeout {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(time.Millisecond + waited/10)
	}
}

// buffer is text that one goroutine may read while others write.
type buffer struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *buffer) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text.Reset()
}
