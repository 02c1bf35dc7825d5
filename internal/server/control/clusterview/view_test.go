package clusterview

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/catalogtest"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const here, there name.ID = 1, 2

// instances lists the instances of blog, each with its good release. The last is on its way to the other node.
var instances = map[*catalog.Instance]name.Release{
	{Name: "blog", ID: 10, Node: here}:                   1,
	{Name: "blog/a", ID: 11, Node: there}:                2,
	{Name: "blog/b", ID: 12, Node: there}:                2,
	{Name: "blog/c", ID: 13, Node: there}:                1,
	{Name: "blog/moving", ID: 14, Node: there, Epoch: 1}: 0,
}

var discard = slog.New(slog.DiscardHandler)

// wire is a node's [rpc.Members]. It is also the [net.Listener] at which the other node takes those calls.
type wire struct {
	rpc.Members
	net.Listener
	self  name.ID
	conns chan net.Conn
}

func (w wire) Self() name.ID       { return w.self }
func (wire) NameOf(name.ID) string { return "peer" }
func (wire) Answers(name.ID) bool  { return true }
func (w wire) Close() error        { close(w.conns); return nil }

func (w wire) Dial(context.Context, name.ID, membership.Service) (net.Conn, error) {
	near, far := net.Pipe()
	w.conns <- far
	return near, nil
}

func (w wire) Accept() (net.Conn, error) {
	if conn, open := <-w.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// noLaunches is the launcher of a node on which everything is asleep.
type noLaunches struct{ supervisor.Launcher }

func (noLaunches) Recover(context.Context) ([]supervisor.Found, error) { return nil, nil }

type fullDisk struct{}

func (fullDisk) Flush(context.Context) error { return errors.New("the disk is full") }

func openCatalog(t *testing.T) *catalog.Catalog {
	c := catalogtest.Open(t)
	check.OK(t, c.Update(t.Context(), func(tx *catalog.Tx) error {
		tx.PutNode(&catalog.Node{ID: there, Name: "there"})
		for number := range name.Release(3) {
			tx.PutRelease(&catalog.Release{App: "blog", Number: number + 1, Manifest: manifest.Default()})
		}
		tx.PutChannel("blog", name.Stable, rollout.Pointer{Release: 2, Serial: tx.NextSerial()})
		for i := range instances {
			tx.PutInstance(&catalog.Instance{Name: i.Name, ID: i.ID, Channel: name.Stable, Node: i.Node, Epoch: i.Epoch})
		}
		return nil
	}))
	return c
}

// startNode returns the gatherer of a node whose journal has that state for blog.
func startNode(t *testing.T, c *catalog.Catalog, w wire, state rollout.AppState) *Gatherer {
	path := filepath.Join(t.TempDir(), "journal.db")
	check.OK(t, journal.Create(t.Context(), path))
	j, err := journal.Open(t.Context(), path, journal.Limits{Age: time.Hour, Count: 100}, discard)
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, j.Close()) })
	check.OK(t, j.Append(journal.Entry{AppRollout: &journal.AppRollout{App: "blog", AppRollout: state}}))
	for i, good := range instances {
		if i.Node == w.self {
			facts := lifecycle.Facts{InstanceState: rollout.InstanceState{Good: rollout.Version{Release: good}}}
			check.OK(t, j.Append(journal.Entry{Instance: i.ID, Facts: facts}))
		}
	}
	check.OK(t, j.Flush(t.Context()))
	owned, err := ownership.LoadOwnedInstances(t.Context(), w.self, j)
	check.OK(t, err)
	part := catalog.Part{Catalog: c, Has: owned.Has}
	schedules, err := timers.Open(t.Context(), timers.Config{Catalog: part, Journal: j, Now: time.Now})
	check.OK(t, err)
	s, err := supervisor.Start(t.Context(), supervisor.Config{Catalog: part, Journal: j, Timers: schedules, Launcher: noLaunches{}, Log: discard})
	check.OK(t, err)
	peers := rpc.Among(c, w)
	finder := lookup.New(lookup.Config{Catalog: c, Peers: peers, Ownership: ownership.New(ownership.Config{Catalog: c, OwnedInstances: owned})})
	return New(Config{Lookup: finder, Catalog: c, Peers: peers, Journal: j, Supervisor: s})
}

// run runs a test on two nodes. On this one v1 has settled. On the other, v2 has settled and v3 is halted.
func run(t *testing.T, test func(t *testing.T, local, remote *Gatherer)) {
	synctest.Test(t, func(t *testing.T) {
		c, w := openCatalog(t), wire{self: here, conns: make(chan net.Conn, 1)}
		local := startNode(t, c, w, rollout.AppState{Settled: []name.Release{1}})
		remote := startNode(t, c, wire{self: there}, rollout.AppState{Settled: []name.Release{2}, Halts: []rollout.Halt{{Blamed: rollout.Version{Release: 3}}}})
		server := &http.Server{Handler: remote.cfg.Peers}
		go func() { _ = server.Serve(w) }() // Serve always ends with an error.
		t.Cleanup(func() { check.OK(t, server.Close()) })
		test(t, local, remote)
	})
}

// goodReleases returns the good release of each instance that a view knows.
func goodReleases(v View) map[name.Instance]name.Release {
	all := make(map[name.Instance]name.Release)
	for i := range instances {
		if state, _, known := v.Instance(i); known {
			all[i.Name] = state.Good.Release
		}
	}
	return all
}

func TestViewMergesEveryNodeAndLeavesAMovingInstanceUnknown(t *testing.T) {
	run(t, func(t *testing.T, local, _ *Gatherer) {
		view := local.Gather(t.Context(), "blog")
		check.Equal(t, "good releases", goodReleases(view), map[name.Instance]name.Release{"blog": 1, "blog/a": 2, "blog/b": 2, "blog/c": 1})
		check.Equal(t, "releases that have settled anywhere", view.App().Settled, []name.Release{1, 2})
		check.Equal(t, "halts anywhere", len(view.App().Halts), 1)
		check.Equal(t, "halts on this node", len(view.Node(here).Halts), 0)
		check.Equal(t, "it has other nodes' instances", view.HasOthers(), true)
	})
}

func TestNodeThatCannotMakeItsReportDurableIsLeftOut(t *testing.T) {
	run(t, func(t *testing.T, local, remote *Gatherer) {
		remote.cfg.Journal = fullDisk{}
		view := local.Gather(t.Context(), "blog")
		check.Equal(t, "good releases", goodReleases(view), map[name.Instance]name.Release{"blog": 1})
		check.Equal(t, "the other node's state", view.Node(there), rollout.AppState{})
		check.Equal(t, "it has other nodes' instances", view.HasOthers(), false)
	})
}

func TestReportGroupsTheInstancesThatHaveTheSameState(t *testing.T) {
	run(t, func(t *testing.T, _, remote *Gatherer) {
		report, err := remote.reportHere(t.Context(), "blog")
		check.OK(t, err)
		groups := make(map[name.Release][]name.ID)
		for _, group := range report.Instances {
			groups[group.InstanceRollout.Good.Release] = slices.Sorted(slices.Values(group.IDs))
		}
		check.Equal(t, "instances by good release", groups, map[name.Release][]name.ID{1: {13}, 2: {11, 12}})
	})
}

func TestRefreshedViewHasThisNodesNewStateAndChangesNoOtherView(t *testing.T) {
	run(t, func(t *testing.T, local, _ *Gatherer) {
		old := local.Gather(t.Context(), "blog")
		check.OK(t, local.cfg.Catalog.Update(t.Context(), func(tx *catalog.Tx) error {
			tx.PutChannel("blog", name.Stable, rollout.Pointer{Release: 1, Serial: tx.NextSerial()})
			return nil
		}))
		fresh := old.Refreshed("blog")
		check.Equal(t, "release in the new view", fresh.Node(here).Pointers[name.Stable].Release, 1)
		check.Equal(t, "release in the old view", old.Node(here).Pointers[name.Stable].Release, 2)
		check.Equal(t, "the other node's state", fresh.Node(there), old.Node(there))
	})
}
