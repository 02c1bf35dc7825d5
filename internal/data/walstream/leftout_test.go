package walstream

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// unreadable has a database keep its lock, with no journal that would show whether a write is under way.
const unreadable = `PRAGMA journal_mode = memory; PRAGMA locking_mode = exclusive;`

// awaitFile returns the latest point once that has a file.
func (l *lab) awaitFile(file string) (dir string) {
	l.Helper()
	l.await(func(Status) bool {
		dir = l.restore(time.Time{})
		_, err := os.Stat(filepath.Join(dir, file))
		return err == nil
	})
	return dir
}

func TestUnjournaledTransactionIsLeftOutAndTheRestGoesOn(t *testing.T) {
	l := newLab(t)
	l.do(execute("db", `PRAGMA journal_mode = off; PRAGMA cache_size = 5;`+insert))
	l.start()
	l.sync()
	l.do(execute("db", `BEGIN;`+strings.Repeat(insert, 100)))
	spilled := time.Now()
	l.do(action{Do: "write", File: "other"})
	l.awaitFile("other")
	l.wantRows("db", time.Time{}, 1)
	if s := l.Status(); s.SyncedAt.After(spilled) {
		t.Errorf("got %+v", s)
	}
	l.do(execute("db", `COMMIT`))
	l.wantRows("db", l.sync(), 101)
}

func TestDatabaseThatIsLeftOutKeepsTheFilesThatItsRowsName(t *testing.T) {
	l := newLab(t)
	l.do(action{Do: "write", File: "uploads/named", Size: 10}, action{Do: "write", File: "dir/replaced"}, action{Do: "write", File: "later-wal/file"},
		execute("db", insert))
	l.start()
	l.sync()
	l.do(execute("db", unreadable+`DELETE FROM t`), action{Do: "delete", File: "uploads"},
		action{Do: "delete", File: "dir"}, action{Do: "write", File: "dir"}, action{Do: "delete", File: "later-wal"}, action{Do: "write", File: "later"})
	_, err := os.Stat(filepath.Join(l.awaitFile("later"), "uploads/named"))
	l.must(err)
	l.wantRows("db", time.Time{}, 1)
	l.do(closing("db"))
	l.wantSame()
}

func TestDatabaseThatIsLeftOutOfANewStreamKeepsWhatTheLastHadAndBlocksNothing(t *testing.T) {
	l := newLab(t)
	l.do(execute("db", insert))
	l.sleep()
	l.start()
	l.do(execute("db", insert))
	l.sync()
	l.crash()
	l.do(execute("db", unreadable+insert), action{Do: "write", File: "later"})
	l.start()
	l.awaitFile("later")
	l.wantRows("db", time.Time{}, 2)
	l.do(closing("db"))
	l.wantSame()
}

// newLoop returns a loop whose rounds the test runs itself.
func (l *lab) newLoop(afresh bool) *loop {
	log, start, err := l.repo().BeginStream(l.Context(), rollout.DataVersion{}, afresh)
	l.must(err)
	r := catalog.Resolved{Instance: &catalog.Instance{Name: "blog"}, Release: &catalog.Release{Manifest: &l.manifest}}
	p := &loop{agents: l.agents, current: func() catalog.Resolved { return r }, session: &Session{watch: l.agents.Watches.NewTree()}, log: log}
	l.Cleanup(p.session.watch.Close)
	p.tracker, err = p.newTracker(l.Context(), start)
	l.must(err)
	l.Cleanup(func() { l.must(p.tracker.close()) })
	return p
}

func TestFilesOfADirectoryThatCannotBeListedKeepWhatTheLastStreamHad(t *testing.T) {
	l := newLab(t)
	l.do(action{Do: "write", File: "dir/note"}, execute("dir/db", insert))
	l.start()
	l.sync()
	l.do(execute("dir/db", insert))
	l.sync()
	l.crash()
	p := l.newLoop(false)
	p.tracker.draft = p.log.NewDraft(t.Context(), p.retry)
	p.tracker.leftOut["dir"] = syscall.EMFILE
	l.must(p.tracker.commit(t.Context()))
	l.wantRows("dir/db", time.Time{}, 2)
}

func TestStreamThatIsSentAfreshHasNoPointWithoutItsDatabase(t *testing.T) {
	l := newLab(t)
	l.do(execute("db", unreadable+insert), action{Do: "write", File: "upload"})
	p := l.newLoop(true)
	l.must(p.round(t.Context()))
	if points := l.points(); len(points) > 0 || !strings.Contains(fmt.Sprint(p.behind), "nothing is copied") {
		t.Errorf("got the points %v, and %v", points, p.behind)
	}
}

func TestStreamThatIsSentAfreshWaitsForADirectoryUnlessItMayNeverListThat(t *testing.T) {
	l := newLab(t)
	p := l.newLoop(true)
	p.tracker.leftOut["dir"] = syscall.EMFILE
	if err := p.tracker.whyNoCommit(false); !errors.Is(err, syscall.EMFILE) {
		t.Errorf("got %v, want the directory's error", err)
	}
	p.tracker.leftOut["dir"] = syscall.EACCES
	l.must(p.tracker.whyNoCommit(false))
}

func TestPagesThatWereTakenBeforeAnErrorAreSentAgain(t *testing.T) {
	l := newLab(t)
	l.do(execute("db", walMode+insert))
	p := l.newLoop(false)
	l.must(p.round(t.Context()))

	l.do(execute("db", strings.Repeat(insert, 10)))
	p.tracker.draft = p.log.NewDraft(t.Context(), p.retry)
	p.tracker.capture(t.Context(), 1)
	p.tracker.leftOut["db"] = syscall.EMFILE
	l.must(errors.Join(p.tracker.commit(t.Context()), p.round(t.Context())))
	l.wantRows("db", time.Time{}, 11)
}

func TestEmptiedDirectoryDoesNotBecomeTheLatestState(t *testing.T) {
	l := newLab(t)
	l.do(execute("db", insert), closing("db"))
	l.start()
	l.sync()
	l.must(os.RemoveAll(l.dir))
	l.await(func(s Status) bool { return errors.Is(s.Err, errEmptied) })
	l.wantRows("db", time.Time{}, 1)
}
