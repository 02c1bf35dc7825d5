package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestFailedMigrationOfPostgreSQLIsUndoneAndOneThatSucceededIsRolledBack(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	_, bin, query := n.postgres()
	query("create table notes (n int); insert into notes values (1), (2)")
	web := n.deploy("web", needsDB)
	deleting := func(then string) []string {
		return []string{needsDB, undoing, `env.PGPASSWORD = "secret"`,
			fmt.Sprintf(`deploy.migrate = '%s/psql -X -h $DB_HOST -p $DB_PORT -U postgres -c "delete from notes where n = 1" && %s'`, bin, then)}
	}
	web.configure(deleting("false")...)
	check.Contains(t, web.failsToDeploy(), "data as it was before")
	web.assertServes("v1")
	check.Equal(t, "rows after the failure", query("select sum(n) from notes"), "3")

	web.configure(deleting("true")...)
	web.deploy()
	check.Equal(t, "rows after the migration", query("select sum(n) from notes"), "2")
	check.Contains(t, n.Try("", "rollback", "web", "v1", "--restore-data").Stderr, "restored with it: db")
	web.assertServes("v1")
	check.Equal(t, "rows after the rollback", query("select sum(n) from notes"), "3")
}

func TestSnapshotRestoreAndPreviewCoverTheDependencies(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.ledger("db")
	web := n.ledger("web", needsDB)
	web.store(1)
	db.store(10)
	snapshot := web.snapshot()
	web.store(2)
	db.store(20)

	copied := ledger{web.add("test", "--from", "web")}
	restored := check.Decode[types.Restored](t, n.run("data", "restore", "web", snapshot, "--json"))
	web.assertHas("1", "")
	db.assertHas("10", "")
	copied.assertHas("1 2", "")
	ledger{db.instance("test")}.assertHas("10 20", "")
	n.run("data", "restore", "web", restored.Kept.String())
	db.assertHas("10 20", "")
	n.run("rm", "web/test")

	// A reset replaces only one instance's data, so the snapshot that it keeps has
	// no snapshot of the dependency to go with it.
	alone := check.Decode[types.Restored](t, n.run("data", "reset", "web", "--json")).Kept
	check.Contains(t, n.exits(1, "instance", "add", "web/test", "--from", "web", "--snapshot", alone.String()), "does not cover its dependencies")
	check.Equal(t, "instances", fmt.Sprint(n.instances()), "[db web]")
}

func TestFailedReleaseThatCanWriteElsewhereStaysDownAndSaysWhere(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	for what, setting := range map[string]string{
		"the shared dependency db": `needs = [{ app = "db", shared = true }]`,
		"the mount " + outside:     fmt.Sprintf("mount = [{ source = %q }]", outside),
	} {
		t.Run(strings.Fields(what)[1], func(t *testing.T) {
			t.Parallel()
			n := startNode(t, "--allow-mount", outside)
			n.ledger("db")
			web := n.ledger("web", setting)
			web.store(1)
			snapshot := web.snapshot()
			web.configure(setting, negating(), undoing, `env.BROKEN = "1"`)
			check.Contains(t, web.failsToDeploy(), "is down", "does not cover "+what)
			check.Contains(t, n.exits(1, "rollback", "web", "--restore-data"), what, "nothing was changed")
			check.Contains(t, n.exits(1, "data", "restore", "web", snapshot), what, "--partial")
			web.assertDown(2)

			n.run("data", "restore", "web", snapshot, "--partial")
			n.run("rollback", "web", "v1")
			web.assertHas("1", "")
		})
	}
}

func TestStatusAndDoctorListWhatHasNoCopyElsewhere(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	n := startNode(t, "--allow-mount", outside, "--bucket", t.TempDir())
	n.ledger("db")
	web := n.ledger("web", needsDB, replicated, fmt.Sprintf("mount = [{ source = %q }]", outside))
	web.order("sleep")
	eventually(t, "it has been copied", func() bool { return web.status().Replication.Current })
	check.Equal(t, "uncopied", web.status().Uncopied, []types.Uncopied{
		{Kind: types.UncopiedMount, Name: outside, Reason: "torpor does not copy mounts"},
		{Kind: types.UncopiedDependency, Name: "db", Reason: "data.replicate is not set"},
	})
	check.Contains(t, n.run("status", "db"), "the instance db has no copy elsewhere")
	report := n.Try("", "doctor", "--resolver", n.freeAddress()).Stdout
	check.Contains(t, report, "no copy elsewhere of db:", "no copy elsewhere of "+outside)
	check.Lacks(t, report, "(--peer)") // The node is in no cluster.
}

func TestVerifyNamesEachCopyThatIsDamaged(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, n *node) {
		n.start()
		n.ledger("plain")
		blog := n.ledger("blog", replicated)
		blog.store(1)
		check.Contains(t, n.run("data", "verify", "blog"), "is sound", "1 database passes")
		check.Contains(t, n.exits(1, "data", "verify", "plain"), "data.replicate")
		blog.order("sleep")
		n.run("data", "verify")
		chunks, err := filepath.Glob(filepath.Join(n.private("bucket"), "instances", "*", "chunks", "*"))
		check.OK(t, err)
		corrupt(t, chunks)
		n.ledger("shop", replicated)
		done := n.Try("", "data", "verify")
		check.Equal(t, "exit status", done.Status, 1)
		check.Contains(t, done.Stderr, "blog: ", "damaged", "1 of 2 copies")
		check.Contains(t, done.Stdout, "shop: ")
	})
}

// describeTree returns a line for each entry below dir, with all that a round trip must keep.
func describeTree(t *testing.T, dir string) (lines []string) {
	t.Helper()
	check.OK(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		stat, detail := info.Sys().(*syscall.Stat_t), info.ModTime().String()
		if info.Mode().Type() == fs.ModeSymlink {
			detail, err = os.Readlink(path)
		}
		lines = append(lines, fmt.Sprintln(path, info.Mode(), stat.Uid, stat.Gid, detail))
		return err
	}))
	return lines
}

func TestPostgreSQLStartsOnDataThatWasPulledAndPushed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db, _, query := n.postgres()
	query("create table notes (n int); insert into notes values (42)")
	n.run("exec", "db", "--", "ln", "-s", "/etc/hostname", filepath.Join(db.dataDir(), "link"))
	db.order("sleep")
	before, pulled := describeTree(t, db.dataDir()), filepath.Join(t.TempDir(), "pulled")
	n.run("data", "pull", "db", pulled)
	n.run("data", "reset", "db")
	n.run("data", "push", "db", pulled)
	check.Equal(t, "files", describeTree(t, db.dataDir()), before)
	check.Equal(t, "row", query("select n from notes"), "42")
}

func TestContainersDataKeepsItsOwnersThroughAPullAndAPush(t *testing.T) {
	t.Parallel()
	require.Root(t)
	n := startDockerNode(t)
	image := n.engine.Make(dockertest.Image{
		Programs: []string{ledgerApp}, Changes: []string{fmt.Sprintf("CMD [%q]", ledgerApp), "EXPOSE 3000", "USER 1234:1235"},
	})
	l := ledger{n.container("blog", fmt.Sprintf("image = %q", image))}
	l.deploy()
	l.store(1)
	l.jot("hello")
	l.order("sleep")
	before, pulled := describeTree(t, l.dataDir()), filepath.Join(t.TempDir(), "pulled")
	n.run("data", "pull", "blog", pulled)
	n.run("data", "reset", "blog")
	n.run("data", "push", "blog", pulled)
	check.Equal(t, "files", describeTree(t, l.dataDir()), before)
	l.store(2)
	l.assertHas("1 2", "hello")
}

func TestNodeOnAnOlderDiskServesTheBucketsData(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--bucket", t.TempDir())
	l := n.ledger("blog", replicated)
	l.store(1)
	n.stop()
	image := filepath.Join(n.Dir, "image")
	ask(t, "cp", "-a", n.State(), image)
	n.start()
	l.store(2)
	n.stop()
	check.OK(t, fstree.Remove(n.State()))
	check.OK(t, os.Rename(image, n.State()))
	n.start()
	l.assertHas("1 2", "")
	aside := l.pullSetAside()
	check.Equal(t, "sum of what was set aside", querySQL(t, filepath.Join(aside, "ledger.db"), "SELECT sum(n) FROM numbers"), "1")
}
