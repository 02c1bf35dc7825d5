package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// maxLength bounds the ledger, which remembers every POST.
	maxLength = 12 * time.Hour
	maxNodes  = 5
	// waitTimeout bounds a wait for something that should take a moment.
	waitTimeout = time.Minute
)

// soak is one run. Its visitors use only the ledger and the edges.
type soak struct {
	*site
	ledger *ledger
	random *rand.Rand
	done   map[disturbance]int
}

func run(ctx context.Context, length time.Duration, nodes int, seed uint64, out io.Writer) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("it needs Linux, whose /proc shows what is left behind")
	}
	_, _ = fmt.Fprintf(out, "Soaking %s for %s, with seed %d.\n", human.Count(nodes, "node", "nodes"), length, seed)
	place, err := newSite(nodes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, place.close()) }()
	s := &soak{site: place, ledger: newLedger(), random: rand.New(rand.NewPCG(seed, 0)), done: map[disturbance]int{}}
	result, err := s.perform(ctx, length)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, s.lastOutput())
	}
	return errors.Join(result.write(out), result.verdict())
}

func (s *soak) perform(ctx context.Context, length time.Duration) (r report, err error) {
	if err := s.open(ctx); err != nil {
		return r, err
	}
	began := time.Now()
	// Warm up first, so that what a node allocates once, at first use, does not count as a leak.
	if err := s.stretch(ctx, began, s.keepingTheNodes()); err != nil {
		return r, err
	}
	if r.start, err = s.usageAtRest(ctx, usage.isQuiet); err != nil {
		return r, err
	}
	// A new process has leaked nothing yet, so the same process must run for the whole second half.
	if err := s.stretch(ctx, began.Add(length/2), s.disturbances()); err != nil {
		return r, err
	}
	if err := s.stretch(ctx, began.Add(length), s.keepingTheNodes()); err != nil {
		return r, err
	}
	r.length = time.Since(began)
	if r.end, err = s.usageAtRest(ctx, func(u usage) bool { return u.leaksSince(r.start, r.length) == nil }); err != nil {
		return r, err
	}
	if r.events, err = s.countEvents(ctx); err != nil {
		return r, err
	}
	r.ledger, r.done = s.ledger, s.done
	r.audit, err = s.audit(ctx)
	return r, err
}

// stretch keeps up traffic and disturbs the nodes until the given time, and at least once in each way.
func (s *soak) stretch(ctx context.Context, until time.Time, ways []disturbance) error {
	visiting, stop := context.WithCancel(ctx)
	var crowds sync.WaitGroup
	defer crowds.Wait()
	defer stop()
	for _, a := range apps {
		v := s.newVisitor(a, s.random)
		crowds.Go(func() { v.comeAndGo(visiting) })
	}
	for lap := 0; ; lap++ {
		for _, i := range s.random.Perm(len(ways)) {
			if lap > 0 && time.Now().After(until) {
				return nil
			}
			if err := wait.For(ctx, upTo(s.random, time.Second)); err != nil {
				return err
			}
			if err := s.disturb(ctx, ways[i]); err != nil {
				return fmt.Errorf("%s: %w", ways[i], err)
			}
			s.done[ways[i]]++
		}
	}
}

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

// await polls until a condition is true, and reports whether that happened in time.
func await(ctx context.Context, holds func() bool) bool {
	for deadline := time.Now().Add(waitTimeout); !holds(); {
		if time.Now().After(deadline) || wait.For(ctx, 5*time.Millisecond) != nil {
			return false
		}
	}
	return true
}
