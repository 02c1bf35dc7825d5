package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func (n *node) reset(r catalog.Resolved) {
	n.t.Helper()
	staged, err := n.Blank(n.t.Context(), r)
	n.must(err)
	defer n.Discard(staged)
	n.must(n.Replace(n.t.Context(), []Part{{Resolved: r, Staged: staged}}, Locks{idleLock{}}))
}

func withEachLoss(t *testing.T, test func(t *testing.T, lose func(dir string) error)) {
	t.Parallel()
	for how, lose := range map[string]func(string) error{
		"deleted": os.RemoveAll,
		"emptied": func(dir string) error { return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)) },
		"all but $HOME": func(dir string) error {
			return errors.Join(os.Remove(dir+"/note"), os.WriteFile(dir+"/.home/cache", nil, 0o600))
		},
	} {
		t.Run(how, func(t *testing.T) { test(t, lose) })
	}
}

func TestLostDirectoryWithNoCopyIsRefusedUntilItIsReset(t *testing.T) {
	withEachLoss(t, func(t *testing.T, lose func(string) error) {
		n := newNode(t)
		blog := n.deploy("blog")
		n.write(blog, "hello")
		n.restart(func() { n.must(lose(n.dir(blog.Instance))) })
		_, err := n.Use(t.Context(), blog, 0)
		failsWith(t, err, "torpor data reset blog")
		check.Equal(t, "it is no fault of the release", errors.Is(err, ErrRestore), true)
		failsWith(t, n.Send(t.Context(), blog), "torpor data reset blog")
		n.reset(blog)
		check.Equal(t, "what the app sees", n.read(blog), "")
	})
}

func TestLostDirectoryIsRestoredAndNeverBecomesTheCopy(t *testing.T) {
	withEachLoss(t, func(t *testing.T, lose func(string) error) {
		n := newNode(t)
		blog := n.deploy("blog", replicated)
		n.write(blog, "hello")
		n.service.Scheduler.Detach() // The copy is left to the next service.
		n.read(blog)
		n.restart(func() { n.must(lose(n.dir(blog.Instance))) })
		n.run()
		n.await("it is in trouble", func() bool { return n.Status(blog.ID).Err != nil })
		check.Equal(t, "the bucket's copy", n.inBucket(blog), "hello")
		check.Equal(t, "what the app sees", n.read(blog), "hello")
	})
}

func TestLostDirectoryIsRefusedWhenTheBucketHasLostItToo(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	n.write(blog, "hello")
	n.must(errors.Join(os.Remove(n.fileOf(blog)), os.RemoveAll(n.bucket.String())))
	_, err := n.Use(t.Context(), blog, 0)
	failsWith(t, err, "torpor data reset blog")
}

func TestDirectoryThatIsDeletedUnderARunningAppIsMissed(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog")
	sleep := n.wake(blog)
	n.must(os.WriteFile(n.fileOf(blog), nil, 0o600))
	n.LookForNewData()
	n.must(os.RemoveAll(n.dir(blog.Instance)))
	sleep()
	_, err := n.Use(t.Context(), blog, 0)
	failsWith(t, err, "missing or empty")
}

func TestSecondLaunchDoesNotStartOnADirectoryThatWasEmptiedUnderTheFirst(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog")
	n.write(blog, "hello")
	defer n.wake(blog)()
	n.must(errors.Join(os.RemoveAll(n.dir(blog.Instance)), os.Mkdir(n.dir(blog.Instance), 0o700)))
	_, err := n.Use(t.Context(), blog, 0)
	failsWith(t, err, "missing or empty")
}

func TestAppThatKeepsNoFileIsNotRefused(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog")
	n.write(blog, "a job that is waiting")
	sleep := n.wake(blog)
	n.must(errors.Join(os.Remove(n.fileOf(blog)), os.Mkdir(filepath.Join(n.dir(blog.Instance), "queue"), 0o700)))
	sleep()
	check.Equal(t, "after it has deleted its own", n.read(blog), "")
	n.restart(func() { n.must(os.RemoveAll(n.dir(blog.Instance))) })
	check.Equal(t, "with its directory gone", n.read(blog), "")
}

func TestForgetDeletesWhatWasSetAsideOfThatInstanceAlone(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	namesake := blog
	namesake.Instance = &catalog.Instance{Name: blog.Name, ID: blog.ID + 1}
	for _, r := range []catalog.Resolved{blog, namesake} {
		n.write(r, "hello")
		n.must(n.Depart(t.Context(), r.Instance))
	}
	n.must(n.Forget(t.Context(), catalog.Tombstone{Instance: blog.Name, ID: blog.ID, Epoch: 1}))
	check.Equal(t, "files on the node, with the note", len(n.filesIn(filepath.Join(n.disk, "apps"))), 2)
	check.Equal(t, "has a head", []bool{n.repo(blog).Exists(), n.repo(namesake).Exists()}, []bool{false, true})
}
