package main

import (
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/swapfile"
)

func TestAShortRunLosesAndLeaksNothing(t *testing.T) {
	require.Slow(t)
	require.Part(t, runtime.GOOS == "linux", "Linux")
	if require.All() {
		swapfile.ForTest(t, 256<<20)
	}
	for called, nodes := range map[string]int{"one node": 1, "three nodes": 3} {
		t.Run(called, func(t *testing.T) {
			require.Part(t, nodes == 1 || etcdtest.Installed(), "etcd")
			if err := run(t.Context(), 20*time.Second, nodes, 1, t.Output()); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestOnlyAnOverlappingKillOnItsWayExplainsALoss(t *testing.T) {
	seconds := func(from, to int64) span { return span{time.Unix(from, 0), time.Unix(to, 0)} }
	l := &ledger{kills: []kill{
		{seconds(10, 12), killedApp, []name.App{"a"}, ""},
		{seconds(20, 22), killedNode, []name.App{"a"}, "n1"},
		{seconds(30, 32), endedStream, []name.App{"a"}, "n1"},
	}}
	for i, c := range []struct {
		request   request
		connected int64
		want      cause
	}{
		{request{span: seconds(9, 11), app: "a", edge: "n1", err: io.EOF}, 9, killedApp},
		{request{span: seconds(9, 11), app: "b", edge: "n1", err: io.EOF}, 9, unexplained},
		{request{span: seconds(9, 11), app: "a", edge: "n1", err: errWrongAnswer}, 9, unexplained},
		{request{span: seconds(-9, 11), app: "a", edge: "n1", err: io.EOF}, -9, unexplained},
		{request{span: seconds(13, 14), app: "a", edge: "n1", err: io.EOF}, 9, unexplained},
		{request{span: seconds(23, 24), app: "b", edge: "n1", err: io.EOF}, 19, killedNode},
		{request{span: seconds(23, 24), app: "b", edge: "n1", err: io.EOF}, 23, unexplained},
		{request{span: seconds(19, 21), app: "a", edge: "n2", err: io.EOF}, 19, killedNode},
		{request{span: seconds(19, 21), app: "b", edge: "n2", err: io.EOF}, 19, unexplained},
		{request{span: seconds(23, 24), app: "a", edge: "n2", err: io.EOF}, 19, unexplained},
		{request{span: seconds(29, 31), app: "a", edge: "n1", kind: post, err: io.EOF}, 29, unexplained},
		{request{span: seconds(29, 31), app: "a", edge: "n1", kind: socket, err: io.EOF}, 29, endedStream},
	} {
		c.request.connected = time.Unix(c.connected, 0)
		if got := l.explain(c.request); got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestAuditFindsWhatIsMissingOrDoubled(t *testing.T) {
	const sent, ticked = "7 v1 delivery 1\n", "7 v1 delivery 2\n"
	l := &ledger{promises: map[int]promise{1: {post, "a"}, 2: {reminder, "a"}, 3: {post, "b"}}}
	for i, c := range []struct {
		record  string
		pending bool
		faults  int
	}{
		{sent + ticked + ticked, false, 0},
		{sent, true, 0},
		{sent, false, 1},
		{ticked, false, 1},
		{sent + sent + ticked, false, 1},
		{sent + ticked + "8 v2 overlap \n", false, 1},
	} {
		var a audit
		a.compare(l, app{name: "a", holds: true}, c.record, map[string]bool{"2": c.pending})
		if len(a.faults) != c.faults {
			t.Errorf("case %d: got %v, want %d faults", i, a.faults, c.faults)
		}
	}
}

func TestClearGrowthIsALeak(t *testing.T) {
	start := usage{nodes: 1, goroutines: 30, descriptors: 20, memory: 50, disk: 5}
	if leaks := start.leaksSince(start, time.Minute); leaks != nil {
		t.Errorf("with no growth: got %v", leaks)
	}
	end := usage{nodes: 1, goroutines: 60, descriptors: 50, cgroups: 1, processes: 1, memory: 150, disk: 50}
	if leaks := end.leaksSince(start, time.Minute); len(leaks) != 6 {
		t.Errorf("with growth in everything: got %v", leaks)
	}
}
