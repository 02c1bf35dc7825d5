package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// format1 holds what an earlier torpor stored. Its README says what is in each file.
const format1 = "testdata/format1"

// format1Facts is the content of lone.json.
type format1Facts struct {
	Manual       string `json:"manual"`
	ParkedManual string `json:"parked_manual"`
	Middle       string `json:"middle"`
	KeptToken    string `json:"kept_token"`
	RevokedToken string `json:"revoked_token"`
}

func unpackFormat1(t *testing.T, file, dir string) {
	t.Helper()
	needPython(t, "sqlite3")
	output, err := exec.CommandContext(t.Context(), needProgram(t, "tar"), "-xpzf", filepath.Join(format1, file), "--numeric-owner", "-C", dir).CombinedOutput()
	if err != nil {
		t.Fatalf("unpack %s: %v\n%s", file, err, output)
	}
}

// format1Node returns the lone node, which has not started. It does without cgroups,
// because those are named after a node's id, which every test of the fixture shares.
func format1Node(t *testing.T) (*node, format1Facts) {
	t.Helper()
	n := newNode(t, "--no-cgroups")
	n.Flags = append(n.Flags, "--bucket", filepath.Join(n.Dir, "bucket"))
	unpackFormat1(t, "lone.tar.gz", n.Dir)
	return n, check.Decode[format1Facts](t, readFile(t, filepath.Join(format1, "lone.json")))
}

// existing returns an instance that the test has not deployed.
func (n *node) existing(instance, host string) *app {
	return &app{t: n.t, node: n, name: instance, host: host}
}

// pulledFormat1 pulls the data of the fixtures' app, and describes it as the app would.
func (a *app) pulledFormat1(flags ...string) string {
	a.t.Helper()
	dir := filepath.Join(a.t.TempDir(), "pulled")
	a.node.run(append([]string{"data", "pull", a.name, dir}, flags...)...)
	database := filepath.Join(dir, "app.db")
	check.Equal(a.t, "integrity", querySQL(a.t, database, "PRAGMA integrity_check"), "ok")
	paths, err := filepath.Glob(filepath.Join(dir, "*.txt"))
	check.OK(a.t, err)
	var notes []string
	for _, path := range paths {
		notes = append(notes, filepath.Base(path)+"="+readFile(a.t, path))
	}
	return querySQL(a.t, database, "SELECT group_concat(n, ' ' ORDER BY n) FROM numbers") + "; " + strings.Join(notes, " ")
}

func (n *node) assertServesFormat1() {
	n.t.Helper()
	for host, want := range map[string]string{
		"notes.localhost": "0 1 2 3 4 5 6 7; a.txt=A b.txt=B c.txt=C; shared",
		"acme.test":       "0 7; z.txt=Z; own",
		"attic.localhost": "0 1 2; a.txt=A b.txt=B; ",
		"plain.localhost": "0 1; a.txt=A; ",
	} {
		check.Equal(n.t, "answer of "+host, served(n.t, n.get(host)).body, want)
	}
}

func TestFormat1StateOpensWhole(t *testing.T) {
	t.Parallel()
	quick(t)
	n, facts := format1Node(t)
	n.Flags = append(n.Flags, "--api", rig.OwnAddress())
	n.start()
	check.Equal(t, "instances", n.instances(), []name.Instance{"attic", "notes", "notes/acme", "plain"})
	check.Contains(t, n.run("releases", "notes"), "v1", "v2")
	check.Contains(t, n.run("schedule", "ls", "plain"), "yearly", "0 0 1 7 *")
	url := "http://" + apiAddress.FindStringSubmatch(n.Output())[1]
	bearer{node: n, url: url, secret: facts.KeptToken}.expect(http.StatusOK, http.MethodGet, "/v1/instances", "")
	bearer{node: n, url: url, secret: facts.RevokedToken}.expect(http.StatusUnauthorized, http.MethodGet, "/v1/instances", "")

	notes, attic := n.existing("notes", "notes.localhost"), n.existing("attic", "attic.localhost")
	check.Equal(t, "attic is parked", attic.status().Replication.Parked, true)
	check.Equal(t, "manual snapshot", notes.pulledFormat1("--snapshot", facts.Manual), "0 1; a.txt=A")
	check.Equal(t, "parked snapshot", attic.pulledFormat1("--snapshot", facts.ParkedManual), "0 1; a.txt=A")
	check.Equal(t, "sleep copy", notes.pulledFormat1("--snapshot", notes.snapshots(snapshot.Asleep)[0].ID.String()), "0 1 2 3; a.txt=A b.txt=B")
	check.Equal(t, "swap snapshot", notes.pulledFormat1("--snapshot", notes.snapshots(snapshot.Swap)[0].ID.String()), "0 1 2; a.txt=A")
	check.Equal(t, "middle of the stream", notes.pulledFormat1("--at", facts.Middle), "0 1 2 3 4 5; a.txt=A b.txt=B")
	n.assertServesFormat1()
}

func TestFormat1StateOpensForANodeThatIsNotRoot(t *testing.T) {
	t.Parallel()
	require.Root(t) // Without root, every test of the fixture has a node that is not root.
	n, _ := format1Node(t)
	check.OK(t, fstree.Chown(n.Dir, fstree.Owner{UID: nobody, GID: nobody}))
	n.Binary = torporAsNobody
	n.start()
	n.assertServesFormat1()
}

func TestFormat1NodeIsRebuiltFromItsBucketOnceItHasBeenUpgraded(t *testing.T) {
	t.Parallel()
	old, _ := format1Node(t)
	old.start()
	key := old.exportKey()
	eventually(t, "the bucket has the four releases", func() bool {
		whole, _ := filepath.Glob(filepath.Join(old.Dir, "bucket/releases/*/*/*/files/index")) // The pattern is valid.
		return len(whole) == 4
	})
	old.stop()
	n := rebuilt(t, filepath.Join(old.Dir, "bucket"), key)
	check.Equal(t, "answer of the tenant", served(t, n.get("acme.test")).body, "0 7; z.txt=Z; own")
	check.Equal(t, "answer of the parked app", served(t, n.get("attic.localhost")).body, "0 1 2; a.txt=A b.txt=B; ")
	answered(t, n.get("plain.localhost"), http.StatusServiceUnavailable, "wake-failed")
}

func TestFormat1BucketBringsLostDataBack(t *testing.T) {
	t.Parallel()
	quick(t)
	n, _ := format1Node(t)
	lost, err := filepath.Glob(filepath.Join(n.State(), "apps/notes/data/*"))
	check.OK(t, err)
	check.Equal(t, "data directories of notes", len(lost), 2)
	for _, dir := range lost {
		check.OK(t, fstree.Remove(dir))
	}
	n.start()
	n.assertServesFormat1()
}

// loadFormat1Keys gives an empty etcd the fixture's keys, each at the revision that it had.
func loadFormat1Keys(t *testing.T, server *etcdtest.Server) {
	t.Helper()
	type entry struct {
		Key      []byte `json:"key"`
		Value    []byte `json:"value"`
		Revision int64  `json:"mod_revision,string"`
		Lease    int64  `json:"lease,string"`
	}
	entries := check.Decode[struct{ KVs []entry }](t, readFile(t, filepath.Join(format1, "etcd.json"))).KVs
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{server.Addr}, Logger: zap.NewNop()})
	check.OK(t, err)
	defer func() { check.OK(t, client.Close()) }()
	var last int64
	for _, e := range entries {
		last = max(last, e.Revision)
	}
	for revision := int64(2); revision <= last; revision++ {
		puts := []clientv3.Op{clientv3.OpPut("padding", "")}
		for _, e := range entries {
			if e.Revision == revision && e.Lease == 0 { // Every lease has run out since.
				puts = append(puts, clientv3.OpPut(string(e.Key), string(e.Value)))
			}
		}
		reply, err := client.Txn(t.Context()).Then(puts...).Commit()
		check.OK(t, err)
		check.Equal(t, "revision", reply.Header.Revision, revision)
	}
	check.OK(t, server.Compact()) // The history that led to those keys is not in the fixture.
}

func TestFormat1ClusterOpensWhole(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	unpackFormat1(t, "cluster.tar.gz", filepath.Dir(c.Bucket))
	loadFormat1Keys(t, c.Etcd)
	for range 2 {
		m := c.prepare(newNode(t, "--no-cgroups"))
		check.OK(t, os.Rename(filepath.Join(filepath.Dir(c.Bucket), m.name), m.State()))
		m.start()
	}
	c.awaitAllUp()

	second := c.nodes[1] // The second node has no state but what etcd and the bucket hold.
	eventually(t, "n2 has read the catalog", func() bool { return len(second.instances()) == 1 })
	check.Contains(t, second.run("token", "ls"), "kept")
	second.run("move", "notes", "n2")
	check.Equal(t, "answer", served(t, second.get("notes.localhost")).body, "0 1; a.txt=A; shared")
	check.Contains(t, second.run("schedule", "ls", "notes"), "yearly")

	for _, m := range c.nodes {
		eventually(t, "the catalog has been signed", func() bool {
			return m.querySQL("catalog.db", "SELECT count(*) FROM entries WHERE key = 'signature'") == "1"
		})
	}
	second.run("keys", "rotate", "--distrust")
	worker := c.addWorker()
	c.awaitAllUp()
	second.run("move", "notes", worker.name)
	check.Equal(t, "answer on a worker", served(t, second.get("notes.localhost")).body, "0 1; a.txt=A; shared")
}
