package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func namesOf(all []catalog.Resolved) (names []name.Instance) {
	for _, r := range all {
		names = append(names, r.Name)
	}
	return names
}

func TestGroupHasOnlyTheDependenciesThatNobodyElseNeeds(t *testing.T) {
	n := newNode(t)
	n.deploy("db", "[[mount]]\nsource = '/srv/wal'\n[[mount]]\nsource = '/srv/fonts'\nread_only = true")
	n.deploy("search", `needs = ["db"]`)
	n.deploy("disk")
	n.deploy("queue", `needs = ["disk"]`)
	n.deploy("worker", `needs = ["queue"]`)
	n.deploy("mail")
	g := n.GroupOf(n.deploy("web", `needs = ["db", "search", "queue", { app = "mail", shared = true }]`))
	check.Equal(t, "members, in the order to stop", namesOf(g.Members()), []name.Instance{"web", "search", "db"})
	check.Equal(t, "uncovered", g.Uncovered, []string{
		"the mount /srv/wal", "the shared dependency mail",
		"the dependency queue, which worker needs too", "the dependency disk, which queue needs too",
	})
}

func TestPreviewsGroupLeavesOutATenantThatHasItsName(t *testing.T) {
	n := newNode(t)
	n.deploy("db")
	n.deploy("web", `needs = ["db"]`)
	n.must(n.catalog.Update(t.Context(), func(tx *catalog.Tx) error {
		tx.PutInstance(&catalog.Instance{Name: "db/acme", ID: name.NewID(), Channel: name.Stable})
		tx.PutInstance(&catalog.Instance{Name: "web/acme", ID: name.NewID(), Channel: name.Stable, ForPreview: true})
		return nil
	}))
	preview, _ := n.catalog.Resolve("web/acme")
	check.Equal(t, "members", namesOf(n.GroupOf(preview).Members()), []name.Instance{"web/acme"})
}

// failedSwap takes the snapshots for a first run, which then changes each instance's file.
func (n *node) failedSwap(r catalog.Resolved, changes ...catalog.Resolved) (firstRun name.ID) {
	firstRun = name.NewID()
	release, err := n.Use(n.t.Context(), r, firstRun)
	n.must(err)
	release()
	for _, each := range changes {
		n.write(each, "migrated")
	}
	return firstRun
}

func TestUndoRestoresTheDependenciesToo(t *testing.T) {
	n := newNode(t)
	db, unused := n.deploy("db", "public = false"), n.deploy("cache", "public = false")
	web := n.deploy("web", `needs = ["db", "cache"]`)
	n.write(db, "rows")
	n.write(web, "uploads")
	noted := 0
	n.must(n.Undo(t.Context(), web, n.failedSwap(web, web, db, unused), func() { noted++ }))
	check.Equal(t, "times that it was noted", noted, 1)
	check.Equal(t, "data", []string{n.read(web), n.read(db), n.read(unused)}, []string{"uploads", "rows", ""})
}

func TestUndoRestoresADependencyThatOthersCanWriteToOnlyIfAsked(t *testing.T) {
	for setting, use := range map[string]string{
		"public = true":                 "takes visitors",
		`tcp = [{ publish = "15432" }]`: "has a published port",
		"public = false\nworker = [{ name = 'queue', command = 'x' }]": "has schedules or workers",
	} {
		t.Run(use, func(t *testing.T) {
			n := newNode(t)
			db, web := n.deploy("db", setting), n.deploy("web", `needs = ["db"]`)
			n.write(db, "rows")
			n.write(web, "uploads")
			firstRun := n.failedSwap(web, web, db)
			failsWith(t, n.Undo(t.Context(), web, firstRun, nil), "its dependency db "+use)
			check.Equal(t, "its data", n.read(db), "migrated")

			web.Release.Manifest.Deploy.OnFailure = manifest.Restore
			n.must(n.Undo(t.Context(), web, firstRun, func() {}))
			check.Equal(t, "its data once a restore is asked for", n.read(db), "rows")
		})
	}
}

func TestUndoChangesNothingIfADependencyIsShared(t *testing.T) {
	n := newNode(t)
	db := n.deploy("db")
	web := n.deploy("web", `needs = [{ app = "db", shared = true }]`)
	n.write(web, "uploads")
	failsWith(t, n.Undo(t.Context(), web, n.failedSwap(web, web, db), nil), "does not cover the shared dependency db")
	check.Equal(t, "data", []string{n.read(web), n.read(db)}, []string{"migrated", "migrated"})
}

func TestSnapshotIsOneWithItsDependenciesFromTakingToDeleting(t *testing.T) {
	n := newNode(t)
	db := n.deploy("db")
	web := n.deploy("web", `needs = ["db"]`)
	n.write(web, "uploads")
	alone, err := n.Snapshot(t.Context(), Group{Own: web}, snapshot.Manual)
	n.must(err)
	both, err := n.Snapshot(t.Context(), n.GroupOf(web), snapshot.Manual)
	n.must(err)

	plan, err := n.Plan(t.Context(), web, Moment{Snapshot: alone.ID})
	n.must(err)
	check.Equal(t, "gaps", plan.Gaps(), "the dependency db, which has no copy of that moment")
	plan, err = n.Plan(t.Context(), web, Moment{Snapshot: both.ID})
	n.must(err)
	check.Equal(t, "restored", namesOf(plan.Instances()), []name.Instance{"web", "db"})

	_, err = n.Drop(t.Context(), web, both.ID)
	n.must(err)
	history, err := n.History(t.Context(), db)
	n.must(err)
	check.Equal(t, "the dependency's snapshots", len(history.Copies), 0)
}

func TestSnapshotThatFailsLeavesNoneOfItsDependencies(t *testing.T) {
	n := newNode(t)
	n.write(n.deploy("db"), "rows")
	web := n.deploy("web", `needs = ["db"]`)
	_, err := n.Snapshot(t.Context(), n.GroupOf(web), snapshot.Manual)
	failsWith(t, err, "never run")
	for _, file := range n.filesIn(filepath.Join(n.disk, "snapshots")) {
		check.Equal(t, "what is left", filepath.Base(file), "head")
	}
	_, err = os.Stat(n.dir(web.Instance))
	check.Equal(t, "it still has no directory", os.IsNotExist(err), true)
}

func TestSnapshotFromBeforeASwapReachesTheBucketWithFailover(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", "data.failover = true")
	n.write(blog, "before")
	n.failedSwap(blog, blog)
	var swap snapshot.Copy
	n.await("the bucket has the snapshot", func() (has bool) {
		swap, has = find(n.repo(blog), func(c snapshot.Copy) bool { return c.Kind == snapshot.Swap })
		return has
	})
	other := openNode(t, n.bucket, n.catalog)
	_, found, err := other.Claim(t.Context(), blog)
	n.must(errors.Join(err, other.Arrive(t.Context(), blog, found)))
	check.Equal(t, "what another node restores", other.staged(blog, Moment{Snapshot: swap.ID}), "before")
}
