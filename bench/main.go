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
	"strconv"
	"strings"
	"syscall"
	"time"
)

// waitTimeout bounds a wait for something that should take a moment.
const waitTimeout = 30 * time.Second

// benchmark is one subject of measurement. Its run function gets every process
// and file from the lab, which cleans them up.
type benchmark struct {
	name, about string
	run         func(context.Context, *lab, options) (report, error)
}

var benchmarks = []benchmark{
	{"warm", "requests to an app that is awake", warm},
	{"methods", "GETs and POSTs apart", methods},
	{"bulk", "a large download and upload", bulk},
	{"wake", "the first request to an app that sleeps", wake},
	{"nap", "the first request to an app that naps", nap},
	{"hibernate", "the first request to real apps that hibernate", hibernate},
	{"crowd", "many Django instances in little memory", crowd},
	{"sockets", "quiet WebSockets on an app that hibernates", sockets},
	{"herd", "many sleepers woken at once", herd},
	{"parked", "the first request to an app whose data is in the bucket", parked},
	{"replication", "an app that writes to SQLite, with replication and without", replication},
	{"durable", "responses that wait for the bucket", durable},
	{"sleepers", "the cost of many sleeping instances", sleepers},
	{"idle", "the cost of a node whose few apps sleep", idle},
	{"ticks", "how late a timer reaches an app that is awake", ticks},
	{"timers", "the cost of many armed timers", timers},
	{"cron", "many sleeping tenants on one cron minute", cron},
	{"swaps", "deploys under load", swaps},
	{"promote", "a promotion to many sleeping instances", promote},
	{"push", "what a git push of one changed file sends", gitPush},
	{"container", "a container's wake", containerWake},
	{"compose", "a Compose project's wake, and a deploy that changes nothing", composeProject},
	{"tenants", "kept paths, and a new tenant's first request", tenants},
	{"static", "a small static file", staticFiles},
	{"tcp", "a published TCP port", tcpPort},
	{"tls", "requests over TLS", tlsRequests},
	{"access", "the cost of access rules", accessRules},
	{"routes", "the cost of path routes and of the ignore sets", pathRoutes},
	{"overrides", "what settings cost the sleepers that have none of their own", overrides},
	{"robots", "a day of scanners, crawlers and monitors, on fake time", robotsDay},
	{"usage", "the cost of counting a request", usageCost},
	{"upgrades", "replacing the node under load", upgrades},
	{"console", "the overview of many instances, and what watching costs", console},
	{"forward", "a request through another node's edge", forwarded},
	{"moves", "moves under load, and failover", moves},
	{"cluster", "many sleeping instances on three nodes", clusterOfSleepers},
}

// options say how much to measure.
type options struct {
	rounds, samples, instances, tenants, swaps int
	duration, idle, writing, visiting          time.Duration
	herd, bulkMiB                              int
	sizes                                      []int  // if any, in place of instances for sleepers
	chart                                      string // a file, or empty for no chart
	only                                       string // the one app to measure, or empty for all
	baseline                                   string // another torpor binary, or empty for none
}

func main() {
	var opts options
	flag.IntVar(&opts.rounds, "rounds", 7, "warm, methods, bulk, herd, durable, static, tcp, tls, access, routes, usage: rounds for each contender; robots: days")
	flag.DurationVar(&opts.duration, "duration", 2*time.Second, "warm, methods, durable, static, tcp, tls, access, routes, usage: the length of a round")
	flag.IntVar(&opts.samples, "samples", 200, "wake, nap, durable, sleepers, ticks, tenants: samples of each kind; Python, Node and hibernate take half, container and parked take a fifth")
	flag.IntVar(&opts.instances, "instances", 100_000, "sleepers, overrides, timers, promote: instances to import")
	flag.DurationVar(&opts.idle, "idle", 40*time.Second, "sleepers, idle, timers: the length of the idle stretch")
	flag.DurationVar(&opts.writing, "writing", 40*time.Second, "replication: how long each app writes steadily, and then flat out")
	flag.IntVar(&opts.tenants, "tenants", 10_000, "cron: instances that share the minute")
	flag.IntVar(&opts.swaps, "swaps", 100, "swaps: how many of each kind")
	flag.IntVar(&opts.herd, "herd", 200, "herd, crowd: how many instances")
	flag.DurationVar(&opts.visiting, "visiting", 10*time.Minute, "crowd: how long the visits go on")
	flag.IntVar(&opts.bulkMiB, "mib", 1024, "bulk: the size of a transfer, in MiB")
	flag.Func("sizes", "sleepers: several `counts` of instances to compare, such as 10000,100000,1000000", opts.setSizes)
	flag.StringVar(&opts.chart, "chart", "", "warm, hibernate: write an SVG chart to this `file`")
	flag.StringVar(&opts.baseline, "baseline", "", "methods: compare with the torpor binary in this `file`")
	flag.StringVar(&opts.only, "only", "", "hibernate: measure only this `app`: Django, Rails, Node or Tomcat")
	flag.Usage = printHelp
	flag.Parse()

	if err := run(flag.Args(), opts); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o *options) setSizes(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < 2 {
			return fmt.Errorf("%q is not a count above one", text)
		}
		o.sizes = append(o.sizes, size)
	}
	return nil
}

func printHelp() {
	fmt.Fprint(os.Stderr, "Usage: go run ./bench [FLAG...] [NAME...]\n\nBenchmarks (default: all):\n")
	for _, b := range benchmarks {
		fmt.Fprintf(os.Stderr, "  %-13s%s\n", b.name, b.about)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
}

func run(names []string, opts options) error {
	if min(opts.rounds, opts.samples, opts.instances, opts.tenants, opts.swaps, opts.herd, opts.bulkMiB) <= 0 || min(opts.duration, opts.idle, opts.writing, opts.visiting) <= 0 {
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
		}
		if err != nil {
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
