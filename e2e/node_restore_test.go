package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/cli/doctor"
	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// newBucketDir returns a directory bucket that outlasts the nodes that are made after it.
func newBucketDir(t *testing.T) string {
	t.Helper()
	return filepath.Join(t.TempDir(), "bucket")
}

// finding returns the doctor's first finding for a check.
func (n *node) finding(subject string, flags ...string) doctor.Finding {
	n.t.Helper()
	said := n.Try("", append([]string{"doctor", "--json", "--http", n.Addr}, flags...)...)
	for _, f := range check.Decode[doctor.Report](n.t, said.Stdout).Findings {
		if f.Check == subject {
			return f
		}
	}
	n.t.Fatalf("the doctor has no finding for %s:\n%s", subject, said.Stdout)
	return doctor.Finding{}
}

// awaitStateUploaded returns once the node has by itself given the bucket its present state.
func (n *node) awaitStateUploaded() {
	n.t.Helper()
	n.run("events", "--tail", "0") // Reading events waits for the journal.
	eventually(n.t, "the bucket has the node's state", func() bool {
		r, err := n.api().Recovery(n.t.Context(), false)
		check.OK(n.t, err)
		return r.Current
	})
}

// exportKey returns the path of a file that has the node's recovery key.
func (n *node) exportKey(flags ...string) string {
	n.t.Helper()
	return check.Write(n.t, n.t.TempDir(), "key", n.run(append([]string{"keys", "export-recovery"}, flags...)...))
}

// loseDisk cuts the node's power, and deletes its state directory.
func (n *node) loseDisk() {
	n.t.Helper()
	n.powerOff()
	check.OK(n.t, fstree.Remove(n.State()))
}

// rebuilt returns another node, which has been restored from a bucket and started.
func rebuilt(t *testing.T, bucket, key string, flags ...string) *node {
	t.Helper()
	n := newNode(t)
	n.run(append([]string{"restore", "--bucket", bucket, "--key", key}, flags...)...)
	n.start()
	return n
}

// rebuiltOn returns the same instance on another node.
func (l ledger) rebuiltOn(n *node) ledger {
	other := *l.app
	other.node, other.data = n, ""
	return ledger{&other}
}

func (a *app) awaitCurrent() {
	a.t.Helper()
	eventually(a.t, "the copy of "+a.name+" is current", func() bool { return a.status().Replication.Current })
}

// contentsBelow returns the content of each file below a directory, by path.
func contentsBelow(t *testing.T, dir string) map[string]string {
	t.Helper()
	all := make(map[string]string)
	check.OK(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			all[path] = readFile(t, path)
		}
		return err
	}))
	return all
}

func digestOfFiles(t *testing.T, dir string) string {
	t.Helper()
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, contentsBelow(t, dir))))
}

func TestBucketAndKeyBringTheWholeNodeBack(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--api", rig.OwnAddress())
	server := n.useS3()
	n.start()
	check.Equal(t, "verdict before the export", n.finding("recovery").Verdict, doctor.Warn)
	key := n.exportKey()
	check.Equal(t, "verdict after it", n.finding("recovery").Verdict, doctor.OK)

	l := n.ledger("blog", replicated)
	l.store(1)
	l.order("sleep")
	kept, revoked := n.bearer("kept"), n.bearer("revoked")
	shop := n.app("shop", replicated, `build = "echo built > made"`, sweep(rarely, `path = "/tick"`))
	n.run("env", "set", "shop", "KEY=hunter2hunter2")
	shop.deploy()
	token, due := shop.variable("TORPOR_TOKEN"), shop.timers()[0].NextAt
	n.downed("broken")
	n.awaitStateUploaded()

	n.run("keys", "rotate", "--distrust")
	n.run("token", "revoke", "revoked")
	tenant := ledger{l.add("acme", "--add-host", "acme.test")}
	tenant.store(7)
	tenant.awaitStreamed()
	shop.order("sleep")
	shop.awaitCurrent()
	n.awaitStateUploaded()
	n.loseDisk()
	for path, content := range contentsBelow(t, server.Dir) {
		if strings.Contains(path, "/nodes/") || strings.Contains(path, "/releases/") {
			check.Lacks(t, content, "acme")
		}
	}

	// An editor on Windows has saved the key, and the node is not told its bucket again.
	check.Write(t, filepath.Dir(key), "key", "\ufeff# web1\r\n"+strings.ReplaceAll(readFile(t, key), "\n", "\r\n"))
	check.Contains(t, n.run("restore", "--bucket", server.URL(), "--key", key), "3 apps and 4 instances", "shut out")
	n.Flags = n.Flags[:len(n.Flags)-2]
	n.start()
	l.assertHas("1", "")
	check.Equal(t, "the tenant's numbers", served(t, n.get("acme.test")).body, "7")
	check.Equal(t, "secrets", []string{shop.variable("KEY"), shop.variable("TORPOR_TOKEN")}, []string{"hunter2hunter2", token})
	shop.does("read", "made")
	check.Equal(t, "next tick", shop.timers()[0].NextAt, due)
	answered(t, n.get("broken.localhost"), http.StatusServiceUnavailable, "down")
	kept.url = "http://" + apiAddress.FindStringSubmatch(n.Output())[1]
	revoked.url = kept.url
	kept.expect(http.StatusOK, http.MethodGet, "/v1/instances", "")
	revoked.expect(http.StatusUnauthorized, http.MethodGet, "/v1/instances", "")
	l.deploy()
	tenant.store(8)
	tenant.awaitHealthyCopy()
	n.awaitStateUploaded()
	check.Equal(t, "verdict on the new node", n.finding("recovery").Verdict, doctor.OK)
}

func TestRestoreShutsTheOldNodeOut(t *testing.T) {
	t.Parallel()
	bucket := newBucketDir(t)
	old := startNode(t, "--bucket", bucket)
	l, parked := old.ledger("blog", replicated), old.ledger("attic", replicated, parksSoon)
	parked.store(5)
	parked.order("sleep")
	eventually(t, "attic is parked", func() bool { return parked.status().Replication.Parked })
	l.store(1)
	l.awaitStreamed()
	replacement := rebuilt(t, bucket, old.exportKey())
	l.rebuiltOn(replacement).store(2)

	check.Contains(t, old.finding("recovery").Detail, "shut out", "torpor restore")
	check.Contains(t, old.finding("bucket").Detail, "shut out")
	l.store(3)
	l.order("sleep")
	eventually(t, "the old node's status says why", func() bool {
		said := l.awaitCopyError()
		return strings.Contains(said, "shut out") || strings.Contains(said, "another node has taken")
	})
	old.Try("", "app", "rm", "attic", "--delete-data", "--yes") // The part of the removal that is local to the old node may succeed.
	old.run("token", "create", "late")
	check.Contains(t, old.exits(1, "keys", "export-recovery", "--new"), "shut out")
	old.stop()
	old.start()
	check.Contains(t, old.finding("recovery").Detail, "shut out")
	old.stop()

	key := replacement.exportKey()
	replacement.stop()
	third := rebuilt(t, bucket, key)
	l.rebuiltOn(third).assertHas("1 2", "")
	parked.rebuiltOn(third).assertHas("5", "")
	check.Lacks(t, third.run("token", "ls"), "late")
}

func TestDrillChangesNothingInTheBucketAndFiresNoTimers(t *testing.T) {
	t.Parallel()
	bucket := newBucketDir(t)
	n := startNode(t, "--bucket", bucket)
	l := n.ledger("blog", replicated, parksSoon)
	tenant := ledger{l.add("acme")}
	l.store(1)
	tenant.store(7)
	clock := n.deploy("clock", replicated)
	asClock := clock.caller()
	clock.order("stop") // Its timer stays overdue until it is started.
	asClock.setOnce("reminder", time.Now(), "/tick")
	key := n.exportKey()
	n.stop()
	before := digestOfFiles(t, bucket)

	drill := rebuilt(t, bucket, key, "--drill")
	drill.run("start", "clock")
	l.rebuiltOn(drill).store(2)
	drill.stop()
	drill.Flags = append(drill.Flags, "--bucket", bucket)
	drill.start()
	check.Contains(t, drill.Output(), "is a drill")
	l.rebuiltOn(drill).order("sleep")
	l.rebuiltOn(drill).awaitEvent(lifecycle.Parked, 1)
	l.rebuiltOn(drill).assertHas("1 2", "")
	tenant.rebuiltOn(drill).assertHas("7", "")
	drill.run("app", "rm", "blog", "--delete-data", "--yes")
	check.Contains(t, drill.exits(1, "keys", "export-recovery"), "drill")
	copied := drill.existing("clock", clock.host)
	copied.visit("/")
	copied.order("sleep")
	check.Equal(t, "timers that are still due", len(copied.timers()), 1)
	check.Lacks(t, copied.history(), "tick")
	drill.stop()
	check.Equal(t, "the bucket", digestOfFiles(t, bucket), before)

	n.start()
	l.assertHas("1", "")
	tenant.assertHas("7", "")
	clock.order("start")
	clock.awaitTick(1)
	n.awaitStateUploaded()
}

func TestWakesAndSleepsUploadNoStateAndAnUpgradeLosesNoChange(t *testing.T) {
	t.Parallel()
	n, server := startNodeOnS3(t)
	a := n.sleeper("blog")
	key := n.exportKey()
	n.awaitStateUploaded()
	before, _ := server.Writes()
	a.visit("/")
	n.awaitStateUploaded()
	a.order("sleep")
	n.awaitStateUploaded()
	after, _ := server.Writes()
	check.Equal(t, "writes for a wake and a sleep", after-before, 0)
	n.run("token", "create", "before")
	n.awaitStateUploaded()
	after, _ = server.Writes()
	check.Equal(t, "writes for a token", after-before, 1)

	n.run("token", "create", "during")
	first := n.PID()
	n.run("upgrade")
	check.OK(t, n.AwaitSuccessorOf(first))
	n.run("token", "create", "after")
	n.stop() // A node that stops uploads its state at once.
	check.OK(t, fstree.Remove(n.State()))
	check.Contains(t, n.exits(0, "restore", "--bucket", server.URL(), "--key", key), "no current data of these instances", "blog")
	n.start()
	check.Contains(t, n.run("token", "ls"), "before", "during", "after")
	answered(t, a.get("/"), http.StatusServiceUnavailable, "wake-failed")
	check.Contains(t, a.order("status"), "torpor data reset")
}

func TestRestoreExplainsAWrongKeyOrBucketAndNodesShareOne(t *testing.T) {
	t.Parallel()
	bucket := newBucketDir(t)
	one, other := startNode(t, "--bucket", bucket), startNode(t, "--bucket", bucket)
	one.sleeper("blog")
	other.sleeper("shop")
	former := one.exportKey()
	key := one.exportKey("--new")
	unrelated := startNode(t, "--bucket", newBucketDir(t))

	n := newNode(t)
	for want, flags := range map[string][]string{
		"has no node's state":      {"--bucket", filepath.Join(n.Dir, "empty"), "--key", key},
		"none that this key opens": {"--bucket", bucket, "--key", unrelated.exportKey()},
		"got a new key":            {"--bucket", bucket, "--key", former},
		"holds no recovery key":    {"--bucket", bucket, "--key", check.Write(t, n.Dir, "notes", "hello")},
		"not the key itself":       {"--bucket", bucket, "--key", strings.Split(readFile(t, key), "\n")[1]},
		"no such file":             {"--bucket", bucket, "--key", filepath.Join(n.Dir, "none")},
		"both --bucket":            {"--bucket", bucket},
		"leave either":             {"node.tar.gz", "--drill"},
	} {
		check.Contains(t, n.Try("", append([]string{"restore"}, flags...)...).Stderr, want)
		check.Equal(t, "a state was made", check.Exists(n.private("")), false)
	}
	check.Contains(t, n.Try(readFile(t, key), "restore", "--bucket", bucket, "--key", "-").Stdout, "1 app")
	check.Contains(t, n.exits(1, "restore", "--bucket", bucket, "--key", key), "replaces nothing")
	n.start()
	check.Equal(t, "instances", n.instances(), []name.Instance{"blog"})
	other.run("token", "create", "ci")
	other.awaitStateUploaded()

	inside := newNode(t)
	inside.Flags = append(inside.Flags, "--bucket", filepath.Join(inside.State(), "private", "copies"))
	inside.start()
	check.Contains(t, inside.exits(1, "keys", "export-recovery"), "--bucket elsewhere")
}

func TestOlderDiskDoesNotReplaceTheStateInTheBucket(t *testing.T) {
	t.Parallel()
	bucket := newBucketDir(t)
	n := startNode(t, "--bucket", bucket)
	n.run("token", "create", "leaked")
	key := n.exportKey()
	n.stop()
	image := filepath.Join(n.Dir, "image")
	check.OK(t, exec.CommandContext(t.Context(), "cp", "-a", n.State(), image).Run())
	n.start()
	n.run("token", "revoke", "leaked")
	n.stop()
	check.OK(t, fstree.Remove(n.State()))
	check.OK(t, os.Rename(image, n.State()))

	n.start()
	for _, token := range []string{"one", "two", "three"} { // This node's catalog ends up with the higher revision.
		n.run("token", "create", token)
	}
	n.stop()
	n.start()
	eventually(t, "the doctor knows", func() bool { return strings.Contains(n.finding("recovery").Detail, "older than its state") })
	check.Lacks(t, rebuilt(t, bucket, key, "--drill").run("token", "ls"), "leaked")
	check.Contains(t, rebuilt(t, bucket, n.exportKey("--new"), "--drill").run("token", "ls"), "three")
}

func TestRestoredNodeCanFoundAClusterAndItsKeyThenOpensNothing(t *testing.T) {
	t.Parallel()
	etcd, bucket := etcdtest.Start(t), newBucketDir(t)
	old := startNode(t, "--bucket", bucket)
	l := old.ledger("blog", replicated)
	l.store(1)
	key := old.exportKey()
	old.stop()
	n := rebuilt(t, bucket, key)
	l.rebuiltOn(n).store(2)
	n.stop()

	n.Flags = append(n.Flags, "--bucket", bucket, "--catalog", etcd.URL(), "--peer", rig.OwnAddress())
	n.start()
	l.rebuiltOn(n).store(3)
	l.rebuiltOn(n).assertHas("1 2 3", "")
	l.rebuiltOn(n).awaitHealthyCopy()
	check.Contains(t, n.exits(1, "keys", "export-recovery"), "etcd")
	eventually(t, "the node has forgotten its key", func() bool { return readFile(t, n.private("recovery.json")) == "{}" })
	check.Contains(t, newNode(t).exits(1, "restore", "--bucket", bucket, "--key", key), "founded a cluster")
}

func TestRestoredNodeServesKeptFilesWithNoWake(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, n *node) {
		bucket := filepath.Join(n.Dir, "bucket")
		n.Flags = append(n.Flags, "--bucket", bucket)
		n.start()
		a := n.app("blog", replicated, `data.keep = ["media/"]`, `static = [{ path = "/media", dir = "media" }]`)
		check.Write(t, a.dir, "media/a.txt", "seeded")
		a.deploy("--seed", a.dir)
		key := n.run("keys", "export-recovery")
		n.stop()
		check.OK(t, fstree.Remove(n.State()))

		n.Client = "" // The node's user must own what is restored.
		check.Contains(t, n.Try(key, "restore", "--bucket", bucket, "--key", "-").Stdout, "1 app")
		n.start()
		eventually(t, "its data is back", func() bool { return !a.status().Replication.Parked })
		check.Equal(t, "the file", a.visit("/media/a.txt").body, "seeded")
		check.Lacks(t, a.history(), "wake")
	})
}

func TestContainersImageComesBackFromTheBucket(t *testing.T) {
	t.Parallel()
	bucket := newBucketDir(t)
	n := startDockerNode(t, "--bucket", bucket)
	a := n.container("blog", `dockerfile = "Dockerfile"`)
	check.Write(t, a.dir, "Dockerfile", "FROM "+n.image+"\nENV BUILT="+n.id()+"\n")
	a.deploy()
	a.visit("/")
	key, first := n.exportKey(), n.id()
	n.stop()
	n.engine.Clear(first)
	check.OK(t, fstree.Remove(n.State()))

	n.run("restore", "--bucket", bucket, "--key", key)
	n.start()
	second := n.id()
	t.Cleanup(func() {
		n.finish(n.Dir)
		n.engine.Clear(second)
	})
	n.run("data", "reset", "blog")
	a.assertSees(map[string]string{"BUILT": first})
}

func TestDeployGoesOnWithTheBucketDownAndItsReleaseFollows(t *testing.T) {
	t.Parallel()
	n, server := startNodeOnS3(t)
	key := n.exportKey()
	server.Set(s3test.Full)
	a := n.sleeper("blog", replicated)
	eventually(t, "the doctor fails", func() bool { return n.finding("recovery").Verdict == doctor.Fail })
	server.Set(s3test.Healthy)
	a.awaitCurrent()
	n.awaitStateUploaded()
	n.loseDisk()
	check.Lacks(t, n.exits(0, "restore", "--bucket", server.URL(), "--key", key), "warning")
	n.start()
	a.assertServes("v1")
}
