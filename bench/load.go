package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/bench/internal/wire"
)

const (
	connections = 64
	postEvery   = 5 // one request in so many is a POST
)

// load keeps one request in flight on each connection for d. It returns how
// many were answered and how long they took, the last ones included.
func load(ctx context.Context, addr string, d time.Duration) (requests int64, took time.Duration, err error) {
	visitors := make([]*visitor, connections)
	for i := range visitors {
		if visitors[i], err = dial(ctx, addr, d+patience); err != nil {
			return 0, 0, err
		}
		defer func() { _ = visitors[i].Close() }()
	}

	get, post := wire.Get(appHost), wire.Post(appHost)
	var sent atomic.Int64
	began := time.Now()
	round, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	group, round := errgroup.WithContext(round)
	for _, v := range visitors {
		group.Go(func() error {
			for round.Err() == nil {
				request := get
				if sent.Add(1)%postEvery == 0 {
					request = post
				}
				if err := v.exchange(request); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	return sent.Load(), time.Since(began), err
}
