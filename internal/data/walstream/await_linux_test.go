package walstream

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func (l *lab) awaitSync() {
	l.Helper()
	l.must(l.AwaitSync(l.Context()))
}

func TestEachWriteIsInTheBucketOnceItHasBeenWaitedFor(t *testing.T) {
	for _, mode := range []string{"wal", "delete", "truncate", "persist", "memory"} {
		t.Run(mode, func(t *testing.T) {
			l := newLab(t)
			l.onlyWhenAsked()
			l.do(execute("db", `PRAGMA journal_mode = `+mode))
			l.start()
			for n := 1; n <= 6; n++ {
				upload := fmt.Sprintf("new/directory/%d/upload", n)
				l.do(execute("db", insert), action{Do: "write", File: upload, Size: 100})
				if n%2 == 0 {
					l.do(closing("db"))
				}
				check.Equal(t, "synced before the wait", l.IsSynced(), false)
				l.awaitSync()
				l.wantRows("db", time.Time{}, n)
				check.Equal(t, "the upload is in the bucket", check.Exists(filepath.Join(l.restore(time.Time{}), upload)), true)
			}
		})
	}
}

func TestReadingADatabaseLeavesNothingToWaitFor(t *testing.T) {
	for _, mode := range []string{"wal", "delete"} {
		t.Run(mode, func(t *testing.T) {
			l := newLab(t)
			l.onlyWhenAsked()
			l.do(execute("db", `PRAGMA journal_mode = `+mode+`;`+insert), closing("db"))
			l.start()
			l.awaitSync()
			for range 3 { // Each connection makes and deletes the log and its index.
				l.do(execute("db", `SELECT count(*) FROM t`))
				check.Equal(t, "synced with a connection open", l.IsSynced(), true)
				l.do(closing("db"))
				check.Equal(t, "synced after it has closed", l.IsSynced(), true)
			}
		})
	}
}

func TestWritersWhoWaitTogetherShareAnUpload(t *testing.T) {
	const writers = 20
	l := newLab(t)
	l.onlyWhenAsked()
	l.do(execute("db", walMode+insert))
	l.start()
	l.awaitSync()
	before := l.bucket.puts.Load()
	l.bucket.held.Lock()
	var waiting sync.WaitGroup
	for n := range int64(writers) {
		l.do(execute("db", insert))
		waiting.Go(l.awaitSync)
		l.await(func(Status) bool { return l.cover.waiters.Load() == n+1 && l.bucket.puts.Load() > before })
	}
	l.bucket.held.Unlock()
	waiting.Wait()
	check.Equal(t, "uploads: one for the first writer, and one for the rest", l.bucket.puts.Load()-before, 2)
	l.wantRows("db", time.Time{}, writers+1)
}

func TestSmallFileThatIsWaitedForTakesOneTripAndIsNotSentAgainByTheNextStream(t *testing.T) {
	l := newLab(t)
	l.onlyWhenAsked()
	l.start()
	l.awaitSync()
	l.do(action{Do: "write", File: "first", Size: 5000}) // The first also sends the chunk of zeros.
	l.awaitSync()

	before := l.bucket.puts.Load()
	l.bucket.held.Lock()
	l.do(action{Do: "write", File: "upload", Size: 50_000})
	var waiting sync.WaitGroup
	waiting.Go(l.awaitSync)
	l.await(func(Status) bool { return l.bucket.puts.Load() == before+2 }) // The delta does not wait for the chunk.
	l.bucket.held.Unlock()
	waiting.Wait()
	check.Equal(t, "the bucket's copy", l.describe(l.restore(time.Time{})), l.describe(l.dir))

	l.wantSame()
	l.crash()
	sent := l.bucket.bytes.Load()
	l.start()
	l.wantSame()
	if sent = l.bucket.bytes.Load() - sent; sent > 5000 {
		t.Errorf("the next stream sent %d bytes", sent)
	}
}

func TestWaitCoversWritesThroughAMapping(t *testing.T) {
	l := newLab(t)
	l.onlyWhenAsked()
	l.agents.Mappings = func(name.ID) []runner.Mapping { return runner.MappingsOf([]int{os.Getpid()}) }
	l.do(action{Do: "write", File: "a mapped file", Size: 8192})
	l.start()
	l.awaitSync()
	f, err := os.OpenFile(filepath.Join(l.dir, "a mapped file"), os.O_RDWR, 0)
	l.must(err)
	memory, err := syscall.Mmap(int(f.Fd()), 0, 8192, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	l.must(errors.Join(err, f.Close()))
	defer func() { l.must(syscall.Munmap(memory)) }()
	l.LookForMappings()
	for n := range 3 { // Only the first write to the page changes the file's times.
		memory[n]++
		l.awaitSync()
		check.Equal(t, "the bucket's copy", l.describe(l.restore(time.Time{})), l.describe(l.dir))
	}
}

func TestWaitPausesAnAppWhoseFilesNeverRest(t *testing.T) {
	l := newLab(t)
	l.onlyWhenAsked()
	l.do(action{Do: "count", File: "first", Text: "second"})
	l.start()
	for n := range 5 {
		upload := fmt.Sprint("upload", n)
		l.do(action{Do: "write", File: upload, Size: 100})
		l.awaitSync()
		check.Equal(t, "the upload is in the bucket", check.Exists(filepath.Join(l.restore(time.Time{}), upload)), true)
	}
}

func TestDeletingTheLastFileCanBeWaitedFor(t *testing.T) {
	l := newLab(t)
	l.onlyWhenAsked()
	l.do(action{Do: "write", File: "only", Size: 100})
	l.start()
	l.awaitSync()
	l.do(action{Do: "delete", File: "only"})
	l.awaitSync()
	check.Equal(t, "the file is in the bucket", check.Exists(filepath.Join(l.restore(time.Time{}), "only")), false)
}

func TestWaitFailsIfTheSessionEndsFirst(t *testing.T) {
	l := newLab(t)
	l.start()
	l.awaitSync()
	l.crash()
	l.do(action{Do: "write", File: "late", Size: 100})
	if err := l.AwaitSync(t.Context()); !errors.Is(err, ErrEnded) || l.IsSynced() {
		t.Errorf("got %v, want %v", err, ErrEnded)
	}
}

func TestFingerprintChangesWithTheDataButNotWithItsReaders(t *testing.T) {
	l := newLab(t)
	l.do(execute("db", walMode+insert), closing("db"), action{Do: "write", File: "dir/file", Size: 10})
	settled := func() Fingerprint {
		time.Sleep(2 * snapshot.StampAge)
		return FingerprintOf(l.dir, 100)
	}
	seen := []Fingerprint{0, settled()}
	l.do(execute("db", `SELECT count(*) FROM t`))
	check.Equal(t, "with a reader", settled(), seen[1])
	for _, change := range []action{
		execute("db", insert), {Do: "write", File: "dir/file", Size: 10}, {Do: "rename", File: "dir", Text: "other"},
		{Do: "delete", File: "other/file"}, {Do: "write", File: "no-database-shm"},
	} {
		l.do(change)
		if seen = append(seen, settled()); slices.Index(seen, seen[len(seen)-1]) < len(seen)-1 {
			t.Errorf("%+v leaves the fingerprint as it has been, or zero", change)
		}
	}
	check.Equal(t, "with too many entries", FingerprintOf(l.dir, 2), 0)
}
