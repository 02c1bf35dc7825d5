package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	moveCount     = 20
	failoverCount = 3
	// visitedTenants is how many tenants are woken, visited and put to sleep while etcd is watched.
	visitedTenants = 100
)

// startClusterWith starts three nodes, and deploys a server to the first.
func (l *lab) startClusterWith(ctx context.Context, server, settings string) (*members, error) {
	binary, err := l.build(ctx, server)
	if err != nil {
		return nil, err
	}
	c, err := l.startCluster(ctx, 3)
	if err == nil {
		err = c.nodes[0].deploy(app, binary, briefSettle+settings)
	}
	if err != nil {
		return nil, err
	}
	return c, c.moveTo(0)
}

func forwarded(ctx context.Context, l *lab, opts options) (report, error) {
	c, err := l.startClusterWith(ctx, "bench/internal/rawserver", "")
	if err != nil {
		return report{}, err
	}
	local := &contender{name: "the owner's edge", addr: c.nodes[0].Addr, pid: c.nodes[0].PID(), requests: usualMix}
	other := &contender{name: "another edge", addr: c.nodes[1].Addr, pid: c.nodes[1].PID(), requests: usualMix}
	if err := race(ctx, opts, other, local); err != nil {
		return report{}, err
	}
	return report{
		baseline: local.name,
		measures: []measure{compareMedians("requests a second", count, other.rates, local.rates).ratioAtLeast(0.45)},
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %s; %d connections; 1 request in %d a POST. Both nodes share the cores.",
			opts.rounds, opts.duration, connections, postEvery),
	}, nil
}

// readNote requests a file from the ledger app's data. A right answer proves that the data moved with the app.
var readNote = wire.GetPath(appHost, "/note")

func moves(ctx context.Context, l *lab, _ options) (report, error) {
	c, err := l.startClusterWith(ctx, "e2e/testapp/ledger", "data.replicate = true\ndata.failover = true\n")
	if err != nil {
		return report{}, err
	}
	if _, err := c.nodes[0].Run("exec", string(app), "--", "sh", "-c", `printf %s "$0" > "$DATA_DIR/note"`, wire.Page); err != nil {
		return report{}, err
	}
	slowest, calm, requests, err := c.moveUnderLoad(ctx)
	if err != nil {
		return report{}, err
	}
	var failovers, wakes series
	for range failoverCount {
		took, woke, err := c.failOver(ctx)
		if err != nil {
			return report{}, err
		}
		failovers, wakes = append(failovers, took.Seconds()), append(wakes, woke.Seconds())
	}
	return report{
		baseline: "staying put",
		measures: []measure{
			compare("slowest request in a move, median", milliseconds, slowest.median(), calm.median()),
			compare("failover, slowest", seconds, slices.Max(failovers), slices.Max(wakes)).atMost(15),
		},
		method: fmt.Sprintf("%d moves of a SQLite app by an S3 server on loopback, under %d busy connections to each of three edges; the app answered all %d requests.\n"+
			"The slowest request in a move is compared with that in the half second after it. %d failovers, from SIGKILL of the owner\n"+
			"to a response through another edge, with the default lease, beside a plain wake.", moveCount, connections, requests, failoverCount),
	}, nil
}

func (c *members) moveUnderLoad(ctx context.Context) (slowest, calm series, requests int64, _ error) {
	var worst extremes
	loading, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	group, running := errgroup.WithContext(ctx)
	counts := make([]int64, len(c.nodes))
	for number, n := range c.nodes {
		group.Go(func() (err error) {
			counts[number], err = keepBusy(ctx, loading, n.Addr, [][]byte{readNote}, moveCount*waitTimeout, worst.note)
			return err
		})
	}
	group.Go(func() error {
		defer stopLoad()
		for number := range moveCount {
			if err := errors.Join(c.moveTo((number+1)%len(c.nodes)), wait.For(running, 500*time.Millisecond)); err != nil {
				return err
			}
			during, _ := worst.take()
			if err := wait.For(running, 500*time.Millisecond); err != nil {
				return err
			}
			after, _ := worst.take()
			slowest, calm = append(slowest, during), append(calm, after)
		}
		return nil
	})
	err := group.Wait()
	for _, each := range counts {
		requests += each
	}
	return slowest, calm, requests, err
}

// failOver kills the app's owner, and restarts that node once another node has taken over.
func (c *members) failOver(ctx context.Context) (took, plainWake time.Duration, err error) {
	edge, owner := c.nodes[0], c.nodes[1]
	visit := func() (time.Duration, error) {
		began := time.Now()
		err := send(ctx, edge.Addr, readNote)
		return time.Since(began), err
	}
	if err := errors.Join(c.moveTo(1), edge.sleep(ctx, app.Default())); err != nil {
		return 0, 0, err
	}
	if plainWake, err = visit(); err != nil {
		return 0, 0, err
	}
	err = await(ctx, "failover is armed", func() (bool, error) {
		status, err := edge.api.Status(ctx, app.Default())
		return status.Failover != nil && status.Failover.Armed, err
	})
	if err != nil {
		return 0, 0, err
	}
	owner.Kill()
	took, err = visit()
	return took, plainWake, errors.Join(err, owner.Start(), c.awaitAllUp(ctx))
}

func clusterOfSleepers(ctx context.Context, l *lab, opts options) (report, error) {
	c, err := l.startClusterWith(ctx, "bench/internal/httpserver", "")
	if err != nil {
		return report{}, err
	}
	alone := &fleet{size: opts.instances}
	if alone.node, err = l.startNode(ctx, l.built["bench/internal/httpserver"], briefSettle); err != nil {
		return report{}, err
	}
	spread := &fleet{node: c.nodes[0], size: opts.instances}
	if err := errors.Join(alone.populate(ctx), spread.populate(ctx), wait.For(ctx, beforeIdle)); err != nil {
		return report{}, err
	}
	before, err := c.etcd.Revision()
	if err = errors.Join(err, c.visitTenants(ctx, min(visitedTenants, opts.instances))); err != nil {
		return report{}, err
	}
	after, err := c.etcd.Revision()
	return report{
		baseline: "one node",
		measures: []measure{
			compare("import", seconds, spread.importTime.Seconds(), alone.importTime.Seconds()),
			compare("the importing node's memory", mebibytes, spread.importedMemory, alone.importedMemory),
			compare("writes to etcd", count, float64(after-before), 0).atMost(0),
		},
		method: fmt.Sprintf("%d instances on three nodes. The writes are etcd's revisions while %d of them are each woken,\n"+
			"visited through every edge and put to sleep, twice.", opts.instances, visitedTenants),
	}, err
}

func (c *members) visitTenants(ctx context.Context, count int) error {
	for visit := range 2 * count {
		instance, err := app.Instance(tenant(1 + visit%count))
		for _, n := range c.nodes {
			err = errors.Join(err, send(ctx, n.Addr, wire.Get(instance.Local()+"."+appHost)))
		}
		if err = errors.Join(err, c.nodes[0].sleep(ctx, instance)); err != nil {
			return err
		}
	}
	return nil
}
