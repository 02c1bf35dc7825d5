package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// nginxStreams has nginx pass bodies on as torpor does, with no file in between.
	nginxStreams = `client_max_body_size 0; client_body_buffer_size 256k; proxy_request_buffering off;
	proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;`

	transferPatience = 5 * time.Minute
	memoryEvery      = 20 * time.Millisecond
	// constantMemory is the most MiB that a node may grow by, whatever the size of a body.
	constantMemory = 8
)

// transfer is one direction through one proxy, with a figure of each kind for each round.
type transfer struct {
	through *contender
	move    func(v *visitor, size int64) (moved int64, _ error)
	speeds  series // MiB a second
	costs   series // ms of the proxy's CPU time
}

func bulk(ctx context.Context, l *lab, opts options) (report, error) {
	if !installed(nginxBinary) {
		return report{baseline: "nginx", measures: []measure{notMeasured("nginx: not installed")}}, nil
	}
	binary, err := l.build(ctx, "bench/internal/bulkserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	nginx, err := startNginxProxy(ctx, l, binary, nginxStreams)
	if err != nil {
		return report{}, err
	}
	down, peerDown := &transfer{through: n.contender(), move: download}, &transfer{through: nginx, move: download}
	up, peerUp := &transfer{through: n.contender(), move: upload}, &transfer{through: nginx, move: upload}
	before, peak, err := watchMemory(ctx, n.PID(), func() error {
		return interleave(opts.rounds, []*transfer{down, peerDown, up, peerUp}, func(t *transfer) error { return t.round(ctx, opts.bulkMiB) })
	})
	if err != nil {
		return report{}, err
	}
	return report{
		baseline: nginx.name,
		measures: []measure{
			compareMedians("download", throughput, down.speeds, peerDown.speeds).ratioAtLeast(0.8),
			compareMedians("upload", throughput, up.speeds, peerUp.speeds).ratioAtLeast(0.8),
			compareMedians("proxy's CPU a download", milliseconds, down.costs, peerDown.costs),
			compareMedians("proxy's CPU an upload", milliseconds, up.costs, peerUp.costs),
			compare("node's peak memory, beside its own before", mebibytes, peak, before).atMostOver(constantMemory),
		},
		method: fmt.Sprintf("Median (range) of %d interleaved transfers of %d MiB. nginx streams both ways, with buffers of 256 KiB.\n"+
			"Memory is RssAnon, read every %s.", opts.rounds, opts.bulkMiB, memoryEvery),
	}, nil
}

func (t *transfer) round(ctx context.Context, mib int) error {
	v, err := dial(ctx, t.through.addr, transferPatience)
	if err != nil {
		return err
	}
	defer func() { _ = v.Close() }()
	before, err := t.through.cpuSeconds()
	if err != nil {
		return err
	}
	size, began := int64(mib)<<20, time.Now()
	if moved, err := t.move(v, size); err != nil || moved != size {
		return errors.Join(fmt.Errorf("%d of %d bytes passed through %s", moved, size, t.through.name), err)
	}
	t.speeds = append(t.speeds, float64(mib)/time.Since(began).Seconds())
	after, err := t.through.cpuSeconds()
	t.costs = append(t.costs, (after-before)*1e3)
	return err
}

func download(v *visitor, size int64) (int64, error) {
	if _, err := v.Write(wire.GetPath(appHost, fmt.Sprint("/bytes/", size))); err != nil {
		return 0, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(v), nil)
	if err != nil {
		return 0, err
	}
	return wire.Drain(resp.Body)
}

func upload(v *visitor, size int64) (arrived int64, err error) {
	_, err = fmt.Fprintf(v, "PUT /bytes HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", appHost, size)
	if err = errors.Join(err, wire.Pour(v, size)); err != nil {
		return 0, err
	}
	_, body, err := v.responses.Next()
	if err == nil {
		_, err = fmt.Sscan(string(body), &arrived)
	}
	return arrived, err
}

// watchMemory returns a process's anonymous memory in MiB before some work, and its peak during the work.
func watchMemory(ctx context.Context, pid int, work func() error) (before, peak float64, err error) {
	if before, err = anonymousMiB(pid); err != nil {
		return 0, 0, err
	}
	peak = before
	working, done := context.WithCancel(ctx)
	var watcher errgroup.Group
	watcher.Go(func() error {
		for wait.For(working, memoryEvery) == nil {
			now, err := anonymousMiB(pid)
			if err != nil {
				return err
			}
			peak = max(peak, now)
		}
		return nil
	})
	err = work()
	done()
	err = errors.Join(err, watcher.Wait())
	return before, peak, err
}
