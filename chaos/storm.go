//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/server/api/types"
)

// storm is the hub's work: it starts the cluster and the writers, injects faults, and then looks for every acknowledged write.
func storm(ctx context.Context, opts options, dir string) (err error) {
	c := &cluster{dir: dir}
	defer c.close()
	defer func() {
		if err != nil {
			c.printOutput()
		}
	}()
	if err := c.start(ctx); err != nil {
		return err
	}
	statuses, err := c.awaitArmed(ctx)
	if err != nil {
		return err
	}
	w := newWriters()
	writing, stop := context.WithCancel(ctx)
	var all sync.WaitGroup
	for _, m := range c.members {
		for _, tenant := range statuses {
			all.Go(func() { w.keepWriting(writing, m.edge(), tenant) })
		}
	}
	began := time.Now()
	injected, takeovers, err := injectFaults(ctx, opts, c, w)
	stop()
	all.Wait()
	if err != nil {
		return err
	}
	fmt.Printf("%s, %d faults, %d changes of owner: %d rows and %d uploads were acknowledged; not acknowledged: %v\n",
		time.Since(began).Round(time.Second), injected, takeovers, len(w.rows), len(w.uploads), w.failures)
	for _, tenant := range statuses {
		err = errors.Join(err, w.audit(ctx, c.members[0].edge(), tenant))
	}
	if err == nil {
		fmt.Println("every acknowledged row and upload is there")
	}
	return err
}

// injectFaults goes through the faults in a random order, again and again. It begins each once the cluster has got over the last.
func injectFaults(ctx context.Context, opts options, c *cluster, w *writers) (injected, takeovers int, _ error) {
	random, began := rand.New(rand.NewPCG(opts.seed, 0)), time.Now()
	var order []int
	var before []types.Status
	for ; ; injected++ {
		if err := w.awaitEachServed(ctx); err != nil {
			return 0, 0, err
		}
		now, err := c.awaitArmed(ctx)
		if err != nil {
			return 0, 0, err
		}
		for n := range before {
			if now[n].Node != before[n].Node {
				takeovers++
			}
		}
		if injected >= len(faults) && time.Since(began) >= opts.length {
			return injected, takeovers, nil
		}
		if len(order) == 0 {
			order = random.Perm(len(faults))
		}
		next, owner := faults[order[0]], c.named(now[random.IntN(len(now))].Node)
		order, before = order[1:], now
		fmt.Printf("%6s %s %s\n", time.Since(began).Round(time.Second), owner.name, next.name)
		if err := next.do(ctx, c, owner); err != nil {
			return 0, 0, err
		}
	}
}

func (c *cluster) printOutput() {
	for _, m := range c.members {
		if m.Node != nil {
			fmt.Printf("what %s has printed:\n%s\n", m.name, m.Output())
		}
	}
}
