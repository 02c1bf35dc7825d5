package main

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/bench/internal/wire"
)

const (
	connections = 64
	postEvery   = 5 // one request in so many is a POST
)

// usualMix is what an app's visitors send.
var usualMix = append(slices.Repeat([][]byte{wire.Get(appHost)}, postEvery-1), wire.Post(appHost))

// load keeps one request in flight on each connection for d, cycling through mix. It returns
// how many requests were answered, and the time until the last answer.
func load(ctx context.Context, addr string, mix [][]byte, d time.Duration) (requests int64, took time.Duration, err error) {
	began := time.Now()
	round, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	requests, err = keepBusy(ctx, round, addr, mix, d+waitTimeout, nil)
	return requests, time.Since(began), err
}

// keepBusy is like load, but runs until round ends, which must be within limit. Unless note is nil, it is
// called with each request's duration and the part of that spent waiting at the gate.
func keepBusy(ctx, round context.Context, addr string, mix [][]byte, limit time.Duration, note func(took, waited time.Duration)) (requests int64, err error) {
	visitors := make([]*visitor, connections)
	for i := range visitors {
		if visitors[i], err = dial(ctx, addr, limit); err != nil {
			return 0, err
		}
		defer func() { _ = visitors[i].Close() }()
	}

	var sent atomic.Int64
	group, round := errgroup.WithContext(round)
	for _, v := range visitors {
		group.Go(func() error {
			for round.Err() == nil {
				request, began := mix[sent.Add(1)%int64(len(mix))], time.Now()
				if err := v.exchange(request); err != nil {
					return err
				}
				if note != nil {
					note(time.Since(began), v.responses.Waited())
				}
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	return sent.Load(), err
}
