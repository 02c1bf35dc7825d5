package e2e

import (
	"context"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestOverlapSwitchesOnlyOnceTheNewReleaseIsReady(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	a := n.deploy("blog")
	a.turnOn("unready@v2")
	deploy := n.begin("deploy", a.dir)
	a.await("listen", 2)
	a.assertServes("v1")
	a.awaitAwakeFor(lifecycle.AwakeSwap)

	a.turnOff("unready@v2")
	check.Equal(t, "last line", deploy().Stdout, "blog v2 is deployed at http://blog.localhost:"+n.port()+"\n")
	a.assertServes("v2")
	a.await("exit", 1)
	a.assertStory("start v1, start v2, exit v1")
	check.Equal(t, "releases that shared the data", a.await("mixed", 1).detail, "start beside v1")
	a.assertSwappedBy(rollout.Overlap)
	a.assertHistory("wake swap")
}

func TestOverlapLetsSocketsAndStreamsFinish(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", `deploy.drain = "1h"`)
	socket, finish := a.openSocket(), a.beginSlow("text/event-stream")
	a.deploy()
	a.assertServes("v2")
	assertEchoes(t, socket)
	a.turnOff("hold")
	finish()
	assertEchoes(t, socket)
	check.Equal(t, "signals", a.count("signal"), 0)

	check.OK(t, socket.CloseNow())
	check.Equal(t, "release that exits", a.await("exit", 1).release, "v1")
}

func TestOverlapEndsSocketsAndStreamsAfterTheDrainTime(t *testing.T) {
	t.Parallel()
	const drain = 400 * time.Millisecond
	n := startNode(t)
	a := n.deploy("blog", `deploy.drain = "400ms"`)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	a.turnOn("hold")
	socket := a.openSocket()
	stream, err := n.open(ctx, http.MethodGet, a.host, "/slow?type=text/event-stream", nil)
	check.OK(t, err)
	defer func() { _ = stream.Body.Close() }()

	release, start := a.ship(), time.Now()
	n.run("promote", "blog", release, "--detach")
	streamLasted := background(func() time.Duration {
		_, _ = io.Copy(io.Discard, stream.Body) // The stream may end cleanly or with an error.
		return time.Since(start)
	})
	_, _, _ = socket.Read(ctx) // The read returns when the socket is closed.
	atLeast(t, "life of the socket", time.Since(start), drain)
	atLeast(t, "life of the stream", streamLasted(), drain)
	check.OK(t, ctx.Err())
	check.Equal(t, "release that exits", a.await("exit", 1).release, "v1")
}

func TestFixedPortDeclinesToOverlap(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", "port = "+freePort(t))
	visitors := a.startPosting(2)
	a.deploy()
	visitors.awaitServed()
	a.assertDeliveredOnce(visitors.stop())
	a.assertStory("start v1, exit v1, start v2")
	swap := a.status().Swap
	if swap == nil || swap.Mode != rollout.Hold || swap.Declined == nil || swap.Declined.Code != rollout.FixedPort {
		t.Errorf("last swap: got %+v, want a hold for the fixed port", swap)
	}
	check.Contains(t, a.order("status"), "fixed port")
}

func TestOverlapThatOutlivesItsNodeCanStillSwitchBack(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog")
		old := a.visit("/").pid()
		a.configure(unsettling)
		a.deploy("--detach")
		a.awaitServing(2)
		n.kill()
		n.start()
		a.assertServes("v2")
		a.post("/crash", "")
		a.awaitServing(1)
		check.Equal(t, "process", a.visit("/").pid(), old)
		a.assertStory("start v1, start v2")
	})
}

func TestChangeOfSecretsAndRestartDropNothing(t *testing.T) {
	t.Parallel()
	for _, mode := range []rollout.Mode{rollout.Overlap, rollout.Hold} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			a := n.deploy("blog", "deploy.swap = "+strconv.Quote(string(mode)))
			visitors := a.startPosting(4)
			for _, command := range []string{"deploy " + a.dir, "env set blog KEY=1", "restart blog", "deploy " + a.dir} {
				visitors.awaitServed()
				n.run(strings.Fields(command)...)
				a.assertSwappedBy(mode)
			}
			visitors.awaitServed()
			a.assertDeliveredOnce(visitors.stop())
			a.assertSees(map[string]string{"KEY": "1", "TORPOR_RELEASE": "v3"})
			a.assertHistory("wake swap swap swap swap")
			a.await("exit", 4)
			if mode == rollout.Hold {
				a.assertLife(strings.Repeat("start signal exit ", 4) + "start")
			}
		})
	}
}

var fixedPorts atomic.Int32

// freePort returns a loopback port below those that the system, the nodes and the other tests hand out.
func freePort(t *testing.T) string {
	t.Helper()
	for range 100 {
		port := strconv.Itoa(9000 + (100*os.Getpid()+int(fixedPorts.Add(1)))%1000)
		if isFree("127.0.0.1:" + port) {
			return port
		}
	}
	t.Fatal("found no free port")
	return ""
}
