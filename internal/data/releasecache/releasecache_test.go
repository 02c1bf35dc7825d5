package releasecache_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestReleaseArrivesOnceAndAsItWasBuilt(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	builder, other := c.add(), c.add()
	r, _ := builder.build("blog", func(dir string) error {
		return errors.Join(
			os.Mkdir(filepath.Join(dir, "bin"), 0o750),
			os.WriteFile(filepath.Join(dir, "bin", "two-pieces"), make([]byte, 5<<20), 0o700),
			os.Link(filepath.Join(dir, "id"), filepath.Join(dir, "twin")),
			os.Symlink("/usr/bin/python3", filepath.Join(dir, "bin", "python")),
			syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	})
	check.OK(t, builder.Publish(t.Context(), r))
	for _, path := range c.objects(r) {
		if stored, _ := os.ReadFile(path); bytes.Contains(stored, []byte("this is")) {
			t.Errorf("%s is not sealed", path)
		}
	}

	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			if err := other.Fetch(t.Context(), r); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	other.MarkForRecheck(r)
	check.OK(t, errors.Join(other.Fetch(t.Context(), r), builder.Fetch(t.Context(), r), other.workspace.Verify(t.Context(), r)))
	if reads := c.bucket.reads.Load(); reads != 3 {
		t.Errorf("the bucket was read %d times, want once for the index and each of two pieces", reads)
	}
	if got, want := other.listing(r), builder.listing(r); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFaultyReleaseIsExplainedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	builder, other := c.add(), c.add()
	for want, spoil := range map[string]func(r *catalog.Release, piece, index string) error{
		"same --bucket":                     func(_ *catalog.Release, _, index string) error { return os.Remove(index) },
		"lacks releases/":                   func(_ *catalog.Release, piece, _ string) error { return os.Remove(piece) },
		"is damaged":                        func(_ *catalog.Release, piece, _ string) error { return os.Truncate(piece, 50) },
		"not written by this":               func(_ *catalog.Release, piece, index string) error { return os.Rename(piece, index) },
		"do not match the release's digest": func(r *catalog.Release, _, _ string) error { r.Sealed += "0"; return nil },
	} {
		r := *builder.ship("blog", 0)
		objects := c.objects(&r)
		check.OK(t, spoil(&r, objects[0], objects[1]))
		fails(t, other.Fetch(t.Context(), &r), "fetch the files of blog v", want, "again")
		if left, _ := os.ReadDir(filepath.Dir(other.workspace.ReleaseDir(r.App, r.ID))); len(left) > 0 {
			t.Errorf("%s: %v is left", want, left)
		}
	}
}

func TestOnlyAnAbsentReleaseNeedsTheBucket(t *testing.T) {
	t.Parallel()
	c, server := newCluster(t), s3test.New(t)
	var err error
	c.bucket.Bucket, err = server.Open()
	check.OK(t, err)
	builder, other := c.add(), c.add()
	r := builder.ship("blog", 0)

	server.Set(s3test.Down)
	check.OK(t, builder.Fetch(t.Context(), r))
	fails(t, other.Fetch(t.Context(), r), "s3://torpor", "cannot be read")
	fails(t, builder.Publish(t.Context(), r), "s3://torpor", "cannot be written to")
	server.Set(s3test.Healthy)
	check.OK(t, other.Fetch(t.Context(), r))
}

func TestEarlierReleasesArePublishedAndThoseThatANodeMayRunArePrefetched(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	founder, other := c.add(), c.add().run()
	pinned, _ := founder.build("a-pinned")
	owned, _ := founder.build("b-owned")
	roaming, _ := founder.build("c-roaming")
	roaming.Manifest.Data.Replicate, roaming.Manifest.Data.Failover = true, true
	founder.record(pinned, founder.id)
	founder.record(owned, other.id)
	founder.record(roaming, founder.id)
	founder.run()
	eventually(t, "the other node has what it may run", func() bool { return other.has(owned) && other.has(roaming) })
	if !c.isPublished(pinned) || other.has(pinned) {
		t.Errorf("another's pinned release: published is %t and fetched is %t", c.isPublished(pinned), other.has(pinned))
	}

	check.OK(t, founder.catalog.Update(t.Context(), func(tx *catalog.Tx) error {
		tx.PutInstance(&catalog.Instance{Name: pinned.App.Default(), ID: 1, Channel: name.Stable, Node: other.id, Epoch: 1})
		return nil
	}))
	eventually(t, "a new owner has the release", func() bool { return other.has(pinned) })
}

func TestPrunedReleaseGoesEverywhereUnlessItIsRunningOrBeingShipped(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	builder, other := c.add().run(), c.add().run()
	idle := builder.ship("blog", 0)
	running := builder.ship("blog", 0)
	kept := builder.ship("blog", 0)
	shipping, endShipment := builder.build("blog")
	stop := other.Pin(running)
	check.OK(t, errors.Join(builder.Publish(t.Context(), shipping), other.Fetch(t.Context(), idle), other.Fetch(t.Context(), running)))

	builder.prune(idle, running)
	eventually(t, "what is pruned has gone", func() bool {
		return !other.has(idle) && !builder.has(idle) && !builder.has(running) && len(c.objects(idle))+len(c.objects(running)) == 0
	})
	if !other.has(running) || !builder.has(shipping) || !c.isPublished(shipping) {
		t.Fatal("a release that was held has gone")
	}

	stop()
	builder.Abandon(shipping)
	endShipment()
	eventually(t, "what was held has gone", func() bool { return !other.has(running) && !builder.has(shipping) && len(c.objects(shipping)) == 0 })
	check.OK(t, other.Fetch(t.Context(), kept))
}

func TestNodeThatWasAwayKeepsTheReleasesThatItLearnsOfByCatchingUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	builder, returned := c.add(), c.add()
	shipped, _ := builder.build("blog")
	check.OK(t, builder.Publish(t.Context(), shipped))
	for _, path := range c.objects(shipped) {
		check.OK(t, os.Chtimes(path, time.Time{}, time.Now().Add(-25*time.Hour)))
	}

	returned.catchUp = sync.OnceValue(func() error {
		returned.record(shipped, builder.id)
		return nil
	})
	abandoned, _ := returned.build("blog") // This release is deleted only after any orphan would have been.
	check.OK(t, returned.Publish(t.Context(), abandoned))
	returned.run().Abandon(abandoned)
	eventually(t, "the node has been through the app", func() bool { return len(c.objects(abandoned)) == 0 })
	check.Equal(t, "the release is still published", c.isPublished(shipped), true)
}

func TestOldOrphanIsWithdrawnOnlyByANodeWhoseCatalogIsCurrent(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	crashed, cutOff := c.add(), c.add()
	old, _ := crashed.build("blog")
	fresh, _ := crashed.build("blog")
	check.OK(t, errors.Join(crashed.Publish(t.Context(), old), crashed.Publish(t.Context(), fresh)))
	for _, path := range c.objects(old) {
		check.OK(t, os.Chtimes(path, time.Time{}, time.Now().Add(-25*time.Hour)))
	}

	cutOff.catchUp = func() error { return errors.New("etcd is away") }
	abandoned, _ := cutOff.build("blog") // This release is deleted only after any orphan would have been.
	check.OK(t, cutOff.Publish(t.Context(), abandoned))
	cutOff.run().Abandon(abandoned)
	eventually(t, "the node has been through the app", func() bool { return len(c.objects(abandoned)) == 0 })
	if !c.isPublished(old) {
		t.Fatal("a node that is cut off withdrew a release")
	}

	c.add().run()
	eventually(t, "the old one has gone", func() bool { return len(c.objects(old)) == 0 })
	if !c.isPublished(fresh) {
		t.Error("a release that may yet be recorded was withdrawn")
	}
}

func TestImageTravelsAndGoesWithItsRelease(t *testing.T) {
	t.Parallel()
	engine, c := dockertest.Need(t), newCluster(t)
	builder, other := c.add(), c.add()
	t.Cleanup(func() { engine.Clear(builder.id.String()); engine.Clear(other.id.String()) })
	r, _ := builder.build("blog")
	r.Manifest.Image = engine.Make(dockertest.Image{Programs: []string{"/bin/true"}})
	var err error
	r.Image, _, err = builder.images.MakeImage(t.Context(), r, "", nil, func([]string) {})
	check.OK(t, err)
	check.OK(t, builder.Publish(t.Context(), r))
	builder.record(r, 0)
	r = builder.catalog.Installed(r.App, name.Stable)
	builder.ship("blog", 0)

	// The two nodes share a Docker engine.
	_, err = engine.ImageRemove(context.Background(), r.Image, client.ImageRemoveOptions{Force: true})
	check.OK(t, err)
	fails(t, other.images.CheckImage(t.Context(), r), "no longer in the Docker engine")
	check.OK(t, errors.Join(other.Fetch(t.Context(), r), other.images.CheckImage(t.Context(), r)))
	if tags := engine.Tags(other.id.String()); len(tags) != 1 {
		t.Errorf("the other node keeps it with %q, want one tag", tags)
	}

	builder.prune(r)
	other.run()
	eventually(t, "the image has gone", func() bool { return other.images.CheckImage(t.Context(), r) != nil && len(c.objects(r)) == 0 })
}
