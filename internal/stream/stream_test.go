package stream

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/superfly/ltx"

	"github.com/torpor-host/torpor/internal/backup"
	"github.com/torpor-host/torpor/internal/bucket"
	"github.com/torpor-host/torpor/internal/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/need"
	"github.com/torpor-host/torpor/internal/rollout"
	"github.com/torpor-host/torpor/internal/runner"
	"github.com/torpor-host/torpor/internal/runner/process"
)

func TestMain(m *testing.M) {
	BecomeAgent()
	if len(os.Args) == 4 && os.Args[1] == "app" {
		db, err := open(os.Args[2])
		if err == nil {
			db.SetMaxOpenConns(1)
			_, err = db.Exec(os.Args[3])
		}
		for lines := bufio.NewScanner(os.Stdin); err == nil && lines.Scan(); fmt.Println() {
			_, err = db.Exec(lines.Text())
		}
		if err = errors.Join(err, db.Close()); err != nil {
			panic(err)
		}
		return
	}
	m.Run()
}

// lab is an app's data directory.
type lab struct {
	*testing.T
	*Session
	dir      string
	bucket   bucket.Bucket
	manifest manifest.Manifest
	// Of a copy that the stream rests on.
	chunkPrefix string
	shared      map[string]bool
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	return &lab{T: t, dir: t.TempDir(), bucket: bucket.Dir(t.TempDir())}
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) place() Place { return Place{Bucket: l.bucket, Prefix: "s/", ChunkPrefix: l.chunkPrefix} }

// sleep takes a copy for the stream to rest on.
func (l *lab) sleep() {
	repo, err := backup.Open(l.Context(), l.bucket, 1)
	l.must(err)
	_, errCopy := repo.Take(l.Context(), backup.Order{Dir: l.dir, Kind: backup.Asleep})
	s, errStream := repo.AddStream(l.Context(), rollout.Imprint{})
	l.shared, err = repo.BaseChunks(l.Context(), s)
	l.must(errors.Join(errCopy, errStream, err))
	l.chunkPrefix = repo.ChunkPrefix()
}

func (l *lab) start() {
	run := l.TempDir()
	l.must(errors.Join(os.Chmod(filepath.Dir(run), 0o711), os.Chmod(run, 0o711)))
	processes, err := process.Open(process.Config{Dir: run, Node: name.NewID()})
	l.must(err)
	agents := &Agents{Runner: processes, interval: 10 * time.Millisecond}
	agents.Setting = func(context.Context, catalog.Resolved) (string, *runner.User, error) { return l.dir, nil, nil }
	r := catalog.Resolved{Instance: &catalog.Instance{Name: "blog"}, Release: &catalog.Release{Manifest: &l.manifest}}
	l.Session = agents.Start(l.Context(), r, l.place(), l.shared)
	l.Cleanup(func() { <-l.Done(); l.must(processes.Close()) })
}

func (l *lab) await(holds func(Status) bool) {
	l.Helper()
	for end := time.Now().Add(15 * time.Second); !holds(l.Status()); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			l.Fatalf("it stays at %+v", l.Status())
		}
	}
}

func (l *lab) sync() time.Time {
	l.Helper()
	now := time.Now()
	l.await(func(s Status) bool { return s.SyncedAt.After(now) })
	return time.Now()
}

func open(path string) (*sql.DB, error) {
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(5000)"}).String())
}

const insert = `CREATE TABLE IF NOT EXISTS t (x); INSERT INTO t VALUES (randomblob(3000));`

// exec plays the app, in a process of its own: a search in this one would drop its locks.
func (l *lab) exec(file, statements string) {
	l.Helper()
	cmd := exec.Command(os.Args[0], "app", filepath.Join(l.dir, file), statements)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	if out, err := cmd.CombinedOutput(); err != nil {
		l.Fatalf("%v: %s", err, out)
	}
}

// connect is exec for an app that keeps its connection until the test ends.
func (l *lab) connect(file string) (run func(statements string)) {
	cmd := exec.Command(os.Args[0], "app", filepath.Join(l.dir, file), "")
	cmd.Env, cmd.Stderr = []string{"GORACE=atexit_sleep_ms=0"}, l.Output()
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	l.must(errors.Join(errIn, errOut, cmd.Start()))
	l.Cleanup(func() { l.must(errors.Join(in.Close(), cmd.Wait())) })
	return func(statements string) {
		l.Helper()
		_, errSend := fmt.Fprintln(in, statements)
		_, errReply := out.Read(make([]byte, 1))
		l.must(errors.Join(errSend, errReply))
	}
}

func (l *lab) restore(at time.Time) (string, error) {
	dir := l.TempDir()
	shows, err := Restore(l.Context(), l.place(), at, dir, map[string]bool{})
	if !at.IsZero() && shows.After(at) {
		l.Errorf("a restore to %v shows %v", at, shows)
	}
	return dir, err
}

func (l *lab) wantRows(file string, at time.Time, want int) {
	l.Helper()
	dir, err := l.restore(at)
	l.must(err)
	db, err := open(filepath.Join(dir, file))
	l.must(err)
	var check string
	var got int
	l.must(errors.Join(db.QueryRow(`PRAGMA integrity_check`).Scan(&check), db.QueryRow(`SELECT count(*) FROM t`).Scan(&got), db.Close()))
	if check != "ok" || got != want {
		l.Errorf("%s has %d rows, want %d; its check says %s", file, got, want, check)
	}
}

func TestEveryRecentStateIsRestored(t *testing.T) {
	const file = "a b/50%?#.db"
	l := newLab(t)
	l.start()
	l.sync()
	l.must(os.Mkdir(filepath.Join(l.dir, "a b"), 0o700))
	run := l.connect(file)
	var times []time.Time
	for n := range 2*fan + 5 {
		if run(insert); n == fan-2 {
			run(`CREATE TABLE big AS SELECT randomblob(4300000)`) // More than one part.
		} else if n == fan+1 {
			run(`DROP TABLE big; VACUUM`)
		}
		times = append(times, l.sync())
	}
	l.exec(file, insert)
	l.must(l.Finish(t.Context()))
	for _, n := range []int{0, 4, fan - 2, fan - 1, fan + 6, 2*fan + 1} {
		l.wantRows(file, times[n], n+1)
	}
	l.wantRows(file, time.Time{}, len(times)+1)
}

func TestStreamAfterASleepSendsOnlyWhatTheCopyLacks(t *testing.T) {
	l := newLab(t)
	l.exec("db", insert+`CREATE TABLE big AS SELECT randomblob(3200000)`)
	l.sleep()
	l.exec("db", insert)
	l.exec("new", insert)
	l.start()
	first := l.sync()
	l.exec("db", insert)
	l.must(l.Finish(t.Context()))
	l.wantRows("db", first, 2)
	l.wantRows("db", time.Time{}, 3)
	l.wantRows("new", time.Time{}, 1)

	var sent int64
	l.must(l.bucket.List(t.Context(), "s/", func(o bucket.Object) error { sent += o.Size; return nil }))
	if sent > 2*backup.ChunkSize { // The first and the last have changed.
		t.Errorf("it sent %d bytes", sent)
	}
	dir, err := l.restore(time.Time{})
	l.must(err)
	restored, errRestored := os.ReadFile(filepath.Join(dir, "db"))
	own, errOwn := os.ReadFile(filepath.Join(l.dir, "db"))
	if l.must(errors.Join(errRestored, errOwn)); !bytes.Equal(restored, own) {
		t.Error("the restored file differs")
	}
	l.must(bucket.DeleteAll(t.Context(), l.bucket, l.chunkPrefix))
	if _, err := l.restore(time.Time{}); !errors.Is(err, backup.ErrDamaged) {
		t.Errorf("without the copy's chunks: got %v", err)
	}
}

func TestFirstStateThatIsCutShortIsNotStored(t *testing.T) {
	var whole bytes.Buffer
	l := newLab(t)
	enc, err := ltx.NewEncoder(&whole)
	l.must(err)
	l.must(enc.EncodeHeader(ltx.Header{Version: ltx.Version, Flags: ltx.HeaderFlagNoChecksum, PageSize: 512, Commit: 2, MinTXID: 1, MaxTXID: 1}))
	l.must(errors.Join(enc.EncodePage(ltx.PageHeader{Pgno: 1}, make([]byte, 512)), enc.EncodePage(ltx.PageHeader{Pgno: 2}, make([]byte, 512)), enc.Close()))
	s := &store{Place: l.place(), shared: map[string]bool{"other": true}, session: new(Session)}
	for size := range whole.Len() + 1 {
		err := s.add(t.Context(), database{path: "db"}, nil, change{Size: int64(whole.Len())}, time.Now(), bytes.NewReader(whole.Bytes()[:size]))
		if (err == nil) != (size == whole.Len()) {
			t.Fatalf("%d bytes of %d: got %v", size, whole.Len(), err)
		}
	}
}

func TestNoCommitIsLostToAnAppThatWritesAndCheckpointsAllTheWhile(t *testing.T) {
	l := newLab(t)
	run := l.connect("db")
	run(`PRAGMA journal_mode=wal; PRAGMA synchronous=off; PRAGMA wal_autocheckpoint=50;` + insert)
	l.start()
	l.sync()
	rows := 1
	for _, mode := range []string{"PASSIVE", "FULL", "RESTART", "TRUNCATE"} {
		for range 25 {
			run(strings.Repeat(insert, 5) + `UPDATE t SET x = randomblob(3000) WHERE rowid % 100 = 1;` +
				`PRAGMA busy_timeout=0; PRAGMA wal_checkpoint(` + mode + `); PRAGMA busy_timeout=30000`)
			rows += 5
		}
		l.wantRows("db", l.sync(), rows)
	}
}

func TestLockedDatabaseIsExplainedAndTheOthersStreamOn(t *testing.T) {
	l := newLab(t)
	run := l.connect("locked")
	run(`PRAGMA locking_mode=exclusive;` + insert)
	l.exec("other", insert)
	l.start()
	l.await(func(s Status) bool { return s.Err != nil })
	if s := l.Status(); !strings.Contains(s.Err.Error(), "locking_mode=EXCLUSIVE") || !s.SyncedAt.IsZero() {
		t.Errorf("got %+v", s)
	}
	l.wantRows("other", time.Time{}, 1)
	run(`PRAGMA locking_mode=normal;` + insert)
	l.wantRows("locked", l.sync(), 2)
}

func TestDeletedAndRemadeDatabaseIsFollowed(t *testing.T) {
	l := newLab(t)
	l.exec("db", insert+insert)
	l.start()
	before := l.sync()
	for _, suffix := range []string{"", "-wal", "-shm"} {
		l.must(os.Remove(filepath.Join(l.dir, "db"+suffix)))
	}
	dir, err := l.restore(l.sync())
	if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("got %v, %v", left, err)
	}
	l.exec("db", insert)
	l.wantRows("db", l.sync(), 1)
	l.wantRows("db", before, 2)
}

func TestStreamCatchesUpAfterAnOutage(t *testing.T) {
	l, server := newLab(t), s3test.New(t)
	b, err := server.Open()
	l.must(err)
	l.bucket = b
	l.start()
	for n, fault := range []s3test.Fault{s3test.Down, s3test.Full} {
		server.Set(fault)
		l.exec("db", insert)
		wrote := time.Now()
		l.await(func(s Status) bool { return s.Err != nil && strings.Contains(s.Err.Error(), "write to") })
		if l.exec("db", insert); l.Status().SyncedAt.After(wrote) {
			t.Error("it claims a commit that the bucket lacks")
		}
		server.Set(s3test.Healthy)
		l.wantRows("db", l.sync(), 2*n+2)
	}
}

func TestAnyDamagedObjectFailsARestore(t *testing.T) {
	l := newLab(t)
	l.exec("db", insert+`CREATE TABLE big AS SELECT zeroblob(1100000)`)
	l.sleep()
	l.start()
	l.sync()
	l.exec("db", insert)
	l.must(l.Finish(t.Context()))
	l.must(l.bucket.List(t.Context(), "s/", func(o bucket.Object) error {
		path := filepath.Join(l.bucket.String(), o.Key)
		whole, err := os.ReadFile(path)
		l.must(errors.Join(err, os.Remove(path)))
		_, missing := l.restore(time.Time{})
		l.must(os.WriteFile(path, whole[:len(whole)-1], 0o600))
		if _, cut := l.restore(time.Time{}); !errors.Is(missing, backup.ErrDamaged) || !errors.Is(cut, backup.ErrDamaged) {
			t.Errorf("%s: got %v and %v", o.Key, missing, cut)
		}
		return os.WriteFile(path, whole, 0o600)
	}))
}

func TestContainersDatabaseIsReadAsItsOwner(t *testing.T) {
	need.Root(t)
	need.Part(t, process.FindLandlock() > 1, "Landlock")
	for _, uid := range []int{0, 54321} {
		t.Run(strconv.Itoa(uid), func(t *testing.T) {
			l := newLab(t)
			l.manifest.Image = "some"
			l.exec("db", insert)
			l.must(errors.Join(os.Chmod(l.dir, 0o777), os.Chown(filepath.Join(l.dir, "db"), uid, uid)))
			l.start()
			l.wantRows("db", l.sync(), 1)
			l.must(l.Finish(t.Context()))
		})
	}
}

func TestHistoryStaysBounded(t *testing.T) {
	var h history
	var chain []segment
	for n := 1; n <= 30_000; n++ {
		s := segment{}
		for m := n; m%fan == 0; m /= fan {
			s.Level++
		}
		for len(chain) > 1 && chain[len(chain)-1].Level < s.Level {
			chain = chain[:len(chain)-1]
		}
		if len(chain) > 0 {
			s.Parent = chain[len(chain)-1].Seq
		}
		h.append(s, time.Unix(int64(n), 0))
		if chain = append(chain, h.Segments[len(h.Segments)-1]); n%100 == 0 {
			h.thin()
		}
	}
	for _, s := range h.Segments {
		if c := h.chain(time.Unix(0, s.At)); c[0].Parent != 0 || len(c) > maxChain || len(h.Segments) > 650 {
			t.Fatalf("state %d of %d is made of %v", s.Seq, len(h.Segments), c)
		}
	}
}
