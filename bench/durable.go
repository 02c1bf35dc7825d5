package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/internal/store/bucket"
)

// farBucket is what is added to each call to make the bucket seem to be across a network.
const farBucket = 20 * time.Millisecond

// The two apps differ only in data.durable.
const (
	plainHost   = "plain.localhost"
	durableHost = "durable.localhost"
)

func durable(ctx context.Context, l *lab, opts options) (report, error) {
	ledger, err := l.build(ctx, "e2e/testapp/ledger")
	if err != nil {
		return report{}, err
	}
	n, server, err := l.startNodeOnS3(ctx)
	if err != nil {
		return report{}, err
	}
	store, err := server.Open()
	common := fmt.Sprintf("%ssleep.idle = '1h'\nenv = {SYNCHRONOUS = 'normal', ANSWER = %q}\n", replicates, wire.Page)
	if err = cmp.Or(err, n.deploy("plain", ledger, common), n.deploy("durable", ledger, common+"data.durable = true")); err != nil {
		return report{}, err
	}
	result := report{baseline: "baseline", method: fmt.Sprintf(
		"A write adds a row to SQLite in WAL mode, with synchronous=NORMAL; an upload makes a new file of 4 KiB. The S3 server is versitygw, on this machine.\n"+
			"Writes: medians of %d, one at a time, beside the same write with only replication plus a bare PUT of 4 KiB.\n"+
			"Reads and writers: %d rounds of %s on %d connections. Reads are beside the app with only replication, and writers beside one writer.",
		opts.samples, opts.rounds, opts.duration, connections)}
	d := durableLab{node: n, bucket: store, opts: opts}
	reads, err := d.reads(ctx)
	if err != nil {
		return report{}, err
	}
	near, _, err := d.writes(ctx, "near bucket")
	if err != nil {
		return report{}, err
	}
	server.SetDelay(farBucket)
	far, oneWrite, err := d.writes(ctx, fmt.Sprintf("bucket %s away", farBucket))
	if err != nil {
		return report{}, err
	}
	writers, err := d.writers(ctx, 1000/oneWrite)
	result.measures = slices.Concat(near, far, []measure{reads, writers})
	return result, err
}

type durableLab struct {
	node   *node
	bucket bucket.Bucket
	opts   options
}

// writes also returns the median time of a durable write, in milliseconds.
func (d durableLab) writes(ctx context.Context, where string) (_ []measure, oneWrite float64, _ error) {
	v, err := dial(ctx, d.node.Addr, 10*waitTimeout)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = v.Close() }()
	page := make([]byte, 4096)
	upload := func(host string) error {
		_, _ = rand.Read(page) // It never fails.
		return v.exchange(fmt.Appendf(nil, "PUT /files/%x HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", page[:8], host, len(page), page))
	}
	var put, plainRow, durableRow, plainUpload, durableUpload series
	steps := []struct {
		times *series
		do    func() error
	}{
		{&put, func() error {
			_, err := d.bucket.Put(ctx, "bare/"+rand.Text(), bytes.NewReader(page), int64(len(page)), bucket.Condition{})
			return err
		}},
		{&plainRow, func() error { return v.exchange(wire.Put(plainHost, "/row")) }},
		{&durableRow, func() error { return v.exchange(wire.Put(durableHost, "/row")) }},
		{&plainUpload, func() error { return upload(plainHost) }},
		{&durableUpload, func() error { return upload(durableHost) }},
	}
	for range d.opts.samples {
		for _, step := range steps {
			began := time.Now()
			if err := step.do(); err != nil {
				return nil, 0, err
			}
			*step.times = append(*step.times, time.Since(began).Seconds()*1000)
		}
	}
	return []measure{
		compare("write, "+where, milliseconds, durableRow.median(), plainRow.median()+put.median()).ratioAtMost(1.5),
		compare("upload, "+where, milliseconds, durableUpload.median(), plainUpload.median()+put.median()).ratioAtMost(1.5),
	}, durableRow.median(), nil
}

func (d durableLab) rate(ctx context.Context, request []byte) (float64, error) {
	requests, took, err := load(ctx, d.node.Addr, [][]byte{request}, d.opts.duration)
	return float64(requests) / took.Seconds(), err
}

func (d durableLab) reads(ctx context.Context) (measure, error) {
	var plain, durable series
	for range d.opts.rounds {
		one, errPlain := d.rate(ctx, wire.GetPath(plainHost, "/answer"))
		other, errDurable := d.rate(ctx, wire.GetPath(durableHost, "/answer"))
		if err := errors.Join(errPlain, errDurable); err != nil {
			return measure{}, err
		}
		plain, durable = append(plain, one), append(durable, other)
	}
	return compareMedians("reads a second, nothing changed", count, durable, plain).ratioAtLeast(0.9), nil
}

func (d durableLab) writers(ctx context.Context, oneWriter float64) (measure, error) {
	var rates series
	for range d.opts.rounds {
		rate, err := d.rate(ctx, wire.Put(durableHost, "/row"))
		if err != nil {
			return measure{}, err
		}
		rates = append(rates, rate)
	}
	m := compare(fmt.Sprintf("writes a second, %d writers, bucket %s away", connections, farBucket), count, rates.median(), oneWriter)
	m.comparison = times.format(m.figure / m.baseline)
	return m.ratioAtLeast(10), nil
}
