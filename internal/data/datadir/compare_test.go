package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// asOlderFormat makes a record look as an older torpor wrote it, with no bucket and no entry.
func asOlderFormat(c *journal.CopyState) {
	*c = journal.CopyState{ID: c.ID, Instance: c.Instance, Epoch: c.Epoch, CopiedAt: c.CopiedAt, Dirty: c.Dirty, IdleFrom: c.IdleFrom, Parked: c.Parked}
}

func withEachRecord(t *testing.T, test func(*testing.T, func(*journal.CopyState))) {
	t.Parallel()
	t.Run("present record", func(t *testing.T) { test(t, func(*journal.CopyState) {}) })
	t.Run("former record", func(t *testing.T) { test(t, asOlderFormat) })
}

// onOlderDisk returns a node whose disk has "old", and whose bucket has "new".
func onOlderDisk(t *testing.T, edit func(*journal.CopyState)) (*node, catalog.Resolved) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	n.write(blog, "old")
	n.editRecord(blog, edit)
	var boot func()
	n.restart(func() { boot = n.image() })
	n.write(blog, "new")
	n.restart(boot)
	return n, blog
}

func TestSleeperIsUploadedToAnotherBucketAndIsNotCurrentUntilThen(t *testing.T) {
	withEachRecord(t, func(t *testing.T, edit func(*journal.CopyState)) {
		n := newNode(t)
		blog := n.deploy("blog", replicated)
		n.write(blog, "hello")
		n.editRecord(blog, edit)
		n.restart(func() { n.bucket = newBucket(t) })
		check.Equal(t, "status", n.Status(blog.ID), Status{InBucket: true})
		n.run()
		n.await("it is current", func() bool { return n.Status(blog.ID).Current })
		check.Equal(t, "the new bucket's copy", n.inBucket(blog), "hello")
	})
}

func TestBucketThatWasCopiedAcrossGetsNoUpload(t *testing.T) {
	withEachRecord(t, func(t *testing.T, edit func(*journal.CopyState)) {
		n := newNode(t)
		blog := n.deploy("blog", replicated)
		n.write(blog, "hello")
		n.editRecord(blog, edit)
		copied := newBucket(t)
		n.must(os.CopyFS(copied.String(), os.DirFS(n.bucket.String())))
		n.restart(func() { n.bucket = copied })
		n.run()
		n.await("it is current", func() bool { return n.Status(blog.ID).Current })
		check.Equal(t, "uploads", copied.puts.Load(), 0)
	})
}

func TestGoingBackToAnEarlierBucketUploadsWhatThatLacks(t *testing.T) {
	n := newNode(t)
	blog, first := n.deploy("blog", replicated), n.bucket
	n.write(blog, "one")
	n.write(blog, "two")
	n.restart(func() { n.bucket = newBucket(t) })
	n.write(blog, "three")
	n.restart(func() { n.bucket = first })
	n.run()
	n.await("it is current", func() bool { return n.Status(blog.ID).Current })
	check.Equal(t, "the bucket's copy", n.inBucket(blog), "three")
	check.Equal(t, "set aside", n.setAside(blog), nil)
}

func TestParkedInstanceSaysWhichBucketHadIt(t *testing.T) {
	n := newNode(t)
	blog, first := n.deploy("blog", replicated, `data.park_after = "0s"`), n.bucket
	n.write(blog, "hello")
	check.Equal(t, "parked", n.Status(blog.ID).Parked, true)
	n.restart(func() { n.bucket = newBucket(t) })
	n.run()
	n.await("it is in trouble", func() bool { return n.Status(blog.ID).Err != nil })
	failsWith(t, n.Status(blog.ID).Err, first.String())
	check.Equal(t, "current", n.Status(blog.ID).Current, false)
}

func TestNewerBucketWinsBeforeAWake(t *testing.T) {
	withEachRecord(t, func(t *testing.T, edit func(*journal.CopyState)) {
		n, blog := onOlderDisk(t, edit)
		check.Equal(t, "what the app sees", n.read(blog), "new")
		check.Equal(t, "set aside", n.setAside(blog), []string{"old"})
		check.Equal(t, "the bucket's copy", n.inBucket(blog), "new")
	})
}

func TestNewerBucketWinsOverASleeperUnasked(t *testing.T) {
	n, blog := onOlderDisk(t, func(c *journal.CopyState) { c.Dirty = true })
	n.run()
	n.await("it has been restored", func() bool { return len(n.events(lifecycle.Unparked)) == 1 })
	n.await("it has been salvaged", func() bool { return len(n.events(lifecycle.SetAside)) == 1 })
	n.restart(func() {})
	check.Equal(t, "set aside", n.setAside(blog), []string{"old"})
	check.Equal(t, "the bucket's copy", n.inBucket(blog), "new")
}

func TestOlderDiskWakesWhileTheBucketIsDownAndIsRestartedOnceThatIsBack(t *testing.T) {
	n, blog := onOlderDisk(t, func(*journal.CopyState) {})
	n.bucket.down.Store(true)
	sleep := n.wake(blog)
	n.must(os.WriteFile(n.fileOf(blog), []byte("old, and changed"), 0o600))
	puts := n.bucket.puts.Load()
	n.bucket.down.Store(false)
	check.Equal(t, "restarted", <-n.locked, blog.Name)
	check.Equal(t, "uploads from the older disk", n.bucket.puts.Load(), puts)
	sleep()
	check.Equal(t, "what the app sees", n.read(blog), "new")
	check.Equal(t, "set aside", n.setAside(blog), []string{"old, and changed"})
}

// killedJournal is the journal of a node that dies once the bucket has taken a write.
type killedJournal struct {
	Journal
	isDead func() bool
}

func (j killedJournal) Append(e journal.Entry) error {
	if j.isDead() {
		return errors.New("the node is dead")
	}
	return j.Journal.Append(e)
}

func TestCrashBetweenAHeadAndTheJournalIsNotAnOlderDisk(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	n.write(blog, "first")
	n.restart(func() {})
	before := n.repo(blog).Newest().ID
	n.Records.journal = killedJournal{Journal: n.journal, isDead: func() bool { return n.repo(blog).Newest().ID != before }}
	sleep := n.wake(blog)
	n.await("the head has been written", func() bool { return n.repo(blog).Newest().ID != before })
	n.service.Scheduler.Detach()
	n.must(os.WriteFile(n.fileOf(blog), []byte("written while no node ran"), 0o600))
	sleep()
	n.restart(func() {})
	check.Equal(t, "what the journal has noted", n.CopyState(blog.ID).Entry, before)
	check.Equal(t, "what the app sees", n.read(blog), "written while no node ran")
	check.Equal(t, "set aside", n.setAside(blog), nil)
}

func TestStreamThatWentOnAfterTheDiskWasImagedIsNewer(t *testing.T) {
	t.Parallel()
	for when, c := range map[string]struct {
		ago    time.Duration
		asides int
	}{"just before the crash": {0, 0}, "an hour before": {time.Hour, 1}} {
		t.Run(when, func(t *testing.T) {
			n := newNode(t)
			blog := n.deploy("blog", replicated)
			n.write(blog, "hello")
			n.makeDatabase(filepath.Join(n.dir(blog.Instance), "app.db"))
			sleep, woke := n.wake(blog), time.Now()
			n.await("it has been streamed", func() bool { return n.Status(blog.ID).SafeAt.After(woke) })
			n.service.Scheduler.Detach()
			sleep()
			n.editRecord(blog, func(copyState *journal.CopyState) {
				copyState.StreamingAt = copyState.StreamingAt.Add(-c.ago)
			})
			check.Equal(t, "what the app sees", n.read(blog), "hello")
			check.Equal(t, "directories set aside", len(n.setAside(blog)), c.asides)
		})
	}
}

func TestDataThatAUserHasPutInPlaceWinsOverANewerBucket(t *testing.T) {
	n, blog := onOlderDisk(t, func(*journal.CopyState) {})
	n.bucket.down.Store(true)
	n.reset(blog)
	n.restart(func() { n.bucket.down.Store(false) })
	check.Equal(t, "what the app sees", n.read(blog), "")
	check.Equal(t, "the bucket's copy", n.inBucket(blog), "")
}

func TestOnlyTheFirstWakeWaitsForTheBucket(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	n.write(blog, "hello")
	n.restart(func() {})
	n.service.Scheduler.Detach() // No stream begins now, so only a wake can contact the bucket.
	before := n.bucket.gets.Load()
	for range 3 {
		n.read(blog)
	}
	check.Equal(t, "reads of the bucket", n.bucket.gets.Load()-before, 1)
}
