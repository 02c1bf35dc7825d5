package datadir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/integrity"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/catalogtest"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
)

const replicated = "data.replicate = true"

func TestMain(m *testing.M) {
	walstream.BecomeAgent()
	integrity.BecomeChecker()
	m.Run()
}

// node is a service with a real catalog, journal, workspace and bucket. The test plays the supervisor and the apps.
type node struct {
	// The parts of the current service.
	*Records
	*Launches
	*Groups
	*Snapshots
	*Stager
	*Restorer
	*Transfers
	*Verifier

	service  *Service
	t        *testing.T
	disk     string // has the journal, the data directories and the snapshots
	bucket   *faultyBucket
	catalog  *catalog.Catalog
	journal  *journal.Journal
	boot     string
	offer    func(Offer) (bool, error)
	stop     func()
	unleased atomic.Bool
	locked   chan name.Instance // has each instance that the service has locked
}

// faultyBucket is a directory that can be made to fail, and that counts what it is asked.
type faultyBucket struct {
	bucket.Dir
	down       atomic.Bool
	gets, puts atomic.Int64
	// meanwhile, unless nil, is called before each write or deletion. Set it only while nothing uses the bucket.
	meanwhile func(ctx context.Context, key string)
}

var errDown = errors.New("the bucket is down")

func (b *faultyBucket) Get(ctx context.Context, key string, offset int64) (io.ReadCloser, bucket.Object, error) {
	b.gets.Add(1)
	if b.down.Load() {
		return nil, bucket.Object{}, errDown
	}
	return b.Dir.Get(ctx, key, offset)
}

func (b *faultyBucket) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (bucket.Version, error) {
	b.puts.Add(1)
	if b.meanwhile != nil {
		b.meanwhile(ctx, key)
	}
	if b.down.Load() {
		return "", errDown
	}
	return b.Dir.Put(ctx, key, content, size, only)
}

func (b *faultyBucket) Delete(ctx context.Context, key string) error {
	if b.meanwhile != nil {
		b.meanwhile(ctx, key)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.Dir.Delete(ctx, key)
}

func newBucket(t *testing.T) *faultyBucket { return &faultyBucket{Dir: bucket.Dir(t.TempDir())} }

func newNode(t *testing.T) *node {
	t.Parallel()
	return openNode(t, newBucket(t), catalogtest.Open(t))
}

func openNode(t *testing.T, b *faultyBucket, c *catalog.Catalog) *node {
	n := &node{t: t, disk: t.TempDir(), bucket: b, catalog: c, boot: "first", locked: make(chan name.Instance, 100)}
	n.must(journal.Create(t.Context(), filepath.Join(n.disk, "journal.db")))
	n.start()
	t.Cleanup(func() { n.stop() })
	return n
}

// start makes a new service on the disk. It does no scheduled work until [node.run].
func (n *node) start() {
	t, log := n.t, slog.New(slog.DiscardHandler)
	var err error
	n.journal, err = journal.Open(t.Context(), filepath.Join(n.disk, "journal.db"), journal.Limits{Age: time.Hour, Count: 1000}, log)
	n.must(err)
	files, err := workspace.Open(workspace.Config{Dir: filepath.Join(n.disk, "apps")})
	n.must(err)
	processes, err := process.Open(process.Config{Dir: t.TempDir(), Node: name.NewID()})
	n.must(err)
	s := New(Config{
		Bucket: n.bucket, Snapshots: bucket.Dir(filepath.Join(n.disk, "snapshots")), Catalog: catalog.Part{Catalog: n.catalog},
		Journal: n.journal, Workspace: files, Runner: processes, Log: log, Boot: n.boot,
		Offer:           func(_ context.Context, o Offer) (bool, error) { return n.offer(o) },
		Fence:           n.checkLease,
		Agents:          &walstream.Agents{Runner: processes, Setting: files.Agent, Watches: new(fswatch.Service), Log: slog.Default(), Pause: func(name.ID) (func(), error) { return func() {}, nil }},
		InstanceRollout: func(name.ID) rollout.InstanceState { return rollout.InstanceState{} },
		Lock: func(_ context.Context, r catalog.Resolved) (Lock, error) {
			n.locked <- r.Name
			return idleLock{}, nil
		},
	})
	n.service, n.Records, n.Launches, n.Groups, n.Snapshots = s, s.Records, s.Launches, s.Groups, s.Snapshots
	n.Stager, n.Restorer, n.Transfers, n.Verifier = s.Stager, s.Restorer, s.Transfers, s.Verifier
	n.must(s.Load(t.Context()))
	n.stop = sync.OnceFunc(func() {
		s.Scheduler.Close(context.Background())
		n.must(errors.Join(processes.Close(), n.journal.Close()))
	})
}

func (n *node) checkLease(catalog.Resolved) error {
	if n.unleased.Load() {
		return errors.New("the node has no lease")
	}
	return nil
}

// run starts the background work for sleeping instances.
func (n *node) run() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.service.Run(ctx) })
	stop := n.stop
	n.stop = func() {
		cancel()
		running.Wait()
		stop()
	}
}

// restart calls meanwhile while no service runs.
func (n *node) restart(meanwhile func()) {
	n.stop()
	meanwhile()
	n.start()
}

// image copies the disk, and returns a function that puts the copy back. No service may be running for either.
func (n *node) image() (boot func()) {
	saved := filepath.Join(n.t.TempDir(), "disk")
	n.must(exec.CommandContext(n.t.Context(), "cp", "-a", n.disk, saved).Run())
	return func() { n.must(errors.Join(os.RemoveAll(n.disk), os.Rename(saved, n.disk))) }
}

// idleLock is the lock on an instance of which nothing runs.
type idleLock struct{}

func (idleLock) DataVersion() rollout.DataVersion { return rollout.DataVersion{} }
func (idleLock) Unlock()                          {}

func (idleLock) Replace(_ context.Context, _ rollout.DataVersion, swap func() error) error {
	return swap()
}

func (n *node) deploy(app name.App, settings ...string) catalog.Resolved {
	n.t.Helper()
	m, err := manifest.Parse(manifest.File, []byte("name = '"+string(app)+"'\ncommand = './server'\n"+strings.Join(settings, "\n")))
	n.must(err)
	n.must(n.catalog.Update(n.t.Context(), func(tx *catalog.Tx) error {
		tx.PutRelease(&catalog.Release{App: app, Number: 1, Manifest: m})
		tx.PutChannel(app, name.Stable, rollout.Pointer{Release: 1, Serial: tx.NextSerial()})
		tx.PutInstance(&catalog.Instance{Name: app.Default(), ID: name.NewID(), Channel: name.Stable})
		return nil
	}))
	r, _ := n.catalog.Resolve(app.Default())
	return r
}

// wake does what a launch does before it runs.
func (n *node) wake(r catalog.Resolved) (sleep func()) {
	n.t.Helper()
	done, err := n.Use(n.t.Context(), r, 0)
	n.must(err)
	n.must(n.Records.workspace.MakeData(n.t.Context(), r))
	return func() {
		done()
		n.AwaitCopy(n.t.Context(), r.ID)
	}
}

func (n *node) fileOf(r catalog.Resolved) string { return filepath.Join(n.dir(r.Instance), "note") }

// write wakes an instance, which writes its one file and sleeps.
func (n *node) write(r catalog.Resolved, text string) {
	n.t.Helper()
	defer n.wake(r)()
	n.must(os.WriteFile(n.fileOf(r), []byte(text), 0o600))
}

// read wakes an instance, and returns its file. A missing file reads as empty.
func (n *node) read(r catalog.Resolved) string {
	n.t.Helper()
	defer n.wake(r)()
	text, _ := os.ReadFile(n.fileOf(r))
	return string(text)
}

// inBucket returns the file as the bucket's latest point has it.
func (n *node) inBucket(r catalog.Resolved) string {
	n.t.Helper()
	return n.staged(r, Moment{})
}

// staged returns the file as it was at a moment.
func (n *node) staged(r catalog.Resolved, m Moment) string {
	n.t.Helper()
	staged, err := n.Stage(n.t.Context(), r, m)
	n.must(err)
	defer n.Discard(staged)
	text, _ := os.ReadFile(filepath.Join(staged.Dir, "note"))
	return string(text)
}

func (n *node) repo(r catalog.Resolved) *snapshot.Repo {
	repo, err := snapshot.Open(n.t.Context(), n.bucket, r.ID)
	n.must(err)
	return repo
}

// editRecord changes what the journal has of an instance, and restarts the service on that.
func (n *node) editRecord(r catalog.Resolved, edit func(*journal.CopyState)) {
	c := n.CopyState(r.ID)
	edit(&c)
	n.must(n.journal.Append(journal.Entry{CopyState: &c}))
	n.restart(func() {})
}

func (n *node) events(kind lifecycle.Kind) (all []journal.Event) {
	n.must(n.journal.Events(n.t.Context(), journal.Query{Kind: kind, Last: -1}, func(page []journal.Event) error {
		all = append(all, page...)
		return nil
	}))
	return all
}

// setAside has every directory that was set aside salvaged, and returns the file from each such snapshot of an instance.
func (n *node) setAside(r catalog.Resolved) (notes []string) {
	n.t.Helper()
	n.must(n.service.salvager.salvageAll(n.t.Context()))
	history, err := n.History(n.t.Context(), r)
	n.must(errors.Join(err, history.Unread))
	for _, c := range history.Copies {
		if c.Kind == snapshot.Aside {
			notes = append(notes, n.staged(r, Moment{Snapshot: c.ID}))
		}
	}
	return notes
}

func (n *node) filesIn(dir string) (files []string) {
	n.must(filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files = append(files, path)
		}
		return nil
	}))
	return files
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) await(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("it never came true that %s", what)
		}
	}
}

func failsWith(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one with %q", err, part)
	}
}
