package walstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// lab is an app, its data directory and a bucket.
type lab struct {
	*testing.T
	*Session
	dir      string
	bucket   *meter
	manifest manifest.Manifest
	agents   *Agents
	runner   *spy
	app      atomic.Pointer[app]
	pauses   atomic.Int32
	crash    func() // ends the session with no last round
}

// meter is a real bucket that counts what is sent to it.
type meter struct {
	bucket.Bucket
	puts, bytes atomic.Int64
	held        sync.RWMutex // writes wait while it is locked
}

func (m *meter) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (bucket.Version, error) {
	m.puts.Add(1)
	m.bytes.Add(size)
	m.held.RLock()
	defer m.held.RUnlock()
	return m.Bucket.Put(ctx, key, content, size, only)
}

// spy is a real runner that remembers what it has started.
type spy struct {
	runner.Runner
	mu       sync.Mutex // guards the rest
	launches []runner.Launch
	specs    []runner.Spec
	refuses  bool
}

func (s *spy) Start(ctx context.Context, spec runner.Spec) (runner.Launch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refuses {
		return nil, errors.New("refused")
	}
	launch, err := s.Runner.Start(ctx, spec)
	if err == nil {
		s.launches, s.specs = append(s.launches, launch), append(s.specs, spec)
	}
	return launch, err
}

func (s *spy) started() []runner.Launch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.launches)
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	l := &lab{T: t, dir: t.TempDir(), bucket: &meter{Bucket: bucket.Dir(t.TempDir())}}
	l.manifest.Data.SyncEvery = manifest.Duration(10 * time.Millisecond)
	run := t.TempDir()
	l.must(errors.Join(os.Chmod(filepath.Dir(run), 0o711), os.Chmod(run, 0o711)))
	processes, err := process.Open(process.Config{Dir: run, Node: name.NewID()})
	l.must(err)
	t.Cleanup(func() { l.must(processes.Close()) })
	l.runner = &spy{Runner: processes}
	l.agents = &Agents{Runner: l.runner, Pause: l.pause, Watches: new(fswatch.Service), Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	l.agents.Setting = func(context.Context, catalog.Resolved) (string, *runner.User, error) { return l.dir, nil, nil }
	l.app.Store(startApp(t, l.dir))
	return l
}

func (l *lab) must(err error) {
	l.Helper()
	check.OK(l.T, err)
}

func (l *lab) do(all ...action) {
	l.Helper()
	l.app.Load().do(all...)
}

func (l *lab) pause(name.ID) (resume func(), _ error) {
	paused := l.app.Load()
	l.pauses.Add(1)
	paused.signal(syscall.SIGSTOP)
	return func() { paused.signal(syscall.SIGCONT) }, nil
}

func (l *lab) repo() *snapshot.Repo {
	l.Helper()
	repo, err := snapshot.Open(l.Context(), l.bucket, 1)
	l.must(err)
	return repo
}

// sleep takes a copy for the next stream to start from.
func (l *lab) sleep() {
	l.Helper()
	time.Sleep(2 * snapshot.StampAge) // So that the copy can rely on the files' stamps.
	_, err := l.repo().Take(l.Context(), snapshot.CopyRequest{Dir: l.dir, Kind: snapshot.Asleep})
	l.must(err)
}

func (l *lab) start() {
	l.Helper()
	log, start, err := l.repo().BeginStream(l.Context(), rollout.DataVersion{}, false)
	l.must(err)
	r := catalog.Resolved{Instance: &catalog.Instance{Name: "blog"}, Release: &catalog.Release{Manifest: &l.manifest}}
	ctx, cancel := context.WithCancel(l.Context())
	session := l.agents.Start(ctx, func() catalog.Resolved { return r }, log, start)
	l.Session, l.crash = session, func() { cancel(); <-session.Done() }
	l.Cleanup(l.crash)
}

func (l *lab) await(holds func(Status) bool) {
	l.Helper()
	for end := time.Now().Add(time.Minute); !holds(l.Status()); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			l.Fatalf("it stays at %+v", l.Status())
		}
	}
}

// sync returns a time at which the bucket has every write so far.
func (l *lab) sync() time.Time {
	l.Helper()
	now := time.Now()
	l.SyncSoon()
	l.await(func(s Status) bool { return s.SyncedAt.After(now) })
	return time.Now()
}

// restore returns a directory with the data as it was at a time, or for zero the latest.
func (l *lab) restore(at time.Time) string {
	l.Helper()
	dir, repo := l.TempDir(), l.repo()
	point := repo.PointAt(at)
	shows, err := repo.RestoreStreamed(l.Context(), point, dir, false)
	if err == nil && shows.IsZero() {
		err = repo.Restore(l.Context(), *point.Copy, dir, false)
	}
	l.must(err)
	if !at.IsZero() && shows.After(at) {
		l.Errorf("a restore to %v shows %v", at, shows)
	}
	return dir
}

// points returns the time of every state that can be restored, oldest first.
func (l *lab) points() []time.Time {
	l.Helper()
	times := make(map[int64]time.Time)
	l.must(l.bucket.List(l.Context(), "instances/", func(o bucket.Object) error {
		var to, from, at int64
		if _, notDelta := fmt.Sscanf(path.Base(o.Key), "%d-%d-%d", &to, &from, &at); notDelta == nil {
			times[at] = time.Unix(0, at)
		}
		return nil
	}))
	return slices.SortedFunc(maps.Values(times), time.Time.Compare)
}

// digestOf returns a database's digest once SQLite has found it sound, or "missing".
func (l *lab) digestOf(path string) string {
	l.Helper()
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "missing"
	}
	db, err := openDatabase(path)
	l.must(err)
	var check string
	errCheck := db.QueryRow(`PRAGMA integrity_check`).Scan(&check)
	sum, err := digest(db)
	if err = errors.Join(errCheck, err, db.Close()); err != nil || check != "ok" {
		return fmt.Sprintf("unsound: %.200s, %v", check, err)
	}
	return sum
}

func (l *lab) wantRows(file string, at time.Time, want int) {
	l.Helper()
	if got := l.digestOf(filepath.Join(l.restore(at), file)); !strings.HasPrefix(got, fmt.Sprint(want, " rows")) {
		l.Errorf("%s: got %s, want %d rows", file, got, want)
	}
}

// describe returns the mode and content of all that is in a directory.
func (l *lab) describe(dir string) map[string]string {
	l.Helper()
	all := make(map[string]string)
	l.must(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		at := strings.TrimPrefix(path, dir)
		if err == nil && info.Mode().Type() == fs.ModeSymlink {
			all[at], err = os.Readlink(path)
		} else if err == nil {
			content, _ := os.ReadFile(path) // A directory has none.
			all[at] = fmt.Sprintf("%v %d %.12s", info.Mode(), len(content), snapshot.HashOf(content))
		}
		return err
	}))
	return all
}

// wantSame checks that the bucket comes to have the directory byte for byte. No database may be open.
func (l *lab) wantSame() {
	l.Helper()
	if got, want := l.describe(l.restore(l.sync())), l.describe(l.dir); !maps.Equal(got, want) {
		l.Fatalf("restored:\n got %q\nwant %q", got, want)
	}
}
