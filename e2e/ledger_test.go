package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	replicated = "data.replicate = true"
	parksSoon  = `data.park_after = "0s"`
)

// ledger is an app that keeps numbers in SQLite.
type ledger struct{ *app }

func (n *node) ledger(appName string, settings ...string) ledger {
	n.t.Helper()
	l := ledger{n.app(appName)}
	l.configure(settings...)
	l.deploy()
	return l
}

func (l ledger) configure(settings ...string) {
	l.t.Helper()
	l.app.configure(append(settings, fmt.Sprintf("command = [%q]", ledgerApp))...)
}

// negating is a migration that changes the sign of every number.
func negating() string { return fmt.Sprintf(`deploy.migrate = [%q, "migrate"]`, ledgerApp) }

func (l ledger) store(numbers ...int) {
	l.t.Helper()
	for _, number := range numbers {
		served(l.t, l.post("/?n="+strconv.Itoa(number), ""))
	}
}

func (l ledger) jot(note string) {
	l.t.Helper()
	served(l.t, l.node.send(http.MethodPut, l.host, "/note", strings.NewReader(note)))
}

func (l ledger) assertHas(numbers, note string) {
	l.t.Helper()
	check.Equal(l.t, "numbers of "+l.name, l.visit("/").body, numbers)
	check.Equal(l.t, "note of "+l.name, l.visit("/note").body, note)
}

func (l ledger) startStoring(clients int) *sampler {
	return startSampler(l.t, clients, func(number int) reply { return l.post("/?n="+strconv.Itoa(number), "") })
}

// assertStoredOnce checks that every request was served, and that the ledger has each once.
func (l ledger) assertStoredOnce(samples []sample) {
	l.t.Helper()
	stored := l.counts()
	for _, s := range samples {
		if !s.isServed() || stored[s.number] != 1 {
			l.t.Fatalf("request %d of %d was stored %d times: %v", s.number, len(samples), stored[s.number], s.reply)
		}
	}
}

func (l ledger) counts() map[int]int {
	l.t.Helper()
	stored := make(map[int]int)
	for text := range strings.FieldsSeq(l.visit("/").body) {
		number, err := strconv.Atoi(text)
		check.OK(l.t, err)
		stored[number]++
	}
	return stored
}

// awaitStreamed returns once the bucket has every commit so far.
func (a *app) awaitStreamed() {
	a.t.Helper()
	from := time.Now()
	eventually(a.t, "the stream has caught up", func() bool {
		since, d := time.Since(from), a.status().Replication
		return d.LagMS != nil && time.Duration(*d.LagMS+1)*time.Millisecond < since
	})
}

func (a *app) awaitCopyError() string {
	a.t.Helper()
	var d *types.Replication
	eventually(a.t, "the copy is in trouble", func() bool { d = a.status().Replication; return d.Error != nil })
	return *d.Error
}

func (a *app) snapshot() string {
	a.t.Helper()
	return strings.TrimSpace(a.node.run("data", "snapshot", a.name))
}

func (a *app) snapshots(kind snapshot.Kind) (all []types.Snapshot) {
	a.t.Helper()
	for _, s := range check.Decode[types.Snapshots](a.t, a.node.run("data", "ls", a.name, "--json")).Snapshots {
		if s.Kind == string(kind) {
			all = append(all, s)
		}
	}
	return all
}

// pullSetAside waits for data to be set aside, and returns a directory into which it has been pulled.
func (a *app) pullSetAside() string {
	a.t.Helper()
	detail := a.awaitEvent(lifecycle.SetAside, 1).Detail
	id, dir := a.snapshots(snapshot.Aside)[0].ID.String(), filepath.Join(a.t.TempDir(), "pulled")
	check.Contains(a.t, detail, id)
	a.node.run("data", "pull", a.name, dir, "--snapshot", id)
	return dir
}
