package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// startWithHeldListener starts a node as systemd would, with a listener that outlives its process.
func startWithHeldListener(t *testing.T) *node {
	t.Helper()
	release := func() error { return nil }
	t.Cleanup(func() { check.OK(t, release()) }) // This runs after the node's cleanup, which may start the node again.
	n := newNode(t)
	var err error
	release, err = n.OpenListener()
	check.OK(t, err)
	n.start()
	return n
}

func TestConnectionsQueueOnAPassedListenerWhileTheNodeIsDead(t *testing.T) {
	t.Parallel()
	n := startWithHeldListener(t)
	a := n.deploy("blog")
	n.upgrade()
	a.visit("/")
	n.kill()

	conn, err := net.Dial("tcp", n.Addr)
	check.OK(t, err)
	defer func() { _ = conn.Close() }()
	_, err = fmt.Fprintf(conn, "POST /deliver?n=1 HTTP/1.0\r\nHost: %s\r\nContent-Length: 2\r\n\r\nhi", a.host)
	check.OK(t, err)
	n.start()
	a.await("delivery", 1)
	a.assertLife("start")
	check.Lacks(t, n.run("exec", "blog", "--", "env"), "LISTEN_")
}

func TestRestartLosesNoRequestAndStopsNoApp(t *testing.T) {
	t.Parallel()
	n := startWithHeldListener(t)
	a, sleeper := n.deploy("blog"), n.sleeper("shop")
	visitors, socket := a.startPosting(2), a.openSocket()
	sleeper.turnOn("unready")
	waiting := sleeper.beginVisit("/")
	sleeper.awaitWaiting(1)

	left := background(n.Leave)
	if _, _, err := socket.Read(t.Context()); err == nil {
		t.Error("the WebSocket goes on")
	}
	sleeper.turnOff("unready")
	served(t, waiting())
	check.OK(t, left())
	n.start()
	visitors.awaitServed()
	a.assertDeliveredOnce(visitors.stop())
	a.assertLife("start")
	sleeper.assertLife("start signal exit start")
}

func TestInstallWritesASocketForEachListenerAndRemovesTheRest(t *testing.T) {
	t.Parallel()
	needProgram(t, "systemctl")
	n := newNode(t)
	root := filepath.Join(n.Dir, "image")
	units := func() (all string) {
		paths, _ := filepath.Glob(root + "/etc/systemd/system/torpor*")
		for _, path := range paths {
			text, err := os.ReadFile(path)
			check.OK(t, err)
			all += string(text)
		}
		return all
	}
	n.run("install", "--root", root, "--config", `/etc/100% "mine".toml`, "--http", ":80", "--https", "[::1]:443")
	before := units()
	check.Contains(t, before, "Sockets=torpor-http.socket torpor-https.socket torpor-api.socket\n",
		"ListenStream=80\nFileDescriptorName=http\n", "ListenStream=[::1]:443\nFileDescriptorName=https\n", "ListenStream=127.0.0.1:8081\nFileDescriptorName=api\n")

	// This is what the Debian package does to a service that was installed with no sockets.
	check.OK(t, os.Remove(root+"/etc/systemd/system/torpor-http.socket"))
	n.run("install", "--root", root, "--refresh")
	check.Equal(t, "the units after a refresh", units(), before)

	n.run("install", "--root", root, "--config", `/etc/100% "mine".toml`, "--api", "off")
	check.Lacks(t, units(), "api")
}

func TestPostToASleeperWaitsThroughAnotherNodeAndItsOwnersUpgrade(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	here, owner := c.nodes[0], c.nodes[1]
	a := here.deploy("blog")
	a.moveTo(owner)
	a.order("sleep")
	a.turnOn("unready")
	var replies []func() reply
	for number, size := range []int{100, 300_000} {
		replies = append(replies, background(func() reply { return a.post(fmt.Sprint("/deliver?n=", number), strings.Repeat("x", size)) }))
	}
	a.awaitWaiting(len(replies))
	check.OK(t, owner.Upgrade())
	a.turnOff("unready")
	for _, r := range replies {
		served(t, r())
	}
	check.Equal(t, "deliveries", a.count("delivery"), len(replies))
}

func TestBrowserThatFollowsThePageOutlastsAFailedWake(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog", `wake.page_after = "never"`)
	a.turnOn("fail")
	failed := a.get("/", "Accept", "text/html")
	answered(t, failed, http.StatusServiceUnavailable, "wake-failed")
	check.Contains(t, failed.body, `http-equiv="refresh"`)
	a.turnOff("fail")
	served(t, a.get("/", "Accept", "text/html"))
	a.awaitPhase(lifecycle.PhaseAwake)
}
