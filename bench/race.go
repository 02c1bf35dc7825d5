package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const warmUp = time.Second

// contender is a process under load, with one figure of each kind for each round.
type contender struct {
	requests   [][]byte
	name, addr string
	pid        int
	hasWorkers bool   // hasWorkers means that the CPU time of the process's children is counted too.
	rates      series // requests a second
	costs      series // µs of its CPU time a request
}

// race warms the contenders up and then runs their rounds.
func race(ctx context.Context, opts options, all ...*contender) error {
	for _, c := range all {
		if _, _, err := load(ctx, c.addr, c.requests, warmUp); err != nil {
			return fmt.Errorf("warm up %s: %w", c.name, err)
		}
	}
	return interleave(opts.rounds, all, func(c *contender) error { return c.round(ctx, opts.duration) })
}

// interleave calls turn for each contender in every round. The contenders take turns
// to go first, so a drift in the machine's speed favours none.
func interleave[T any](rounds int, all []T, turn func(T) error) error {
	for round := range rounds {
		first := round % len(all)
		for _, each := range slices.Concat(all[first:], all[:first]) {
			if err := turn(each); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *contender) round(ctx context.Context, d time.Duration) error {
	before, err := c.cpuSeconds()
	if err != nil {
		return err
	}
	requests, took, err := load(ctx, c.addr, c.requests, d)
	if err != nil {
		return fmt.Errorf("load %s: %w", c.name, err)
	}
	after, err := c.cpuSeconds()
	c.rates = append(c.rates, float64(requests)/took.Seconds())
	c.costs = append(c.costs, (after-before)*1e6/float64(requests))
	return err
}

func (c *contender) cpuSeconds() (float64, error) {
	total, err := cpuSeconds(c.pid)
	if c.hasWorkers {
		for _, pid := range children(c.pid) {
			used, failure := cpuSeconds(pid)
			total, err = total+used, errors.Join(err, failure)
		}
	}
	return total, err
}

func (n *node) contender() *contender {
	return &contender{name: "torpor", addr: n.Addr, pid: n.PID(), requests: usualMix}
}

func (s *server) contender(name string) *contender {
	return &contender{name: name, addr: s.addr, pid: s.cmd.Process.Pid, requests: usualMix}
}
