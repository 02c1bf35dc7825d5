package ownership_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// The nodes of every test. The service under test is that of self.
const (
	self name.ID = iota + 1
	other
	third
)

const failsOver = "data = { replicate = true, failover = true }"

// world is one node's service on a real catalog, in a cluster that the test controls. The node runs
// nothing. Package sim/nodes tests whole moves and failovers, with supervisors, crashes and partitions.
type world struct {
	*ownership.Service
	t       *testing.T
	catalog *catalog.Catalog
	leased  atomic.Bool

	// These must be set before the service runs.
	lost       name.ID // the node that is not live, if any
	leaseLasts bool    // the lost node's lease has not lapsed after all
	records    records
	data       stuckData
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		log, path := slog.New(slog.DiscardHandler), filepath.Join(t.TempDir(), "catalog.db")
		check.OK(t, sqlite.Create(t.Context(), path))
		store, err := sqlite.Open(t.Context(), path)
		check.OK(t, err)
		root, err := keys.NewRoot()
		check.OK(t, err)
		w := &world{t: t, records: records{texts: make(map[string]string)}}
		w.leased.Store(true)
		w.catalog, err = catalog.Open(t.Context(), store, catalog.Trust{Root: root, Sealer: new(keys.Keys), Log: log})
		check.OK(t, err)
		t.Cleanup(func() { check.OK(t, store.Close()) })
		w.runUntilTheEnd(func(ctx context.Context) { check.OK(t, w.catalog.Follow(ctx, func(catalog.Change) {})) })

		owned, err := ownership.LoadOwnedInstances(t.Context(), self, copyStates{})
		check.OK(t, err)
		w.Service = ownership.New(ownership.Config{
			OwnedInstances: owned, Catalog: w.catalog, Cluster: cluster{w}, Data: &w.data, Journal: copyStates{}, Log: log,
		})
		w.update(func(tx *catalog.Tx) {
			for id, called := range map[name.ID]name.Node{self: "self", other: "other", third: "third"} {
				tx.PutNode(&catalog.Node{ID: id, Name: called})
			}
		})
		test(t, w)
	})
}

func (w *world) runUntilTheEnd(run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(w.t.Context()) })
	w.t.Cleanup(running.Wait)
}

func (w *world) update(change func(*catalog.Tx)) {
	w.t.Helper()
	check.OK(w.t, w.catalog.Update(w.t.Context(), func(tx *catalog.Tx) error { change(tx); return nil }))
}

// deploy makes an app whose default instance is on a node.
func (w *world) deploy(app name.App, on name.ID, settings ...string) catalog.Resolved {
	w.t.Helper()
	m, err := manifest.Parse(manifest.File, fmt.Appendf(nil, "name = %q\ncommand = 'serve'\n%s", app, strings.Join(settings, "\n")))
	check.OK(w.t, err)
	w.update(func(tx *catalog.Tx) {
		tx.PutRelease(&catalog.Release{App: app, Number: 1, Manifest: m})
		tx.PutChannel(app, name.Stable, rollout.Pointer{Release: 1, Serial: tx.NextSerial()})
		tx.PutInstance(&catalog.Instance{Name: app.Default(), ID: name.NewID(), Channel: name.Stable, Node: on})
	})
	return w.resolve(app.Default())
}

func (w *world) resolve(n name.Instance) catalog.Resolved {
	r, _ := w.catalog.Resolve(n)
	return r
}

// give changes an instance's owner, as another node would.
func (w *world) give(r catalog.Resolved, to name.ID) catalog.Resolved {
	i := *r.Instance
	i.Node, i.Epoch = to, i.Epoch+1
	w.update(func(tx *catalog.Tx) { tx.PutInstance(&i) })
	return w.resolve(r.Name)
}

type cluster struct{ *world }

func (cluster) Self() name.ID                                              { return self }
func (c cluster) NameOf(id name.ID) string                                 { return string(c.catalog.Node(id).Name) }
func (c cluster) Leased() bool                                             { return c.leased.Load() }
func (c cluster) Lapsed(context.Context, name.ID) (bool, error)            { return !c.leaseLasts, nil }
func (cluster) WhileLapsed(ctx context.Context, _ name.ID) context.Context { return ctx }
func (cluster) Changed() <-chan struct{}                                   { return nil }
func (c cluster) Records() membership.Records                              { return c.records }

func (c cluster) Members() (all []membership.Member) {
	for _, n := range c.catalog.Nodes() {
		all = append(all, membership.Member{Node: n, Live: n.ID != c.lost, Reachable: n.ID != c.lost})
	}
	return all
}

// records is transfer records that can only be read.
type records struct {
	membership.Records
	texts map[string]string
}

func (r records) Get(_ context.Context, key string) ([]byte, catalog.Revision, error) {
	if r.texts[key] == "" {
		return nil, 0, nil
	}
	return []byte(r.texts[key]), 1, nil
}

// stuckData is data that cannot be sent to the bucket.
type stuckData struct{ ownership.Data }

func (stuckData) Dirty() []name.Instance { return nil }

func (stuckData) SendAhead(context.Context, catalog.Resolved) error {
	return errors.New("the bucket is down")
}

// copyStates is a journal that holds only those.
type copyStates struct {
	ownership.Journal
	all []journal.CopyState
}

func (j copyStates) CopyStates(_ context.Context, each func(journal.CopyState)) error {
	for _, state := range j.all {
		each(state)
	}
	return nil
}

func TestNodeOwnsAnInstanceOnlyFromItsArrivalUntilItBeginsToLeave(t *testing.T) {
	for what, c := range map[string]struct {
		journal journal.CopyState
		node    name.ID
		epoch   uint64
		owned   bool
	}{
		"made here":                  {node: self, owned: true},
		"made elsewhere":             {node: other},
		"given, but not arrived":     {node: self, epoch: 1},
		"arrived":                    {journal: journal.CopyState{ID: 7, Epoch: 1}, node: self, epoch: 1, owned: true},
		"taken over since":           {journal: journal.CopyState{ID: 7, Epoch: 1}, node: other, epoch: 2},
		"on its way back":            {journal: journal.CopyState{ID: 7, Epoch: 1}, node: self, epoch: 3},
		"arrived and now leaving":    {journal: journal.CopyState{ID: 7, Epoch: 1, MovingTo: other}, node: self, epoch: 1},
		"made here, and now leaving": {journal: journal.CopyState{ID: 7, MovingTo: other}, node: self},
	} {
		owned, err := ownership.LoadOwnedInstances(t.Context(), self, copyStates{all: []journal.CopyState{c.journal}})
		check.OK(t, err)
		check.Equal(t, what, owned.Has(&catalog.Instance{ID: 7, Node: c.node, Epoch: c.epoch}), c.owned)
	}
}

func TestUserIsToldWhereAnInstanceHasGoneOrThatItIsMoving(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.deploy("blog", self)
		check.OK(t, w.Check(r.Instance))

		r = w.give(r, other)
		err := w.Check(r.Instance)
		check.Contains(t, fmt.Sprint(err), "blog has moved to node other", "run this again")
		check.Equal(t, "kind of error", fault.KindOf(err), fault.Unavailable)
		check.OK(t, w.AwaitMoveEnd(t.Context(), r.Name))

		r = w.give(r, self)
		check.Contains(t, fmt.Sprint(w.Check(r.Instance)), "blog is moving between two nodes", "try again")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		check.Contains(t, fmt.Sprint(w.AwaitMoveEnd(ctx, r.Name)), "blog is moving between two nodes")
	})
}

func TestInstancesThatNeedEachOtherFormAGroupWithDependentsFirst(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		db := w.deploy("db", self)
		w.deploy("api", self, `needs = ["db"]`)
		w.deploy("web", self, `needs = ["api"]`)
		w.deploy("blog", self)
		w.deploy("far", other)
		names := func(g ownership.Group) (all []name.Instance) {
			for _, r := range g {
				all = append(all, r.Name)
			}
			return all
		}
		var groups [][]name.Instance
		for _, g := range w.Groups(self) {
			groups = append(groups, names(g))
		}
		check.Equal(t, "groups", groups, [][]name.Instance{{"web", "api", "db"}, {"blog"}})
		check.Equal(t, "group of the database", names(w.GroupOf(db)), groups[0])
	})
}

func TestMoveWhoseDataCannotBeCopiedChangesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.deploy("blog", self)
		err := w.Move(t.Context(), w.GroupOf(r), other)
		check.Contains(t, fmt.Sprint(err), "copy the data of blog", "the bucket is down", "nothing was moved")
		check.OK(t, w.Check(w.resolve("blog").Instance))
	})
}

func TestOnlyAFencedInstanceOfANodeWhoseLeaseHasLapsedIsTakenOver(t *testing.T) {
	const fenced = `{"format": 1, "fenced": true}`
	for what, c := range map[string]struct {
		setting, record                   string
		leaseLasts, pinnedNeeds, takeOver bool
	}{
		"fenced":                      {setting: failsOver, record: fenced, takeOver: true},
		"its owner still has a lease": {setting: failsOver, record: fenced, leaseLasts: true},
		"pinned":                      {record: fenced},
		"a pinned instance needs it":  {setting: failsOver, record: fenced, pinnedNeeds: true},
		"not fenced yet":              {setting: failsOver, record: `{"format": 1}`},
		"no record":                   {setting: failsOver},
		"a record of a newer format":  {setting: failsOver, record: `{"format": 2, "fenced": true}`},
		"a field that is unknown":     {setting: failsOver, record: `{"format": 1, "fenced": true, "new": 1}`},
	} {
		t.Run(what, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				r := w.deploy("db", other, c.setting)
				if c.pinnedNeeds {
					w.deploy("web", other, `needs = ["db"]`)
				}
				w.lost, w.leaseLasts = other, c.leaseLasts
				w.records.texts["dossier/"+r.ID.String()] = c.record
				w.runUntilTheEnd(w.Run)

				time.Sleep(time.Second)
				check.Equal(t, "its owner while this node's own lease is new", w.resolve("db").Node, other)
				time.Sleep(time.Minute)
				now := w.resolve("db")
				check.Equal(t, "it has another owner", now.Node != other, c.takeOver)
				check.Equal(t, "it has a new epoch", now.Epoch == r.Epoch+1, c.takeOver)
			})
		})
	}
}

func TestAbandonedNodesInstancesGoTogetherToANodeThatCanTakeThem(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		abandon := func() error {
			return w.catalog.Update(t.Context(), func(tx *catalog.Tx) error { return w.Abandon(tx, other) })
		}
		w.deploy("db", other, `placement.labels = { disk = "ssd" }`)
		w.deploy("web", other, `needs = ["db"]`)
		w.update(func(tx *catalog.Tx) { tx.PutNode(&catalog.Node{ID: self, Name: "self", Draining: true}) })
		check.Contains(t, fmt.Sprint(abandon()), "no node can take it", "self is drained", "third lacks the label disk=ssd")

		w.update(func(tx *catalog.Tx) {
			tx.PutNode(&catalog.Node{ID: third, Name: "third", Labels: map[string]string{"disk": "ssd"}})
		})
		check.OK(t, abandon())
		check.Equal(t, "owners", []name.ID{w.resolve("web").Node, w.resolve("db").Node}, []name.ID{third, third})
	})
}

func TestInstanceIsSureToHaveStayedOnlyUnderALease(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		staying, gone := w.deploy("staying", self), w.deploy("gone", self)
		w.give(gone, other)
		check.OK(t, w.CheckNotTakenOver(staying))
		check.Contains(t, fmt.Sprint(w.CheckNotTakenOver(gone)), "another node has taken it over")

		w.leased.Store(false)
		check.Contains(t, fmt.Sprint(w.CheckNotTakenOver(staying)), "the node has no lease")
	})
}

func TestEndOfAFencedLaunchsStreamIsPassedOnOnlyUnderALease(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.deploy("blog", self, failsOver)
		for leased, want := range map[bool]string{true: "EOF", false: "the node has no lease"} {
			w.leased.Store(leased)
			node, app := net.Pipe()
			check.OK(t, app.Close())
			_, err := w.Guard(r, node).Read(make([]byte, 1))
			check.Contains(t, fmt.Sprint(err), want)
		}
	})
}

func TestAnswerOfAFencedLaunchIsPassedOnOnlyUnderALease(t *testing.T) {
	for what, c := range map[string]struct {
		setting           string
		leaseAfter        time.Duration
		takenOver         bool
		answer, complaint string
	}{
		"leased":                    {setting: failsOver, answer: "done"},
		"the lease is back at once": {setting: failsOver, leaseAfter: time.Second, answer: "done"},
		"the lease stays away":      {setting: failsOver, leaseAfter: time.Hour, complaint: "the node has no lease"},
		"taken over meanwhile":      {setting: failsOver, leaseAfter: time.Second, takenOver: true, complaint: "another node has taken it over"},
		"pinned, with no lease":     {leaseAfter: time.Hour, answer: "done"},
	} {
		t.Run(what, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				r := w.deploy("blog", self, c.setting)
				w.leased.Store(false)
				defer time.AfterFunc(c.leaseAfter, func() { w.leased.Store(true) }).Stop()
				if c.takenOver {
					w.give(r, other)
				}
				node, app := net.Pipe()
				go func() {
					_, _ = io.WriteString(app, "done") // What was read shows whether this worked.
					_ = app.Close()
				}()

				answer, err := io.ReadAll(w.Guard(r, node))
				check.Equal(t, "answer", string(answer), c.answer)
				check.Contains(t, fmt.Sprint(err), cmp.Or(c.complaint, "<nil>"))
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				check.Contains(t, fmt.Sprint(w.AwaitLease(ctx, r)), cmp.Or(c.complaint, "<nil>"))
			})
		})
	}
}
