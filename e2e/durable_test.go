package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const durable = "data.durable = true"

func TestWithTheBucketAwayADurableAppServesReadsAndAcknowledgesNoWrite(t *testing.T) {
	t.Parallel()
	n, server := startNodeOnS3(t)
	l := n.ledger("shop", durable, sweep(rarely, `path = "/?n=2"`))
	l.store(1)
	l.order("sleep")
	eventually(t, "the copy is current", func() bool { return l.status().Replication.Current })
	time.Sleep(2 * snapshot.StampAge)
	server.Set(s3test.Down)
	l.assertHas("1", "")

	tick := n.begin("schedule", "run", "shop", "sweep")
	command := n.begin("exec", "shop", "--", "sh", "-c", "echo typed >$DATA_DIR/note")
	answered(t, l.post("/?n=3", ""), http.StatusServiceUnavailable, "not-durable")
	check.Contains(t, n.run("logs", "shop"), "not in the bucket")
	check.Equal(t, "ticks that have an outcome", len(l.eventsOf(lifecycle.Ticked)), 0)

	server.Set(s3test.Healthy)
	check.Contains(t, l.awaitEvent(lifecycle.Ticked, 1).Detail, "answered 200")
	check.Equal(t, "the commands' statuses", []int{tick().Status, command().Status}, []int{0, 0})
	l.loseData()
	check.Equal(t, "numbers", l.counts(), map[int]int{1: 1, 2: 1, 3: 1})
	check.Equal(t, "note", l.visit("/note").body, "typed\n")
}

func TestDurableResponsesInFlightSurviveAnUpgrade(t *testing.T) {
	t.Parallel()
	n, server := startNodeOnS3(t)
	server.SetDelay(20 * time.Millisecond)
	l := n.ledger("shop", durable)
	load := l.startStoring(4)
	for range 2 {
		load.awaitServed()
		n.upgrade()
	}
	load.awaitServed()
	samples := load.stop()
	n.awaitOneProcess()
	l.loseData()
	l.assertStoredOnce(samples)
}
