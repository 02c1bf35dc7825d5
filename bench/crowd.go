package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	crowdRAM = 2 << 30
	// crowdBudget leaves the rest of crowdRAM for the node, the page cache, and the moments before the budget acts.
	crowdBudget = "1.5GiB"
	// meanGap is the mean time between two visits to the crowd.
	meanGap = 500 * time.Millisecond
	// swapEach is ample swap for one Django.
	swapEach = 128 << 20
)

// crowd visits many Django instances at random, with the node and all its apps confined to crowdRAM.
func crowd(ctx context.Context, l *lab, opts options) (report, error) {
	if os.Geteuid() != 0 || !django.isInstalled() {
		return report{measures: []measure{notMeasured("it needs root, and Django")}}, nil
	}
	ram, err := l.confine(crowdRAM)
	if err != nil {
		return report{}, err
	}
	n, err := l.newNodeWithSwap(ctx, int64(opts.herd)*swapEach)
	if err != nil {
		return report{}, err
	}
	n.Flags, n.Within = []string{"--memory-budget", crowdBudget}, ram.entrance()
	if err := errors.Join(n.Start(), n.deployProject(django.project, app, "sleep.hibernate = '1m'\nsleep.idle = '24h'\n")); err != nil {
		return report{}, err
	}
	instances := []name.Instance{app.Default()}
	for len(instances) < opts.herd {
		instance := name.Instance(string(app) + "/t" + strconv.Itoa(len(instances)))
		_, errAdd := n.Run("instance", "add", string(instance))
		_, errVisit := n.browse(ctx, instance, "/")
		if err := errors.Join(errAdd, errVisit); err != nil {
			return report{}, err
		}
		instances = append(instances, instance)
	}

	taken, charges, err := n.visitAtRandom(ctx, instances, opts.visiting, ram.Account)
	if err != nil {
		return report{}, err
	}
	all, err := n.api.Savings(ctx)
	if err != nil {
		return report{}, err
	}
	slept, err := n.countEvents(ctx, lifecycle.Slept)
	s := all.Apps[0]
	return report{baseline: "always on", measures: []measure{
		compare("memory of the node and its apps, median", mebibytes, charges.median(), float64(all.AlwaysOnBytes>>20)),
		alone("likewise, most", mebibytes, slices.Max(charges)).atMost(crowdRAM >> 20),
		alone("visits, all answered", count, float64(len(taken))),
		alone("first byte, median", milliseconds, taken.median()),
		alone("first byte, p99", milliseconds, taken.p99()),
		alone("first byte, slowest", milliseconds, slices.Max(taken)),
		alone("instances that hibernate at the end", count, float64(s.Hibernating)),
		alone("instances that had to be stopped", count, float64(slept)).atMost(0),
	}, method: fmt.Sprintf("%d Django instances with sleep.hibernate = 1m, and a visit to one at random every %s on average, for %s.\n"+
		"The node has --memory-budget %s, and a cgroup limits it and its apps, with their page cache.", opts.herd, meanGap, opts.visiting, crowdBudget)}, err
}

// visitAtRandom returns the milliseconds that each visit took, and the MiB that an account was charged for at each.
func (n *node) visitAtRandom(ctx context.Context, instances []name.Instance, length time.Duration, account cgroup.Account) (taken, charges series, err error) {
	var visits sync.WaitGroup
	var mu sync.Mutex // guards taken and err
	random := rand.New(rand.NewPCG(1, 0))
	for end := time.Now().Add(length); time.Now().Before(end) && ctx.Err() == nil; {
		instance := instances[random.IntN(len(instances))]
		visits.Go(func() {
			took, failure := n.browse(ctx, instance, "/")
			mu.Lock()
			defer mu.Unlock()
			taken, err = append(taken, took.Seconds()*1e3), errors.Join(err, failure)
		})
		charges = append(charges, float64(account.Charge().Total)/(1<<20))
		_ = wait.For(ctx, time.Duration(random.ExpFloat64()*float64(meanGap))) // The loop looks at ctx.
	}
	visits.Wait()
	return taken, charges, errors.Join(err, ctx.Err())
}
