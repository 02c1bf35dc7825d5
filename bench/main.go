// Command bench measures the shipped binary against its speed targets, each
// figure beside a baseline from the same run.
//
//	go run ./bench [FLAG...] [NAME...]
//
// A failed request is an error. A missed target is only reported, since it may
// say more about the machine than about torpor.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// benchmark is one subject of measurement. Whatever run starts or makes, it
// gets from the lab, which clears it away.
type benchmark struct {
	name, about string
	run         func(context.Context, *lab, options) (report, error)
}

var benchmarks = []benchmark{
	{"warm", "requests to an app that is awake", warm},
	{"wake", "the first request to an app that sleeps", wake},
	{"sleepers", "the cost of many sleeping instances", sleepers},
	{"ticks", "how late a timer reaches an app that is awake", ticks},
	{"timers", "the cost of many armed timers", timers},
	{"cron", "many sleeping tenants on one cron minute", cron},
}

// options say how much to measure.
type options struct {
	rounds, samples, instances, tenants int
	duration, idle                      time.Duration
}

func main() {
	var opts options
	flag.IntVar(&opts.rounds, "rounds", 7, "warm: rounds for each proxy")
	flag.DurationVar(&opts.duration, "duration", 3*time.Second, "warm: the length of a round")
	flag.IntVar(&opts.samples, "samples", 200, "wake, ticks: samples of each kind")
	flag.IntVar(&opts.instances, "instances", 100_000, "sleepers, timers: instances to import")
	flag.DurationVar(&opts.idle, "idle", 20*time.Second, "sleepers, timers: the length of the idle stretch")
	flag.IntVar(&opts.tenants, "tenants", 10_000, "cron: instances that share the minute")
	flag.Usage = usage
	flag.Parse()

	if err := run(flag.Args(), opts); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprint(os.Stderr, "Usage: go run ./bench [FLAG...] [NAME...]\n\nBenchmarks (default: all):\n")
	for _, b := range benchmarks {
		fmt.Fprintf(os.Stderr, "  %-10s%s\n", b.name, b.about)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
}

func run(names []string, opts options) error {
	if min(opts.rounds, opts.samples, opts.instances, opts.tenants) <= 0 || min(opts.duration, opts.idle) <= 0 {
		return errors.New("every count and duration must be above zero")
	}
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	fmt.Println(hardware())
	for _, b := range chosen {
		fmt.Printf("\n%s: %s\n", b.name, b.about)
		result, err := b.runInLab(ctx, opts)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
		if err := result.write(os.Stdout); err != nil {
			return err
		}
	}
	return nil
}

// choose returns the benchmarks that are named, or all if none is.
func choose(names []string) ([]benchmark, error) {
	if len(names) == 0 {
		return benchmarks, nil
	}
	var chosen []benchmark
	for _, name := range names {
		i := slices.IndexFunc(benchmarks, func(b benchmark) bool { return b.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no benchmark %q; -help lists them, and flags go before names", name)
		}
		chosen = append(chosen, benchmarks[i])
	}
	return chosen, nil
}

func (b benchmark) runInLab(ctx context.Context, opts options) (result report, err error) {
	l, err := newLab()
	if err != nil {
		return report{}, err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	return b.run(ctx, l, opts)
}
