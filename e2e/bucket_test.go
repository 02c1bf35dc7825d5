package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// useS3 gives a node that has not started a bucket on a real server.
func (n *node) useS3() *s3test.Server {
	n.t.Helper()
	server := s3test.New(n.t)
	n.t.Cleanup(func() { n.finish(n.Dir) }) // The node must stop before its bucket's server does.
	n.Flags, n.Env = append(n.Flags, "--bucket", server.URL()), server.Env()
	return server
}

func startNodeOnS3(t *testing.T) (*node, *s3test.Server) {
	t.Helper()
	n := newNode(t)
	server := n.useS3()
	n.start()
	return n, server
}

// awaitHealthyCopy returns once the bucket has every commit so far, and status shows no trouble.
func (a *app) awaitHealthyCopy() {
	a.t.Helper()
	a.awaitStreamed()
	eventually(a.t, "the copy's trouble is over", func() bool { return a.status().Replication.Error == nil })
}

// loseData cuts the node's power, and starts it again without the instance's data directory.
func (a *app) loseData() {
	a.t.Helper()
	dir := a.dataDir()
	a.node.run("events", "--tail", "0") // Reading events waits for the journal.
	a.node.powerOff()
	check.OK(a.t, fstree.Remove(dir))
	a.node.start()
}

func (l ledger) assertOnNode() {
	l.t.Helper()
	status := l.status()
	check.Equal(l.t, "phase", status.Phase, lifecycle.PhaseAsleep)
	check.Equal(l.t, "the copy is current", status.Replication.Current, false)
	check.Equal(l.t, "its database exists", check.Exists(*status.DataDir+"/ledger.db"), true)
}

var bucketFaults = map[s3test.Fault]string{s3test.Down: "cannot be reached", s3test.Slow: "has not responded", s3test.Full: "is full"}

func TestAppServesWhileItsBucketFailsAndStatusSaysHowFarBehindTheCopyIs(t *testing.T) {
	t.Parallel()
	for fault, cause := range bucketFaults {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			n, server := startNodeOnS3(t)
			l := n.ledger("blog", replicated)
			l.store(1)
			l.awaitHealthyCopy()
			eventually(t, "its files have a copy too", func() bool { return l.status().Replication.CopiedAt != nil })
			server.Set(fault)
			l.store(2)
			stored := time.Now()
			check.Contains(t, l.awaitCopyError(), cause)
			l.store(3)
			behind := time.Since(stored)
			atLeast(t, "the lag", time.Duration(*l.status().Replication.LagMS+1)*time.Millisecond, behind)
			check.Contains(t, l.order("status"), "behind", "copy error", cause)
			if fault == s3test.Full { // The doctor would wait for a server that is down or slow.
				check.Contains(t, n.finding("copies").Detail, "blog", "behind")
				check.Contains(t, n.finding("bucket").Detail, cause)
			}

			server.Set(s3test.Healthy)
			l.awaitHealthyCopy()
			l.loseData()
			l.assertHas("1 2 3", "")
		})
	}
}

func TestInstanceSwapsSleepsAndWakesWithItsBucketDownAndIsParkedOnlyOnceThatIsBack(t *testing.T) {
	t.Parallel()
	n, server := startNodeOnS3(t)
	l := n.ledger("blog", replicated, parksSoon, negating())
	l.store(1)
	l.awaitStreamed()
	server.Set(s3test.Down)
	l.store(2)
	l.deploy()
	l.order("sleep")
	check.Contains(t, l.awaitCopyError(), "cannot be reached")
	l.assertOnNode()
	n.stop()
	n.start()
	l.store(3)
	l.order("sleep")
	n.assertNothingRuns()
	l.assertOnNode()

	// The instance may have been parked already, between the first migration and the server's start.
	parked := len(l.eventsOf(lifecycle.Parked))
	server.Set(s3test.Healthy)
	l.awaitEvent(lifecycle.Parked, parked+1)
	server.Set(s3test.Down)
	answered(t, l.get("/"), http.StatusServiceUnavailable, "wake-failed")
	check.Contains(t, l.order("status"), "restore its data", "cannot be reached")
	check.Equal(t, "its directory exists", check.Exists(l.dataDir()), false)
	server.Set(s3test.Healthy)
	l.order("wake")
	l.assertHas("-1 -2 3", "")
}

func TestBucketThatCannotBeUsedIsExplainedAndNothingIsParked(t *testing.T) {
	t.Parallel()
	const wrongSecret = "not-the-secret"
	for cause, spoil := range map[string]func(*node, *s3test.Server){
		"does not accept the credentials": func(n *node, _ *s3test.Server) { n.Env = append(n.Env, "AWS_SECRET_ACCESS_KEY="+wrongSecret) },
		"conditional writes":              func(_ *node, s *s3test.Server) { s.Set(s3test.Unconditional) },
		"no such bucket": func(n *node, s *s3test.Server) {
			n.Flags = append(n.Flags, "--bucket", strings.Replace(s.URL(), "s3://", "s3://not-", 1))
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			server := n.useS3()
			spoil(n, server)
			n.start()
			l := n.ledger("blog", replicated, parksSoon)
			l.store(1)
			check.Contains(t, l.awaitCopyError(), cause)
			l.order("sleep")
			l.assertOnNode()
			said := l.order("status")
			check.Contains(t, said, "none yet", cause)
			check.Contains(t, n.Output(), "the bucket cannot be used")
			check.Contains(t, n.finding("bucket").Detail, cause)
			check.Contains(t, n.finding("recovery").Detail, "not reaching the bucket", cause)
			check.Lacks(t, said+n.Output(), wrongSecret)
			check.Lacks(t, said+n.Output(), server.Getenv("AWS_SECRET_ACCESS_KEY"))

			n.stop()
			check.Contains(t, n.finding("bucket", n.Flags...).Detail, cause)
			server.Set(s3test.Healthy)
			n.Env, n.Flags = server.Env(), append(n.Flags, "--bucket", server.URL())
			n.start()
			l.awaitEvent(lifecycle.Parked, 1)
			l.assertHas("1", "")
		})
	}
}

func TestNodeCopiesAndRestoresWithEachProvidersWays(t *testing.T) {
	t.Parallel()
	for provider, fault := range map[string]s3test.Fault{"Ceph": s3test.BareETags, "R2": s3test.OneWriteASecond, "Object Lock": s3test.ObjectLock} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			n.useS3().Set(fault)
			n.start()
			l := n.ledger("blog", replicated)
			l.store(1)
			l.awaitHealthyCopy()
			l.store(2)
			l.awaitHealthyCopy()
			l.loseData()
			l.assertHas("1 2", "")
			check.Lacks(t, n.Output(), "taken")
		})
	}
}

func TestMistypedBucketIsRefusedAndNotTakenForADirectory(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	for bucket, cause := range map[string]string{"s3:/torpor": "has the form", "gs://torpor": "has the form", check.Write(t, n.Dir, "file", ""): "is a file"} {
		check.Contains(t, n.exits(2, "serve", "--http", n.Addr, "--api", "off", "--bucket", bucket), "--bucket", cause)
	}
	here, err := filepath.Abs("copies")
	check.OK(t, err)
	check.Contains(t, n.run("install", "--print", "--config", filepath.Join(n.Dir, "none"), "--bucket", "copies"), here)
}

func TestWriteWhoseReplyIsLostIsNotTakenForAnotherNodes(t *testing.T) {
	t.Parallel()
	n, server := startNodeOnS3(t)
	l := n.ledger("blog", replicated)
	l.store(1)
	l.awaitHealthyCopy()
	server.Set(s3test.LostReply)
	l.store(2)
	l.awaitStreamed()
	check.Lacks(t, n.Output(), "falling behind")
	l.loseData()
	l.assertHas("1 2", "")
}

func TestRestoreThatFailsIsNoVerdictOnWhatWasToRun(t *testing.T) {
	t.Parallel()
	for what, change := range map[string]func(ledger){
		"release": func(l ledger) { l.node.run("deploy", l.dir, "--no-wake") },
		"migration": func(l ledger) {
			l.configure(replicated, parksSoon, `deploy.migrate = "true"`)
			l.node.run("deploy", l.dir, "--no-wake")
		},
		"secret": func(l ledger) { l.node.run("env", "set", "blog", "MOOD=fine") },
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			n, bucket := newNode(t), filepath.Join(t.TempDir(), "bucket")
			n.Flags = append(n.Flags, "--bucket", bucket)
			n.start()
			l := n.ledger("blog", replicated, parksSoon)
			l.store(1)
			l.order("sleep")
			l.awaitEvent(lifecycle.Parked, 1)
			copies := filepath.Join(bucket, "instances")
			check.OK(t, os.Rename(copies, bucket+".away"))
			change(l)
			answered(t, l.get("/"), http.StatusServiceUnavailable, "wake-failed")
			status := l.status()
			check.Equal(t, "halted or marked", status.Halt != nil || status.Marker != 0, false)

			check.OK(t, os.Rename(bucket+".away", copies))
			l.order("wake")
			check.Equal(t, "serving", l.status().Serving, status.Installed)
			l.assertHas("1", "")
			n.stop()
		})
	}
}

func TestStatusWarnsOfABucketThatGoesWithTheNode(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", replicated)
	check.Contains(t, l.order("status"), "own disk", "--bucket")
	n.stop()
	n.Flags = append(n.Flags, "--bucket", filepath.Join(n.Dir, "copies"))
	n.start()
	check.Lacks(t, l.order("status"), "own disk")
}
