package e2e

import (
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// usage returns the instance's row in `torpor usage`.
func (a *app) usage() types.InstanceUsage {
	a.t.Helper()
	for _, row := range check.Decode[types.Usage](a.t, a.node.run("usage", "--since", "1d", "--json")).Instances {
		if string(row.Instance) == a.name {
			return row
		}
	}
	a.t.Fatalf("%s has no usage", a.name)
	return types.InstanceUsage{}
}

func (a *app) awaitTraffic(requests, in, out int64) {
	a.t.Helper()
	eventually(a.t, "the last bytes have been counted", func() bool {
		u := a.usage()
		return u.BytesIn >= in && u.BytesOut >= out
	})
	u := a.usage()
	check.Equal(a.t, "requests, bytes in and bytes out of "+a.name, []int64{u.Requests, u.BytesIn, u.BytesOut}, []int64{requests, in, out})
}

func TestUsageCountsSocketsConnectionsAndFilesAcrossAnUpgrade(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	address := n.freeAddress()
	mail := n.deploy("mail", greets, publishes(address))
	chat := n.deploy("chat")
	site := n.project("site", tree{"torpor.toml": "name = \"site\"\n[[static]]\npath = \"/\"\ndir = \"public\"\n", "public/index.html": "welcome"})
	site.deploy()

	c := dial(t, address)
	c.hears("mail")
	c.echoes()
	c.hangUp()
	socket := chat.openSocket()
	assertEchoes(t, socket)
	site.visit("/")
	check.OK(t, n.Upgrade())
	site.visit("/")
	assertEchoes(t, socket) // The old process still carries it.
	check.OK(t, socket.CloseNow())
	chat.await("socket-closed", 1)

	mail.awaitTraffic(1, int64(len("hello\n")), int64(len("mail\nhello\nbye\n")))
	const header, mask = 2, 4
	chat.awaitTraffic(1, 2*(header+mask+int64(len("hello"))), 2*(header+int64(len("hello"))))
	site.awaitTraffic(2, 0, 2*int64(len("welcome")))
}

func TestUsageHasTheProcessorTimeAndMemoryOfLaunchesThatHaveEnded(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, a *app) {
		a.turnOn("hold")
		check.Equal(t, "status", a.get("/compute").status, http.StatusAccepted)
		var running types.InstanceUsage
		eventually(t, "it is seen to work", func() bool {
			running = a.usage()
			return running.CPUSeconds > 0.1 && running.MemoryGiBHours > 0
		})
		a.turnOff("hold")
		a.order("sleep")
		if ended := a.usage(); ended.CPUSeconds < running.CPUSeconds || ended.AwakeSeconds <= running.AwakeSeconds {
			t.Errorf("while it ran it had used %+v, and in the end %+v", running, ended)
		}
		check.Equal(t, "a sleeper's figures", a.usage(), a.usage())
	}
	withAndWithoutCgroups(t, func(t *testing.T, n *node) { test(t, n.deploy("batch")) })
	t.Run("container", func(t *testing.T) {
		t.Parallel()
		a := startDockerNode(t).container("batch")
		a.deploy()
		test(t, a)
	})
}

func TestUsageCountsOnceThroughAnyEdgeAndOutlastsAMoveAndItsNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	first, second, third := c.nodes[0], c.nodes[1], c.nodes[2]
	a := first.deploy("blog", replicated)
	kept := a.add("kept")
	kept.moveTo(third)
	kept.visit("/")
	first.run("rm", kept.name)
	visitAll := func() {
		for _, m := range c.nodes {
			served(t, a.on(m).post("/", "12"))
		}
	}
	a.moveTo(third)
	visitAll()
	a.moveTo(second)
	visitAll()
	const requests = 6
	assertTraffic := func() { a.awaitTraffic(requests, requests*2, requests*int64(len("blog"))) }
	assertTraffic()
	a.order("sleep")
	eventually(t, "its data has a size in both places", func() bool {
		u := a.usage()
		return *u.DiskBytes > 0 && *u.BucketBytes > 0
	})

	// The first attempt hands the figures over, and is then refused.
	check.Contains(t, first.exits(1, "node", "rm", third.name), "keeps the data")
	assertTraffic()
	first.run("node", "rm", third.name, "--force")
	assertTraffic()

	second.stop()
	check.Contains(t, first.exits(1, "usage"), "incomplete", second.name)
}
