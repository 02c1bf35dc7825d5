package nodes

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// An app's data is a real directory, with a file for each thing that has happened to it: KIND-NUMBER.
const (
	wrote    = "write"    // a numbered write
	touched  = "touched"  // a release's migration has begun
	migrated = "migrated" // a release's migration has succeeded
	created  = "created"  // the app has started
)

// contents is what a data directory has: the numbers of each kind.
type contents map[string][]int

func readContents(dir string) contents {
	found := make(contents)
	entries, _ := os.ReadDir(dir) // A missing directory has nothing.
	for _, e := range entries {
		kind, number, _ := strings.Cut(e.Name(), "-")
		n, _ := strconv.Atoi(number)
		if text, _ := os.ReadFile(filepath.Join(dir, e.Name())); string(text) == e.Name() {
			found[kind] = append(found[kind], n)
		}
	}
	return found
}

// dataDir needs the world's lock held.
func (m *machine) dataDir(i name.Instance, id name.ID) string { return m.files.DataDir(i, id) }

// watches serves every node. It is opened outside the simulation, where its goroutine would keep fake time from passing.
var watches fswatch.Service

// openData starts the production data service on the machine's directory.
func (n *node) openData() {
	var files *workspace.Workspace
	cfg := datadir.Config{Bucket: remote{n}, Catalog: n.held, Journal: n.journal, Offer: n.offer, Log: silence}
	n.locked(func() {
		files = n.files
		cfg.Snapshots, cfg.Boot = bucket.Dir(filepath.Join(n.root, "snapshots")), strconv.Itoa(n.boots)
	})
	cfg.Workspace = files
	cfg.Agents = &walstream.Agents{
		Setting: files.Agent, Watches: &watches, Log: silence,
		Pause: func(name.ID) (func(), error) { return func() {}, nil }, // No app writes while a round reads.
	}
	cfg.Lock = func(ctx context.Context, r catalog.Resolved) (datadir.Lock, error) {
		<-n.supervising
		return n.supervisor.LockData(ctx, r, lifecycle.ByData)
	}
	cfg.Rewind = func(ctx context.Context, r catalog.Resolved, to rollout.DataVersion) error {
		<-n.supervising
		return n.supervisor.Rewind(ctx, r, to)
	}
	cfg.InstanceRollout = func(id name.ID) rollout.InstanceState {
		<-n.supervising
		state, _ := n.supervisor.InstanceRollout(id)
		return state
	}
	cfg.Fence = func(r catalog.Resolved) error { return n.ownership.CheckNotTakenOver(r) }
	n.data = datadir.New(cfg)
	check.OK(n.t, n.data.Load(n.alive))
}

// offer takes an offer to the node that this one takes for the instance's owner.
func (n *node) offer(ctx context.Context, o datadir.Offer) (accepted bool, err error) {
	r, _ := n.catalog.Resolve(o.Instance)
	err = n.world.machine(r.Node).through(func(ctx context.Context, owner *node) (err error) {
		r, held := owner.held.Resolve(o.Instance)
		if !held {
			return errCut
		}
		accepted, err = owner.data.Restorer.Accept(ctx, r, o)
		return err
	})
	if accepted {
		n.reach(handedOver)
	}
	return accepted, errors.Join(err, ctx.Err())
}

type launcherData struct {
	*datadir.Launches
	*datadir.Snapshots
	*datadir.Restorer
	*datadir.Records
}

// neverHasData lets releases overlap unless their manifests call for a hold.
type neverHasData struct{}

func (neverHasData) HasData(name.ID) bool  { return false }
func (neverHasData) FindData(name.ID) bool { return false }

// judgedData is a node's [ownership.Data], which shows the oracle what leaves and arrives.
type judgedData struct {
	*datadir.Transfers
	*datadir.Records
	node *node
}

func (d judgedData) Send(ctx context.Context, r catalog.Resolved) error {
	judge := func() {
		state, _ := d.node.supervisor.InstanceRollout(r.ID)
		d.node.locked(func() { d.node.judgeSending(d.node.machine, r, state) })
	}
	judge()
	if err := cmp.Or(d.Transfers.Send(ctx, r), d.node.alive.Err()); err != nil {
		return err
	}
	judge() // Send may have restored the data, which can change its version.
	return nil
}

func (d judgedData) Arrive(ctx context.Context, r catalog.Resolved, inBucket bool) error {
	state, _ := d.node.supervisor.InstanceRollout(r.ID)
	d.node.locked(func() { d.node.judgeArrival(d.node.machine, r, state) })
	return d.Transfers.Arrive(ctx, r, inBucket)
}

// setAside returns the writes in an instance's snapshots of data that was set aside.
func (n *node) setAside(r catalog.Resolved) (writes []int) {
	history, err := n.data.Snapshots.History(n.alive, r)
	check.OK(n.t, errors.Join(err, history.Unread))
	for _, c := range history.Copies {
		if c.Kind == snapshot.Aside {
			staged, err := n.data.Stager.Stage(n.alive, r, datadir.Moment{Snapshot: c.ID})
			check.OK(n.t, err)
			writes = append(writes, readContents(staged.Dir)[wrote]...)
			n.data.Stager.Discard(staged)
		}
	}
	return writes
}
