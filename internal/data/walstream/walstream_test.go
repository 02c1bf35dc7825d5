package walstream

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

const (
	insert  = `CREATE TABLE IF NOT EXISTS t (x); INSERT INTO t VALUES (hex(randomblob(1500)));`
	walMode = `PRAGMA journal_mode = wal;`
	// large makes a database of several chunks that do not compress.
	large = `CREATE TABLE big AS SELECT randomblob(5000000);`
)

func closing(file string) action { return action{Do: "close", File: file} }

// onlyWhenAsked lets a round begin only when [lab.sync] asks.
func (l *lab) onlyWhenAsked() { l.manifest.Data.SyncEvery = manifest.Duration(time.Hour) }

func TestEveryRecentStateIsRestored(t *testing.T) {
	const file = "a b/50%?#.db"
	l := newLab(t)
	l.start()
	l.sync()
	l.must(os.Mkdir(filepath.Join(l.dir, "a b"), 0o700))
	l.do(execute(file, walMode))
	var times []time.Time
	for n := range 65 { // Enough for two merges.
		l.do(execute(file, insert+map[int]string{28: large, 31: `DROP TABLE big; VACUUM`}[n]))
		times = append(times, l.sync())
	}
	l.do(execute(file, insert))
	l.must(l.Finish(t.Context()))
	for _, n := range []int{0, 4, 28, 29, 36, 61} {
		l.wantRows(file, times[n], n+1)
	}
	l.wantRows(file, time.Time{}, len(times)+1)
}

func TestSteadyWritingCostsOneRequestARoundAndOnlyThePagesThatChanged(t *testing.T) {
	for _, mode := range []string{"wal", "delete"} {
		t.Run(mode, func(t *testing.T) {
			l := newLab(t)
			l.onlyWhenAsked()
			l.do(execute("db", `PRAGMA journal_mode = `+mode+`;`+large+insert))
			l.start()
			l.sync()
			const rounds = 10
			puts, sent := l.bucket.puts.Load(), l.bucket.bytes.Load()
			for range rounds {
				l.do(execute("db", insert))
				l.sync()
			}
			l.sync()
			puts, sent = l.bucket.puts.Load()-puts, l.bucket.bytes.Load()-sent
			if puts != rounds || sent > rounds*16<<10 {
				t.Errorf("%d rounds sent %d bytes in %d requests", rounds, sent, puts)
			}
			l.wantRows("db", time.Time{}, rounds+1)
		})
	}
}

func TestWakeAndRestartSendOnlyWhatTheBucketLacks(t *testing.T) {
	l := newLab(t)
	l.do(execute("db", walMode+insert+large), closing("db"), action{Do: "write", File: "old", Size: 3 * snapshot.ChunkSize})
	l.sleep()
	sent := l.bucket.bytes.Load()
	l.do(execute("db", insert))
	l.start()
	l.sync()
	sent = l.bucket.bytes.Load() - sent
	if sent > 32<<10 {
		t.Errorf("the wake sent %d bytes", sent)
	}
	l.do(action{Do: "write", File: "new", Size: 5 * snapshot.ChunkSize}, action{Do: "rename", File: "old", Text: "renamed"})
	l.sync()
	l.crash()

	sent = l.bucket.bytes.Load()
	l.start()
	l.wantRows("db", l.sync(), 2)
	l.do(closing("db"))
	l.wantSame()
	l.must(l.Finish(t.Context()))
	l.sleep()
	sent = l.bucket.bytes.Load() - sent
	if sent > 4*snapshot.ChunkSize { // The database's patched chunks, and the copy's first.
		t.Errorf("the restart and the sleep sent %d bytes", sent)
	}
}

func TestNoCommitIsLostToAnAppThatWritesAndCheckpointsAllTheWhile(t *testing.T) {
	l := newLab(t)
	l.do(execute("db", walMode+`PRAGMA wal_autocheckpoint = 50;`+insert))
	l.start()
	l.sync()
	rows := 1
	for _, mode := range []string{"PASSIVE", "FULL", "RESTART", "TRUNCATE"} {
		for range 25 {
			l.do(execute("db", strings.Repeat(insert, 5)+`UPDATE t SET x = hex(randomblob(1500)) WHERE rowid % 100 = 1; PRAGMA wal_checkpoint(`+mode+`)`))
			rows += 5
		}
		l.wantRows("db", l.sync(), rows)
	}
}

func TestFilesOfEveryKindAreFollowedThroughEveryChange(t *testing.T) {
	for _, noNotices := range []bool{false, true} {
		t.Run(fmt.Sprint("without notices: ", noNotices), func(t *testing.T) {
			l := newLab(t)
			l.agents.noNotices = noNotices
			at := func(file string) string { return filepath.Join(l.dir, file) }
			write := func(file string, size int) error {
				return errors.Join(os.MkdirAll(filepath.Dir(at(file)), 0o750), os.WriteFile(at(file), contentOf(file, size), 0o640))
			}
			l.must(write("#stays", 0))
			l.start()
			for _, change := range []func() error{
				func() error { return errors.Join(write("a/b/c\n", 10), write("a/large", 2*snapshot.ChunkSize+1)) },
				func() error { return write("a/b/c\n", 5000) },
				func() error { return write("a/b/c\n", 9000) },
				func() error { return os.Truncate(at("a/large"), snapshot.ChunkSize-5) },
				func() error { return os.Truncate(at("a/large"), 100) },
				func() error { return os.Truncate(at("a/large"), 3*snapshot.ChunkSize) },
				func() error { return errors.Join(os.Rename(at("a"), at("0")), write("0/b/later", 1)) },
				func() error { return errors.Join(write("0/b/last", 2), os.Chmod(at("0/large"), 0o400)) },
				func() error {
					return errors.Join(os.RemoveAll(at("0/b")), write("0/b", 3), os.Symlink("/etc", at("link")))
				},
				func() error {
					return errors.Join(os.Remove(at("0/b")), write("0/b/c", 4), os.Remove(at("link")), os.Symlink("0", at("link")))
				},
				func() error { return errors.Join(os.RemoveAll(at("0/b")), write("0/b/d", 4)) },
				func() error { return write("0/b/e", 4) },
				func() error { return errors.Join(write("x-wal", 7), write("x", 7), os.RemoveAll(at("0"))) },
			} {
				l.must(change())
				l.wantSame()
			}
		})
	}
}

func TestUploadsInSQLitesFormatComeBackByteForByteAndCostTheAppsDatabaseNothing(t *testing.T) {
	l := newLab(t)
	l.do(execute("model", walMode+insert+insert), closing("model"))
	l.start()
	l.sync()
	model, err := os.ReadFile(filepath.Join(l.dir, "model"))
	l.must(err)
	upload := func(file string, content []byte, mode os.FileMode) {
		l.must(os.WriteFile(filepath.Join(l.dir, file), content, mode))
	}
	for n := range maxListed + 1 {
		upload(strconv.Itoa(n), model, 0o600)
	}
	upload("cut", model[:5000], 0o600)
	upload("read-only", model, 0o400)
	for _, suffix := range sidecarSuffixes {
		upload("0"+suffix, []byte("only named so"), 0o600)
	}
	l.wantSame()
	l.do(execute("model", large), closing("model"), action{Do: "copy", File: "model", Text: "1"})
	l.wantSame()

	l.do(execute("app.db", walMode+insert))
	l.wantRows("app.db", l.sync(), 1)
	if s := l.Status(); s.Err != nil || len(s.Databases) != maxListed || !slices.Contains(s.Databases, "app.db") {
		t.Errorf("got %+v", s)
	}
}

func TestDatabasesThatComeAndGoLeaveNothingBehind(t *testing.T) {
	l := newLab(t)
	l.do(execute("model", insert), closing("model"))
	l.start()
	for end := time.Now().Add(50 * l.manifest.Data.SyncInterval()); time.Now().Before(end); {
		dir := strconv.FormatInt(time.Now().UnixNano(), 10)
		l.do(action{Do: "write", File: dir + "/note"}, action{Do: "copy", File: "model", Text: dir + "/incoming"},
			action{Do: "rename", File: dir + "/incoming", Text: dir + "/db"}, action{Do: "delete", File: dir})
	}
	l.wantSame()
	if s := l.Status(); !slices.Equal(s.Databases, []string{"model"}) {
		t.Errorf("got %+v", s)
	}
}

func TestEveryPointOfAnotherKindOfDatabaseIsOneMoment(t *testing.T) {
	l := newLab(t)
	l.do(action{Do: "write", File: "heap", Size: 1}, action{Do: "write", File: "log", Size: 1})
	l.start()
	l.sync()
	l.do(action{Do: "count", File: "log", Text: "heap"})
	l.await(func(Status) bool { return l.pauses.Load() >= 10 })
	l.crash()
	points := l.points()
	for _, at := range points[1:] {
		var log, heap int
		dir := l.restore(at)
		for file, number := range map[string]*int{"log": &log, "heap": &heap} {
			text, err := os.ReadFile(filepath.Join(dir, file))
			l.must(err)
			*number, _ = strconv.Atoi(string(text)) // It is empty at first.
		}
		if log != heap && log != heap+1 {
			t.Errorf("a point has the log of step %d, and the heap of step %d", log, heap)
		}
	}
	if len(points) < 3 {
		t.Errorf("there are only %d points", len(points))
	}
}

func TestFilesThatKeepChangingAreExplainedIfTheAppCannotBePaused(t *testing.T) {
	p := &loop{session: new(Session), tracker: new(tracker), behind: errUnstable, behindSince: time.Now().Add(-behindFor)}
	p.report(moment{since: time.Now(), unstable: "heap", pauseErr: errors.New("no freezer")})
	if s := p.session.Status(); !s.SyncedAt.IsZero() || !strings.Contains(fmt.Sprint(s.Err), "heap") || !strings.Contains(fmt.Sprint(s.Err), "no freezer") {
		t.Errorf("got %+v", s)
	}
}

func TestWritesThroughAMappingAreFound(t *testing.T) {
	l := newLab(t)
	l.do(action{Do: "write", File: "mapped", Size: 8192})
	f, err := os.OpenFile(filepath.Join(l.dir, "mapped"), os.O_RDWR, 0)
	l.must(err)
	memory, err := syscall.Mmap(int(f.Fd()), 0, 8192, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	l.must(errors.Join(err, f.Close()))
	defer func() { l.must(syscall.Munmap(memory)) }()
	l.sleep()
	l.start()
	l.sync()
	for n := range 3 { // Only the first write to the page changes the file's times.
		memory[n] = 0
		l.sync() // The round under way may have taken its sample already.
		l.wantSame()
	}
}

func TestFileThatWasWrittenThroughAMappingIsReadAgainWhenItIsClosed(t *testing.T) {
	l := newLab(t)
	l.start()
	l.sync()
	f, err := os.Create(filepath.Join(l.dir, "upload"))
	l.must(errors.Join(err, f.Truncate(4096)))
	memory, err := syscall.Mmap(int(f.Fd()), 0, 4096, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	l.must(err)
	copy(memory, "first")
	time.Sleep(2 * snapshot.StampAge)
	l.sync()
	copy(memory, "final")
	l.must(errors.Join(syscall.Munmap(memory), f.Close()))
	l.wantSame()
}

func TestFileThatGrowsNeverNamesOneThatThePointLacks(t *testing.T) {
	l := newLab(t)
	var running sync.Mutex // This test plays the app itself.
	l.agents.Pause = func(name.ID) (func(), error) { running.Lock(); return running.Unlock, nil }
	list, err := os.Create(filepath.Join(l.dir, "list"))
	l.must(err)
	defer func() { l.must(list.Close()) }()
	l.start()
	l.sync()
	for n := range 150 {
		running.Lock()
		errWrite := os.WriteFile(filepath.Join(l.dir, strconv.Itoa(n)), contentOf(strconv.Itoa(n), 100), 0o644)
		_, errList := fmt.Fprintln(list, n)
		running.Unlock()
		l.must(errors.Join(errWrite, errList))
		time.Sleep(time.Millisecond)
	}
	l.sync()
	for _, at := range l.points() {
		dir := l.restore(at)
		names, err := os.ReadFile(filepath.Join(dir, "list"))
		l.must(err)
		for file := range strings.FieldsSeq(string(names)) {
			if info, err := os.Stat(filepath.Join(dir, file)); err != nil || info.Size() != 100 {
				t.Fatalf("the list names %s: %v, %v", file, info, err)
			}
		}
	}
}

func TestHolesAreNeitherReadNorSent(t *testing.T) {
	l := newLab(t)
	l.do(action{Do: "write", File: "sparse", Size: 10})
	l.start()
	const size = 100 << 30 // Reading that would outlast the wait for the stream.
	l.must(os.Truncate(filepath.Join(l.dir, "sparse"), size))
	l.sync()
	l.must(os.Truncate(filepath.Join(l.dir, "sparse"), 3*snapshot.ChunkSize+1))
	l.wantSame()
}

func TestDatabaseThatTurnsOutToBeAnothersSidecarIsNoLongerRead(t *testing.T) {
	l := newLab(t)
	l.onlyWhenAsked()
	l.do(execute("model", insert), closing("model"), action{Do: "copy", File: "model", Text: "a-wal"})
	l.start()
	l.sync()
	l.do(action{Do: "write", File: "a-wal"}, action{Do: "write", File: "later"})
	l.SyncSoon()
	l.awaitFile("later")
	l.do(action{Do: "copy", File: "model", Text: "a"})
	l.wantRows("a", l.sync(), 1)
}

func TestOpenDatabaseIsCopiedThoughNoAgentStarts(t *testing.T) {
	l := newLab(t)
	l.runner.refuses = true
	l.start()
	for n := range 3 {
		l.do(execute("db", walMode+insert))
		l.wantRows("db", l.sync(), n+1)
	}
}

func TestStreamCatchesUpAfterAnOutage(t *testing.T) {
	l, server := newLab(t), s3test.New(t)
	b, err := server.Open()
	l.must(err)
	l.bucket.Bucket = b
	l.do(execute("db", walMode))
	l.start()
	for n, fault := range []s3test.Fault{s3test.Down, s3test.Full} {
		l.sync()
		server.Set(fault)
		l.do(execute("db", insert))
		wrote := time.Now()
		l.await(func(s Status) bool { return s.Err != nil && strings.Contains(s.Err.Error(), "write to") })
		l.do(execute("db", insert))
		if l.Status().SyncedAt.After(wrote) {
			t.Error("it claims a commit that the bucket lacks")
		}
		server.Set(s3test.Healthy)
		l.wantRows("db", l.sync(), 2*n+2)
	}
}

func TestAgentCanReadTheDataButNotWriteIt(t *testing.T) {
	require.Part(t, process.FindLandlock() > 1, "Landlock")
	l := newLab(t)
	l.do(execute("db", walMode+insert))
	l.start()
	l.sync()
	// This runs the test's app with the agent's rights.
	spec := l.runner.specs[0]
	stdin, in, errIn := os.Pipe()
	out, stdout, errOut := os.Pipe()
	spec.Label.ID = name.NewID()
	spec.Command.Args = []string{"torpor", "app"}
	spec.Stdio = &[3]*os.File{stdin, stdout, stdout}
	launch, err := l.runner.Start(t.Context(), spec)
	l.must(errors.Join(errIn, errOut, err, stdin.Close(), stdout.Close()))
	defer func() {
		l.must(errors.Join(launch.Stop(t.Context(), "KILL", 0), launch.Remove(), in.Close(), out.Close()))
	}()
	confined, db := &app{t: t, in: in, results: bufio.NewReader(out)}, filepath.Join(l.dir, "db")
	for _, what := range []action{{Do: "write", File: db}, {Do: "write", File: db + "-new"}, {Do: "delete", File: db}, {Do: "copy", File: db, Text: db + "-wal"}} {
		if result := confined.try(what); !strings.Contains(result, "permission denied") || what.Do == "copy" && !strings.Contains(result, "-wal") {
			t.Errorf("%+v: got %q", what, result)
		}
	}
}

func TestContainersLogIsReadAsItsOwner(t *testing.T) {
	require.Root(t)
	require.Part(t, process.FindLandlock() > 1, "Landlock")
	for _, uid := range []int{0, 54321} {
		t.Run(strconv.Itoa(uid), func(t *testing.T) {
			l := newLab(t)
			l.manifest.Image = "some"
			l.do(execute("db", walMode+insert))
			for _, file := range []string{"db", "db-wal"} {
				l.must(errors.Join(os.Chown(filepath.Join(l.dir, file), uid, uid), os.Chmod(filepath.Join(l.dir, file), 0o600)))
			}
			l.must(os.Chmod(l.dir, 0o777))
			l.start()
			if restored := l.describe(l.restore(l.sync())); restored["/db-wal"] != "" {
				t.Errorf("the log was read as a file: %q", restored)
			}
			l.wantRows("db", time.Time{}, 1)
		})
	}
}
