package timers_test

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	app   name.App = "app"
	id    name.ID  = 1 // of its default instance
	wakes          = 3
	day            = 24 * time.Hour
)

// epoch is when every bubble begins.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// delivery is a tick, and when it came by the steady clock.
type delivery struct {
	timers.Tick
	came time.Time
}

// node is a running [timers.Service] on real stores, and its [timers.Target].
type node struct {
	*timers.Service
	t         *testing.T
	catalog   *catalog.Catalog
	journal   *journal.Journal
	stop      func()
	skew      atomic.Int64 // how far the wall clock is ahead
	wakeTakes atomic.Int64

	mu         sync.Mutex // guards the rest
	answer     func(timers.Tick) journal.Outcome
	awake      name.ID // the one instance that is
	deliveries []delivery
}

// withNode runs a test on fake time, with an app that has no schedule yet.
func withNode(t *testing.T, test func(*testing.T, *node)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		dir := t.TempDir()
		n := &node{t: t}
		catalogFile, journalFile := filepath.Join(dir, "catalog.db"), filepath.Join(dir, "journal.db")
		check.OK(t, sqlite.Create(ctx, catalogFile))
		check.OK(t, journal.Create(ctx, journalFile))
		store, err := sqlite.Open(ctx, catalogFile)
		check.OK(t, err)
		defer func() { check.OK(t, store.Close()) }()
		root, err := keys.NewRoot()
		check.OK(t, err)
		n.catalog, err = catalog.Open(ctx, store, catalog.Trust{Root: root, Log: slog.Default()})
		check.OK(t, err)
		n.journal, err = journal.Open(ctx, journalFile, journal.Limits{Age: day, Count: 100}, slog.Default())
		check.OK(t, err)
		defer func() { check.OK(t, n.journal.Close()) }()

		n.answerWith(journal.Done, 0)
		n.start()
		defer func() { n.stop() }()
		n.deploy("")
		n.add(id)
		test(t, n)
	})
}

func (n *node) start() {
	check.OK(n.t, n.journal.Flush(n.t.Context()))
	service, err := timers.Open(n.t.Context(), timers.Config{Catalog: catalog.Part{Catalog: n.catalog}, Journal: n.journal, Wakes: wakes, Now: n.now})
	check.OK(n.t, err)
	var parts sync.WaitGroup
	ctx, cancel := context.WithCancel(n.t.Context())
	n.Service, n.stop = service, func() { cancel(); parts.Wait() }
	n.declare(catalog.Change{Apps: n.catalog.Apps()})
	parts.Go(func() { service.Run(ctx, n) })
	parts.Go(func() {
		if err := n.catalog.Follow(ctx, n.declare); err != nil {
			n.t.Error(err)
		}
	})
	synctest.Wait()
}

// declare does the supervisor's part.
func (n *node) declare(change catalog.Change) {
	names := change.Instances
	for _, app := range change.Apps {
		for _, i := range n.catalog.Instances(app) {
			names = append(names, i.Name)
		}
	}
	n.Remove(change.Removed)
	n.Declare(func(yield func(catalog.Resolved) bool) {
		for _, instance := range names {
			if r, ok := n.catalog.Resolve(instance); ok && !yield(r) {
				return
			}
		}
	})
}

func (n *node) restartAfter(d time.Duration) {
	n.stop()
	time.Sleep(d)
	n.start()
}

func (n *node) now() time.Time       { return time.Now().Add(time.Duration(n.skew.Load())) }
func (n *node) jump(d time.Duration) { n.skew.Add(int64(d)) }

// runUntil lets the steady clock reach a time after the epoch.
func (*node) runUntil(d time.Duration) {
	time.Sleep(time.Until(epoch.Add(d)))
	synctest.Wait()
}

func (n *node) update(write func(*catalog.Tx)) {
	check.OK(n.t, n.catalog.Update(n.t.Context(), func(tx *catalog.Tx) error { write(tx); return nil }))
}

// deploy installs a release whose schedule "sweep" has a line such as "every = '1h'", or that has none.
func (n *node) deploy(when string) {
	text := "name = 'app'\ncommand = './server'\n"
	if when != "" {
		text += "[[schedule]]\nname = 'sweep'\npath = '/sweep'\n" + when
	}
	m, err := manifest.Parse(manifest.File, []byte(text))
	check.OK(n.t, err)
	number := name.Release(len(n.catalog.Releases(app)) + 1)
	n.update(func(tx *catalog.Tx) {
		tx.PutRelease(&catalog.Release{App: app, Number: number, Manifest: m})
		tx.PutChannel(app, name.Stable, rollout.Pointer{Release: number, Serial: tx.NextSerial()})
	})
}

func (n *node) add(ids ...name.ID) {
	n.update(func(tx *catalog.Tx) {
		for _, added := range ids {
			instance, err := app.Instance("t" + added.String())
			check.OK(n.t, err)
			if added == id {
				instance = app.Default()
			}
			tx.PutInstance(&catalog.Instance{Name: instance, ID: added, Channel: name.Stable})
		}
	})
}

func (n *node) instance() catalog.Resolved {
	r, _ := n.catalog.Resolve(app.Default())
	return r
}

func (n *node) setOnce(timer string, at time.Duration) error {
	return n.SetOnce(n.t.Context(), n.instance(), timer, epoch.Add(at), "/"+timer)
}

func (n *node) answerBy(answer func(timers.Tick) journal.Outcome) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.answer = answer
}

func (n *node) answerWith(outcome journal.Outcome, after time.Duration) {
	n.answerBy(func(timers.Tick) journal.Outcome { time.Sleep(after); return outcome })
}

func (n *node) Deliver(tick timers.Tick) timers.Result {
	time.Sleep(time.Duration(n.wakeTakes.Load()))
	if !tick.Sending() {
		return timers.Result{}
	}
	n.mu.Lock()
	n.deliveries = append(n.deliveries, delivery{tick, time.Now()})
	answer := n.answer
	n.mu.Unlock()
	return timers.Result{Outcome: answer(tick)}
}

func (n *node) Awake(instance name.ID) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return instance == n.awake
}

func (*node) Rearmed(name.ID)    {}
func (*node) VisitorsWait() bool { return false }

// take returns the deliveries since it was last called.
func (n *node) take() (taken []delivery) {
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	taken, n.deliveries = n.deliveries, nil
	return taken
}

// expect takes the deliveries, each written as "OCCURRENCE #ATTEMPT at STEADY-TIME".
func (n *node) expect(want ...string) {
	n.t.Helper()
	var got []string
	for _, d := range n.take() {
		got = append(got, fmt.Sprintf("%s #%d at %s", clock(d.At), d.Attempt, clock(d.came)))
	}
	if !slices.Equal(got, want) {
		n.t.Errorf("deliveries:\n got %q\nwant %q", got, want)
	}
}

// clock writes the hours, minutes and any seconds since the epoch.
func clock(t time.Time) string {
	s := int(t.Sub(epoch).Seconds())
	if s%60 != 0 {
		return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
	}
	return fmt.Sprintf("%d:%02d", s/3600, s/60%60)
}
