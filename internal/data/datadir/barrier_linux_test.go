package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const durable = "data.durable = true"

func (n *node) put(r catalog.Resolved, text string) {
	n.t.Helper()
	n.must(os.WriteFile(n.fileOf(r), []byte(text), 0o600))
}

// acknowledge wakes an instance, which writes its file and waits until the bucket has it.
func (n *node) acknowledge(r catalog.Resolved, text string) (sleep func()) {
	n.t.Helper()
	sleep = n.wake(r)
	n.put(r, text)
	n.must(n.Barrier(r).Await(n.t.Context(), false))
	return sleep
}

// wantWithheld checks that a wait does not end by itself while the bucket is down.
func (n *node) wantWithheld(b *Barrier) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := b.Await(ctx, false); b.IsClear() || !errors.Is(err, context.DeadlineExceeded) {
		n.t.Fatalf("with the bucket down, the wait ended with %v", err)
	}
}

// streamed returns the file as the bucket has it now. Unlike inBucket, it asks for no round first.
func (n *node) streamed(r catalog.Resolved) string {
	n.t.Helper()
	repo := n.repo(r)
	staged, err := n.stage(n.t.Context(), r, repo, repo.PointAt(time.Time{}))
	n.must(err)
	defer n.Discard(staged)
	text, _ := os.ReadFile(filepath.Join(staged.Dir, "note"))
	return string(text)
}

func TestBarrierWaitsOnlyWhileTheBucketLacksAWrite(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable, "data.sync_every = '1h'")
	defer n.wake(blog)()
	b := n.Barrier(blog)
	n.put(blog, "one")
	n.must(b.Await(t.Context(), false))
	check.Equal(t, "the bucket's copy", n.streamed(blog), "one")

	n.bucket.down.Store(true)
	check.Equal(t, "clear with nothing changed", b.IsClear(), true)
	n.put(blog, "two")
	n.wantWithheld(b)
	n.bucket.down.Store(false)
	n.must(b.Await(t.Context(), true))
	check.Equal(t, "the bucket's copy", n.streamed(blog), "two")
}

func TestWakeThatOnlyReadsNeedsNoBucket(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable)
	n.write(blog, "one")
	time.Sleep(2 * snapshot.StampAge)
	n.bucket.down.Store(true)
	defer n.wake(blog)()
	defer n.bucket.down.Store(false)
	b := n.Barrier(blog)
	n.must(b.Await(t.Context(), false))
	n.put(blog, "two")
	n.wantWithheld(b)
}

func TestBarrierOutlastsItsLaunch(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable)
	n.run()
	n.bucket.down.Store(true)
	sleep := n.wake(blog)
	b := n.Barrier(blog)
	n.put(blog, "written by a job")
	sleep()
	n.wantWithheld(b)
	n.bucket.down.Store(false)
	n.must(b.Await(t.Context(), true))
	check.Equal(t, "the bucket's copy", n.streamed(blog), "written by a job")
}

func TestBarrierNeverPassesAWriteThatWasReplaced(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable)
	sleep := n.wake(blog)
	b := n.Barrier(blog)
	n.put(blog, "discarded")
	sleep()
	staged, err := n.Blank(t.Context(), blog)
	n.must(err)
	n.must(n.Replace(t.Context(), []Part{{Resolved: blog, Staged: staged}}, Locks{idleLock{}}))
	failsWith(t, b.Await(t.Context(), true), "replaced")
}

func TestBarrierCoversTheDependenciesThatCanBeDurable(t *testing.T) {
	n := newNode(t)
	n.deploy("cache")
	n.deploy("files", replicated)
	n.deploy("db", durable, "needs = ['files']")
	n.deploy("index", replicated)
	for app, c := range map[name.App]struct {
		settings string
		want     []name.Instance
	}{
		"plain":   {"", []name.Instance{"db", "files"}},
		"careful": {durable, []name.Instance{"careful", "db", "files", "index"}},
	} {
		var got []name.Instance
		for _, i := range n.Barrier(n.deploy(app, "needs = ['cache', 'db', 'index']", c.settings)).covered() {
			got = append(got, i.Name)
		}
		check.Equal(t, string(app), got, c.want)
	}
	if n.Barrier(n.deploy("alone", replicated)) != nil {
		t.Error("an app that is not durable and needs nothing has a barrier")
	}
}

func TestWaitGoesOnInTheSuccessor(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable)
	n.bucket.down.Store(true)
	defer n.wake(blog)()
	b := n.Barrier(blog)
	n.put(blog, "in flight")
	n.service.Scheduler.HandOverTo(func(_ context.Context, w Wait) error { return fmt.Errorf("asked about %s", w.Instance) })
	ended := make(chan error)
	go func() { ended <- b.Await(t.Context(), true) }()
	n.service.Scheduler.Detach()
	failsWith(t, <-ended, "asked about "+blog.ID.String())
}

func TestDiskThatHasLostPowerYieldsToWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		boot   string
		sleeps bool
		want   string
	}{
		"the machine went down":         {"second", false, "acknowledged"},
		"only the node's process died":  {"first", false, "on the disk"},
		"the directory had been synced": {"second", true, "on the disk"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			blog := n.deploy("blog", durable)
			sleep := n.acknowledge(blog, "acknowledged")
			if !c.sleeps {
				n.service.Scheduler.Detach()
			}
			sleep()
			n.restart(func() {
				n.put(blog, "on the disk")
				n.boot = c.boot
			})
			check.Equal(t, "what the app sees", n.read(blog), c.want)
		})
	}
}

// withRelease returns an instance as it is for a launch of another release.
func (n *node) withRelease(r catalog.Resolved, number name.Release, replicate bool) catalog.Resolved {
	release, m := *r.Release, *r.Release.Manifest
	m.Data.Replicate, m.Data.Durable = replicate, &replicate
	release.Number, release.Manifest = number, &m
	r.Release = &release
	return r
}

func TestBarrierPassesBesideAndAfterALaterReleaseThatDoesNotReplicate(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable)
	defer n.wake(blog)()
	b := n.Barrier(blog)
	stopLater := n.wake(n.withRelease(blog, 2, false))
	defer stopLater()
	for _, text := range []string{"during an overlap", "after the later release has gone"} {
		n.put(blog, text)
		n.must(b.Await(t.Context(), false))
		check.Equal(t, "the bucket's copy", n.streamed(blog), text)
		stopLater()
	}
}

func TestWritesOfAReleaseThatDoesNotReplicateOutlastAnEarlierLossOfPower(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable)
	sleep := n.acknowledge(blog, "acknowledged")
	n.service.Scheduler.Detach()
	stopLater := n.wake(n.withRelease(blog, 2, false))
	sleep()
	n.put(blog, "weeks later")
	stopLater()
	n.restart(func() { n.boot = "second" })
	check.Equal(t, "what the app sees once it replicates again", n.read(blog), "weeks later")
}

func TestDiskCountsAsTheNewerAgainOnceAReleaseThatIsNotDurableHasReplacedADurableOne(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable)
	sleep := n.acknowledge(blog, "acknowledged")
	n.service.Scheduler.Detach() // Nor is there time for a background task during a swap.
	sleep()
	later := n.withRelease(blog, 2, true)
	later.Release.Manifest.Data.Durable = new(false)
	n.write(later, "while the bucket was away")
	n.restart(func() { n.boot = "second" })
	check.Equal(t, "what the app sees", n.read(later), "while the bucket was away")
}

func TestDiskThatHasLostPowerDoesNotRunBeforeTheBucketIsBack(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", durable)
	sleep := n.acknowledge(blog, "acknowledged")
	n.service.Scheduler.Detach()
	sleep()
	n.restart(func() {
		n.put(blog, "on the disk")
		n.boot = "second"
		n.bucket.down.Store(true)
	})
	notDurable := n.withRelease(blog, 2, true)
	notDurable.Release.Manifest.Data.Durable = new(false)
	for _, r := range []catalog.Resolved{blog, blog, notDurable} {
		done, err := n.Use(t.Context(), r, 0)
		if err == nil {
			done()
		}
		if !errors.Is(err, ErrRestore) {
			t.Errorf("with the bucket down, the wake of %s got %v", r.Release.Number, err)
		}
	}
	n.bucket.down.Store(false)
	check.Equal(t, "what the app sees", n.read(blog), "acknowledged")
}
