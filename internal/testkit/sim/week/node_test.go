package week

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/supervise/launcher"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fastDir returns a temporary directory, in memory if it can, where a sync is cheap.
func fastDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "torpor-sim-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return dir
}

type noWorkspace struct{}

func (noWorkspace) Server(_ context.Context, r catalog.Resolved) (runner.Spec, error) {
	return runner.Spec{Command: r.Release.Manifest.Command, Listen: r.Release.Manifest.Listen}, nil
}

func (noWorkspace) Prepare(context.Context, catalog.Resolved) error { return nil }
func (noWorkspace) ReleaseDir(name.App, name.ID) string             { return "" }

// node is a series of nodes on one state and one machine.
type node struct {
	t       *testing.T
	dir     string
	keys    *keys.Keys
	root    *keys.Root
	machine *machine

	// These are of the one that runs.
	catalog  *catalog.Catalog
	fence    func()
	shutDown func()
}

func startNode(t *testing.T) *node {
	n := &node{t: t, dir: fastDir(t), machine: newMachine()}
	text, err := keys.Generate()
	check(t, err)
	n.keys, err = keys.Parse(text)
	check(t, err)
	n.root, err = keys.NewRoot()
	check(t, err)
	check(t, sqlite.Create(t.Context(), n.path("catalog.db")))
	check(t, journal.Create(t.Context(), n.path("journal.db")))
	n.start()
	t.Cleanup(n.stop)
	return n
}

func (n *node) path(file string) string { return filepath.Join(n.dir, file) }

func (n *node) start() {
	t := n.t
	ctx := n.t.Context()
	log := slog.New(slog.DiscardHandler)
	store, err := sqlite.Open(ctx, n.path("catalog.db"))
	check(t, err)
	c, err := catalog.Open(ctx, store, catalog.Trust{Root: n.root, Log: log})
	check(t, err)
	j, err := journal.Open(ctx, n.path("journal.db"), journal.Limits{Age: week, Count: 1000}, log)
	check(t, err)
	output, err := logs.Open(n.path("logs"), logs.Limits{Instance: 1 << 20, Node: 1 << 30})
	check(t, err)
	service, err := timers.Open(ctx, timers.Config{Catalog: catalog.Part{Catalog: c}, Journal: j, Wakes: 4, Now: time.Now})
	check(t, err)
	alive, fence := context.WithCancel(context.Background())
	sup, err := supervisor.Start(ctx, supervisor.Config{
		Catalog: catalog.Part{Catalog: c}, Journal: j, Timers: service, Data: noData{}, WaitQueue: gate.NewWaitQueue(100, 100), Log: log,
		Launcher: launcher.New(launcher.Config{
			Journal: j, Runner: view{n.machine, alive}, Workspace: noWorkspace{}, Data: noData{}, Timers: service,
			Keys: n.keys, Logs: output, Site: route.Site{Domain: "localhost", Port: 80}, Log: log,
		}),
	})
	check(t, err)

	var parts sync.WaitGroup
	running, stop := context.WithCancel(context.Background())
	parts.Go(func() { service.Run(running, sup) })
	parts.Go(func() {
		if err := c.Follow(running, sup.Changed); err != nil {
			t.Error(err)
		}
	})
	n.catalog, n.fence = c, fence
	n.shutDown = sync.OnceFunc(func() {
		stop()
		sup.Shutdown(alive)
		parts.Wait()
		fence()
		check(t, output.Close())
		check(t, j.Close())
		check(t, store.Close())
	})
}

// stop shuts the node down in good order, after which the machine is still.
func (n *node) stop() {
	n.shutDown()
	n.machine.busy.Wait()
}

// crash ends the node after lag, and loses what it would have written meanwhile.
func (n *node) crash(lag time.Duration) {
	synctest.Wait()
	n.forEachWrite("CREATE TRIGGER %[1]s_%[2]s BEFORE %[2]s ON %[1]s BEGIN SELECT RAISE(ABORT, 'crashed'); END;")
	time.Sleep(lag)
	synctest.Wait()
	n.fence()
	n.shutDown()
	n.forEachWrite("DROP TRIGGER %s_%s;")
}

// forEachWrite runs a statement on the journal for each table and way to write it.
func (n *node) forEachWrite(format string) {
	var script strings.Builder
	for _, table := range []string{"facts", "events", "timers", "runs", "books"} {
		for _, write := range []string{"INSERT", "DELETE"} {
			fmt.Fprintf(&script, format, table, write)
		}
	}
	db, err := sql.Open("sqlite", n.path("journal.db"))
	check(n.t, err)
	_, err = db.ExecContext(n.t.Context(), "BEGIN;"+script.String()+"COMMIT;")
	check(n.t, err)
	check(n.t, db.Close())
}

// deploy installs an app with one instance, asleep. Its id puts an interval a minute past the hour.
func (n *node) deploy(idle, schedule string) {
	const app, id = name.App("app"), name.ID(60)
	const format = "name = %q\ncommand = './server'\n[sleep]\nidle = %q\n[[schedule]]\nname = 'sweep'\n%s\n"
	m, err := manifest.Parse(manifest.File, fmt.Appendf(nil, format, app, idle, schedule))
	check(n.t, err)
	check(n.t, n.catalog.Update(n.t.Context(), func(tx *catalog.Tx) error {
		tx.PutRelease(&catalog.Release{App: app, Number: 1, Manifest: m})
		tx.PutChannel(app, name.Stable, rollout.Pointer{Release: 1, Serial: tx.NextSerial()})
		tx.PutInstance(&catalog.Instance{Name: app.Default(), ID: id, Channel: name.Stable})
		return nil
	}))
}

type noData struct{ launcher.Data }

func (noData) Use(context.Context, catalog.Resolved, name.ID) (func(), error) { return func() {}, nil }
func (noData) Adopt(catalog.Resolved) func()                                  { return func() {} }
func (noData) HasData(name.ID) bool                                           { return false }
func (noData) LookForData(*catalog.Instance)                                  {}
func (noData) CopyAhead(context.Context, catalog.Resolved)                    {}
