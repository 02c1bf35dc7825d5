package releasecache_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func fails(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error that says %q", err, part)
		}
	}
}

func eventually(t *testing.T, what string, pins func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !pins(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never: %s", what)
		}
	}
}

// counted is a bucket that counts its reads.
type counted struct {
	bucket.Bucket
	reads atomic.Int32
}

func (c *counted) Get(ctx context.Context, key string, offset int64) (io.ReadCloser, bucket.Object, error) {
	c.reads.Add(1)
	return c.Bucket.Get(ctx, key, offset)
}

// cluster is what nodes share.
type cluster struct {
	t      *testing.T
	dir    string // the bucket's directory, unless the test has replaced the bucket
	bucket *counted
	keys   *keys.Keys
	trust  catalog.Trust
	store  catalog.Store
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), trust: catalog.Trust{Log: slog.New(slog.DiscardHandler)}}
	c.bucket = &counted{Bucket: bucket.Dir(c.dir)}
	file, err := keys.Generate()
	check.OK(t, err)
	c.keys, err = keys.Parse(file)
	check.OK(t, err)
	c.trust.Root, err = keys.NewRoot()
	check.OK(t, err)
	path := filepath.Join(t.TempDir(), "catalog.db")
	check.OK(t, sqlite.Create(t.Context(), path))
	store, err := sqlite.Open(t.Context(), path)
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, store.Close()) })
	c.store = store
	return c
}

// objects returns the files in the bucket that belong to a release.
func (c *cluster) objects(r *catalog.Release) []string {
	paths, _ := filepath.Glob(filepath.Join(c.dir, "releases", "*", string(r.App), r.ID.String(), "*", "[^.]*"))
	return paths
}

func (c *cluster) isPublished(r *catalog.Release) bool {
	return slices.ContainsFunc(c.objects(r), func(path string) bool { return filepath.Base(path) == "index" })
}

type node struct {
	*cluster
	*releasecache.Cache
	id        name.ID
	catalog   *catalog.Catalog
	workspace *workspace.Workspace
	images    *docker.Runner
	catchUp   func() error // may be set before run
}

func (c *cluster) add() *node {
	t, dir := c.t, c.t.TempDir()
	n := &node{cluster: c, id: name.NewID(), catchUp: func() error { return nil }}
	var err error
	n.catalog, err = catalog.Open(t.Context(), c.store, c.trust)
	check.OK(t, err)
	n.workspace, err = workspace.Open(workspace.Config{Dir: filepath.Join(dir, "apps")})
	check.OK(t, err)
	n.images, err = docker.Open(docker.Config{Dir: dir, Node: n.id})
	check.OK(t, err)
	n.Cache = releasecache.New(releasecache.Config{
		Node: n.id, Bucket: c.bucket, Vault: c.keys.Vault("releases"), Catalog: n.catalog, Workspace: n.workspace, Images: n.images, Log: c.trust.Log,
		CatchUp: func(context.Context) error { return n.catchUp() },
	})
	var follower sync.WaitGroup
	follower.Go(func() {
		if err := n.catalog.Follow(t.Context(), n.Changed); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		follower.Wait()
		check.OK(t, errors.Join(n.Close(), n.images.Close(), fstree.Remove(dir)))
	})
	return n
}

// run does the node's background tasks until the test ends.
func (n *node) run() *node {
	var tasks sync.WaitGroup
	tasks.Go(func() {
		n.Run(n.t.Context(), func(_ name.App, unwanted []*catalog.Release) (err error) {
			for _, r := range unwanted {
				err = errors.Join(err, n.workspace.RemoveRelease(r))
			}
			return err
		})
	})
	n.t.Cleanup(tasks.Wait)
	return n
}

// build makes a release of one file and whatever fill adds, and pins it until the test ends or unpin is called.
func (n *node) build(app name.App, fill ...func(dir string) error) (r *catalog.Release, unpin func()) {
	r = &catalog.Release{App: app, ID: name.NewID(), Manifest: manifest.Default()}
	r.Manifest.Name, unpin = app, n.Pin(r)
	dir, err := n.workspace.NewRelease(n.t.Context(), app, r.ID)
	check.OK(n.t, err)
	check.OK(n.t, os.WriteFile(filepath.Join(dir, "id"), []byte("this is "+r.ID.String()), 0o644))
	for _, f := range fill {
		check.OK(n.t, f(dir))
	}
	r.Sealed, err = n.workspace.SealRelease(n.t.Context(), r)
	check.OK(n.t, err)
	return r, unpin
}

// record installs a release on an instance that a node owns.
func (n *node) record(r *catalog.Release, owner name.ID) {
	check.OK(n.t, n.catalog.Update(n.t.Context(), func(tx *catalog.Tx) error {
		recorded := *r
		recorded.Number = name.Release(len(n.catalog.Releases(r.App)) + 1)
		tx.PutRelease(&recorded)
		tx.PutChannel(r.App, name.Stable, rollout.Pointer{Release: recorded.Number, ReleaseID: r.ID, Serial: tx.NextSerial()})
		tx.PutInstance(&catalog.Instance{Name: r.App.Default(), ID: 1, Channel: name.Stable, Node: owner})
		return nil
	}))
}

func (n *node) ship(app name.App, owner name.ID) *catalog.Release {
	r, unpin := n.build(app)
	defer unpin()
	check.OK(n.t, n.Publish(n.t.Context(), r))
	n.record(r, owner)
	return n.catalog.Installed(app, name.Stable)
}

func (n *node) prune(releases ...*catalog.Release) {
	check.OK(n.t, n.catalog.Update(n.t.Context(), func(tx *catalog.Tx) error {
		for _, r := range releases {
			tx.DeleteRelease(r)
		}
		return nil
	}))
}

func (n *node) has(r *catalog.Release) bool {
	has, err := n.workspace.HasRelease(r)
	check.OK(n.t, err)
	return has
}

// listing gives the path, mode and time of each file and directory of a release.
func (n *node) listing(r *catalog.Release) (lines []string) {
	check.OK(n.t, fs.WalkDir(os.DirFS(n.workspace.ReleaseDir(r.App, r.ID)), ".", func(path string, e fs.DirEntry, err error) error {
		if err != nil || !e.IsDir() && !e.Type().IsRegular() {
			return err
		}
		info, err := e.Info()
		lines = append(lines, path+" "+info.Mode().String())
		if path != "." {
			lines = append(lines, info.ModTime().String())
		}
		return err
	}))
	return lines
}
