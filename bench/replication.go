package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	largeMegabytes = 1080 // a little over 1 GiB
	padMegabytes   = largeMegabytes / 10
	// steadyRate is how many commits a second an app makes while the work of replicating is measured.
	steadyRate = 200
	// turns is how often the apps with and without replication take turns at writing flat out.
	turns = 4
	// lull comes before each turn, since a sudden burst is the hardest to follow.
	lull      = 3 * time.Second
	lagSample = 50 * time.Millisecond
)

func replication(ctx context.Context, l *lab, opts options) (report, error) {
	ledger, err := l.build(ctx, "e2e/testapp/ledger")
	if err != nil {
		return report{}, err
	}
	n, server, err := l.startNodeOnS3(ctx)
	if err != nil {
		return report{}, err
	}
	result := report{baseline: "baseline", method: fmt.Sprintf(
		"Each commit adds a row of 200 random bytes under a random key, with synchronous=NORMAL. The S3 server is versitygw, on this machine.\n"+
			"Rates and lags: %d connections for %s, in turns with the same app without replication. The lag is sampled every %s.\n"+
			"Work: %d commits a second for %s, with %d MB against %d MB. Processor time is the node's and the agent's.",
		connections, opts.writing, lagSample, steadyRate, opts.writing, largeMegabytes, padMegabytes)}
	for _, mode := range []string{"wal", "delete"} {
		w := writers{node: n, objects: server.Dir, ledger: ledger, mode: mode, duration: opts.writing}
		measures, err := w.measure(ctx)
		if err != nil {
			return report{}, fmt.Errorf("journal mode %s: %w", mode, err)
		}
		result.measures = append(result.measures, measures...)
	}
	return result, nil
}

// writers are apps that write to SQLite in one journal mode. One writes at a time.
type writers struct {
	node     *node
	objects  string // the directory in which the S3 server keeps them
	ledger   string
	mode     string
	duration time.Duration
}

// writer is one app, and what was measured of it.
type writer struct {
	*sleeper
	rates                series // in commits a second
	lags                 series // in seconds
	cpu, kibibytes, puts float64
}

func (w writers) measure(ctx context.Context) (_ []measure, err error) {
	var all []*writer
	defer func() {
		for _, each := range all {
			_, failure := w.node.Run("app", "rm", string(each.app), "--delete-data", "--yes")
			err = errors.Join(err, failure)
		}
	}()
	for _, app := range []struct {
		name      name.App
		settings  string
		megabytes int
	}{{"plain", briefSettle, largeMegabytes}, {"small", replicates, padMegabytes}, {"large", replicates, largeMegabytes}} {
		each, err := w.prepare(ctx, app.name, app.settings, app.megabytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", app.name, err)
		}
		all = append(all, each)
	}
	syscall.Sync() // What has been written so far must not slow the apps' own syncs.
	plain := all[0]
	small := all[1]
	large := all[2]
	for _, step := range []func() error{
		func() error { return w.steadily(ctx, small) },
		func() error { return w.flatOut(ctx, small, w.duration) },
		func() error { return w.node.sleep(ctx, small.app.Default()) },
		func() error { return w.steadily(ctx, large) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for range turns {
		if err := errors.Join(w.flatOut(ctx, plain, w.duration/turns), w.flatOut(ctx, large, w.duration/turns)); err != nil {
			return nil, err
		}
	}
	return w.compare(plain, small, large)
}

func (w writers) compare(plain, small, large *writer) ([]measure, error) {
	label := func(what string) string { return w.mode + ": " + what }
	rate := compareMedians(label("commits a second, 1 GiB"), count, large.rates, plain.rates)
	rate.figure, rate.baseline = large.rates.mean(), plain.rates.mean() // A median would hide the turns that have a merge.
	rate.comparison = times.format(rate.figure / rate.baseline)
	measures := []measure{
		rate.ratioAtLeast(0.9),
		alone(label("lag, p99, 1 GiB"), seconds, large.lags.p99()).under(2),
		alone(label("lag, p99, a tenth of that"), seconds, small.lags.p99()),
		compare(label("work at 10x: processor"), percent, large.cpu, small.cpu).ratioAtMost(2),
		compare(label("work at 10x: KiB sent a second"), count, large.kibibytes, small.kibibytes).ratioAtMost(2),
		alone(label("PUTs a second"), fraction, small.puts).atMost(1.1),
	}
	for _, agent := range w.agents() { // Only WAL mode needs one.
		used, err := anonymousMiB(agent)
		if err != nil {
			return nil, err
		}
		measures = append(measures, alone(label("the agent's own memory"), mebibytes, used).atMost(10))
	}
	return measures, nil
}

// prepare returns an app that sleeps, with a database of that size.
func (w writers) prepare(ctx context.Context, app name.App, settings string, megabytes int) (*writer, error) {
	env := fmt.Sprintf("sleep.idle = '1h'\nenv = {JOURNAL_MODE = %q, SYNCHRONOUS = 'normal', ANSWER = %q}\n", w.mode, wire.Page)
	s := &sleeper{node: w.node, app: app, settings: settings}
	if err := w.node.deploy(app, w.ledger, settings+env); err != nil {
		return nil, err
	}
	for range megabytes / padMegabytes {
		if err := s.call(ctx, http.MethodPost, fmt.Sprint("/pad?mb=", padMegabytes), ""); err != nil {
			return nil, err
		}
	}
	_, err := w.node.Run("sleep", string(app))
	return &writer{sleeper: s}, err
}

// settle wakes an app, and returns once the bucket has all that it has written.
func (w writers) settle(ctx context.Context, s *writer) error {
	if err := s.call(ctx, http.MethodPut, "/row", wire.Page); err != nil || s.settings != replicates {
		return err
	}
	return w.awaitStream(ctx, s.app)
}

// lag returns NaN while the node does not know it.
func (w writers) lag(ctx context.Context, app name.App) (float64, error) {
	status, err := w.node.api.Status(ctx, app.Default())
	if err != nil || status.Replication == nil || status.Replication.LagMS == nil {
		return math.NaN(), err
	}
	return float64(*status.Replication.LagMS) / 1e3, nil
}

// awaitStream returns once the bucket has all that has been written so far.
func (w writers) awaitStream(ctx context.Context, app name.App) error {
	ctx, cancel := context.WithTimeout(ctx, 4*waitTimeout)
	defer cancel()
	for began := time.Now(); ; {
		since := time.Since(began).Seconds()
		if lag, err := w.lag(ctx, app); err != nil || lag < since {
			return err
		}
		if err := wait.For(ctx, lagSample); err != nil {
			return err
		}
	}
}

// flatOut returns once the bucket has what the app wrote, so that the next app does not pay for that.
func (w writers) flatOut(ctx context.Context, s *writer, d time.Duration) error {
	if err := errors.Join(w.settle(ctx, s), wait.For(ctx, lull)); err != nil {
		return err
	}
	var sampling errgroup.Group
	loaded, stop := context.WithCancel(ctx)
	sampling.Go(func() error {
		for wait.For(loaded, lagSample) == nil {
			lag, err := w.lag(ctx, s.app)
			if err != nil {
				return err
			}
			s.lags = append(s.lags, lag)
		}
		return nil
	})
	commits, took, err := load(ctx, w.node.Addr, [][]byte{wire.Put(s.host(), "/row")}, d)
	stop()
	s.rates = append(s.rates, float64(commits)/took.Seconds())
	return errors.Join(err, sampling.Wait(), w.settle(ctx, s))
}

func (w writers) steadily(ctx context.Context, s *writer) error {
	if err := w.settle(ctx, s); err != nil {
		return err
	}
	v, err := dial(ctx, w.node.Addr, w.duration+waitTimeout)
	if err != nil {
		return err
	}
	defer func() { _ = v.Close() }()
	cpuBefore, began := w.cpuSeconds(), time.Now()
	for tick := time.Tick(time.Second / steadyRate); time.Since(began) < w.duration; <-tick {
		if err := v.exchange(wire.Put(s.host(), "/row")); err != nil {
			return err
		}
	}
	took := time.Since(began).Seconds()
	s.cpu = 100 * (w.cpuSeconds() - cpuBefore) / took
	// A stream deletes nothing in its first five minutes, so all that it has sent is still there.
	return filepath.Walk(filepath.Join(w.objects, "instances"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() && info.ModTime().After(began) {
			s.puts += 1 / took
			s.kibibytes += float64(info.Size()) / 1024 / took
		}
		return err
	})
}

func (w writers) agents() (pids []int) {
	for _, pid := range children(w.node.PID()) {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(args), "stream-agent") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (w writers) cpuSeconds() (sum float64) {
	for _, pid := range append(w.agents(), w.node.PID()) {
		used, _ := cpuSeconds(pid) // An agent may have gone.
		sum += used
	}
	return sum
}
