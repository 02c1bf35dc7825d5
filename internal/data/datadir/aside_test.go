package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// takeover is an instance that a second node has taken over from a first, which has yet to learn of that.
type takeover struct {
	lost, next *node
	before     catalog.Resolved // as the lost node knew it
	after      catalog.Resolved
}

// takeOver has the lost node copy "copied", and then write unsent, unless that is empty.
func takeOver(t *testing.T, unsent string, settings ...string) takeover {
	lost := newNode(t)
	o := takeover{lost: lost, next: openNode(t, lost.bucket, lost.catalog), before: lost.deploy("blog", settings...)}
	lost.write(o.before, "copied")
	if unsent != "" {
		lost.bucket.down.Store(true)
		lost.write(o.before, unsent)
		lost.bucket.down.Store(false)
	}
	moved := *o.before.Instance
	moved.Epoch++
	lost.must(lost.catalog.Update(t.Context(), func(tx *catalog.Tx) error { tx.PutInstance(&moved); return nil }))
	o.after, _ = lost.catalog.Resolve(moved.Name)
	_, found, err := o.next.Claim(t.Context(), o.after)
	lost.must(errors.Join(err, o.next.Arrive(t.Context(), o.after, found)))
	lost.offer = func(offer Offer) (bool, error) { return o.next.Accept(t.Context(), o.after, offer) }
	time.Sleep(2 * snapshot.StampAge) // A lease takes longer than this to lapse.
	return o
}

// comeBack has the lost node learn of the takeover, and checks what has become of its data.
func (o takeover) comeBack(wantData string, wantAside ...string) {
	t := o.lost.t
	t.Helper()
	o.lost.must(o.lost.Depart(t.Context(), o.before.Instance))
	o.lost.must(o.lost.service.salvager.salvageAll(t.Context()))
	check.Equal(t, "what the app sees", o.next.read(o.after), wantData)
	check.Equal(t, "set aside", o.next.setAside(o.after), wantAside)
	check.Equal(t, "events", len(o.lost.events(lifecycle.SetAside)), len(wantAside))
	check.Equal(t, "files on the lost node", o.lost.filesIn(filepath.Join(o.lost.disk, "apps")), nil)
}

func TestOwnerThatReturnsBeforeAnyWakeHandsItsDataOver(t *testing.T) {
	takeOver(t, "unsent", replicated).comeBack("unsent")
}

func TestOwnerThatReturnsAfterOnlyReadsHandsItsDataOver(t *testing.T) {
	o := takeOver(t, "unsent", replicated)
	check.Equal(t, "what the app sees meanwhile", o.next.read(o.after), "copied")
	o.comeBack("unsent")
}

func TestOwnerThatReturnsAfterANewWriteHasItsDataKeptAsASnapshot(t *testing.T) {
	o := takeOver(t, "unsent", replicated)
	o.next.write(o.after, "newer")
	o.comeBack("newer", "unsent")

	history, err := o.next.History(t.Context(), o.after)
	o.next.must(err)
	aside := history.Copies[slices.IndexFunc(history.Copies, func(c Copy) bool { return c.Kind == snapshot.Aside })]
	check.Contains(t, o.lost.events(lifecycle.SetAside)[0].Detail, aside.ID.String())
	_, err = o.next.Drop(t.Context(), o.after, aside.ID)
	o.next.must(err)
	check.Equal(t, "objects after it is deleted", len(o.next.filesIn(filepath.Join(o.next.bucket.String(), "aside"))), 1)
	o.next.must(o.next.Forget(t.Context(), catalog.Tombstone{Instance: o.after.Name, ID: o.after.ID}))
	check.Equal(t, "objects after the instance is deleted", o.next.filesIn(o.next.bucket.String()), nil)
}

func TestOfferIsRefusedIfTheInstanceHasLeftAndComeBackMeanwhile(t *testing.T) {
	o := takeOver(t, "unsent", replicated)
	back := *o.after.Instance
	back.Epoch += 2
	o.next.must(o.next.Depart(t.Context(), o.after.Instance))
	o.next.must(o.next.Arrive(t.Context(), catalog.Resolved{Instance: &back}, true))
	o.comeBack("copied", "unsent")
}

func TestDurableInstanceNeverGoesBackToTheDiskOfALostNode(t *testing.T) {
	takeOver(t, "unsent", "data.durable = true").comeBack("copied", "unsent")
}

func TestDirectoryThatTheBucketHasIsDeletedWithoutAWord(t *testing.T) {
	o := takeOver(t, "", replicated)
	o.next.write(o.after, "newer")
	o.comeBack("newer")
}

func TestDirectoryIsNotDeletedIfACrashKeptItsLastWakeOutOfTheJournal(t *testing.T) {
	o := takeOver(t, "", replicated)
	o.lost.must(os.WriteFile(o.lost.fileOf(o.before), []byte("unrecorded"), 0o600))
	o.next.write(o.after, "newer")
	o.comeBack("newer", "unrecorded")
}

func TestDirectoryWhoseCopyIsDamagedIsNotDeleted(t *testing.T) {
	o := takeOver(t, "", replicated)
	o.lost.must(os.RemoveAll(filepath.Join(o.lost.bucket.String(), o.lost.repo(o.before).ChunkPrefix())))
	o.comeBack("copied")
}

func TestDirectoryIsNotDeletedIfTheBucketHasLostItsCopy(t *testing.T) {
	o := takeOver(t, "", replicated)
	o.lost.must(snapshot.Delete(t.Context(), o.lost.bucket, o.before.ID))
	staged, err := o.next.Blank(t.Context(), o.after)
	o.next.must(err)
	o.next.must(o.next.Replace(t.Context(), []Part{{Resolved: o.after, Staged: staged}}, Locks{idleLock{}}))
	o.next.write(o.after, "begun afresh")
	o.comeBack("begun afresh", "copied")
}

func TestDirectoryWhoseCopyHasExpiredIsDeletedWithoutAWord(t *testing.T) {
	o := takeOver(t, "", replicated)
	o.next.write(o.after, "newer")
	repo := o.next.repo(o.after)
	for repo.Lists(o.lost.CopyState(o.before.ID).Entry) {
		_, err := repo.Take(t.Context(), snapshot.CopyRequest{Dir: o.next.dir(o.after.Instance), Kind: snapshot.Asleep, At: time.Now().AddDate(0, 1, 0)})
		o.next.must(err)
	}
	o.lost.must(o.lost.Depart(t.Context(), o.before.Instance))
	check.Equal(t, "set aside", o.lost.setAside(o.before), nil)
}

func TestDataThatTheOwnerWillNotConsiderIsAnnouncedAtOnce(t *testing.T) {
	o := takeOver(t, "unsent", replicated)
	o.lost.offer = func(Offer) (bool, error) { return false, fault.Forbidden.Errorf("a worker may not offer data") }
	o.comeBack("copied", "unsent")
}

func TestDirectoryStaysOnTheNodeWhileTheBucketIsDown(t *testing.T) {
	o := takeOver(t, "unsent", replicated)
	o.lost.must(o.lost.Depart(t.Context(), o.before.Instance))
	o.lost.bucket.down.Store(true)
	failsWith(t, o.lost.service.salvager.salvageAll(t.Context()), errDown.Error())
	o.lost.bucket.down.Store(false)
	o.comeBack("unsent")
}

func TestDirectoryThatAnEarlierVersionSetAsideBecomesASnapshot(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	n.write(blog, "present")
	check.Write(t, filepath.Join(n.disk, "apps", "blog", "aside", "default."+blog.ID.String()+".0.1700000000000"), "note", "earlier")
	check.Equal(t, "set aside", n.setAside(blog), []string{"earlier"})
}
