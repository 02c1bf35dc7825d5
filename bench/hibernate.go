package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// hibernatesSoon leaves time for a visit between the nap and the hibernation.
	hibernatesSoon = "sleep.nap = '20ms'\nsleep.hibernate = '600ms'\nsleep.idle = '24h'\n"
	// learningTime is ample for an instance that has just hibernated to learn its working set.
	learningTime = 4 * time.Second
	// resumesPerRound is how many plain resumes each round has. Slower kinds of wake get one sample a round.
	resumesPerRound = 10
	longSleep       = time.Minute
	longSleeps      = 3
)

// hibernator is a shop that is deployed twice: to nap and hibernate, and to sleep.
type hibernator struct {
	shop
	node           *node
	frozen, asleep name.Instance

	awakeMiB, hibernatingMiB float64
	// These are milliseconds to the first byte.
	first, cold, awake, napping, resumed, unprefetched, unrecorded, saturated, afterLong series
}

func hibernate(ctx context.Context, l *lab, opts options) (report, error) {
	if os.Geteuid() != 0 {
		return report{measures: []measure{notMeasured("it needs root")}}, nil
	}
	n, err := l.newNodeWithSwap(ctx, 2<<30)
	if err == nil {
		err = n.Start()
	}
	if err != nil {
		return report{}, err
	}
	var all []*hibernator
	var measures []measure
	for _, s := range shops {
		switch {
		case opts.only != "" && !strings.EqualFold(opts.only, s.title):
		case !s.isInstalled():
			measures = append(measures, notMeasured(s.title+": not installed"))
		default:
			h := &hibernator{shop: s, node: n, frozen: name.Instance(s.project), asleep: name.Instance(s.project + "-cold")}
			if err := h.prepare(ctx); err != nil {
				return report{}, fmt.Errorf("%s: %w", s.title, err)
			}
			all = append(all, h)
		}
	}
	rounds := max(opts.samples/2/resumesPerRound, 1)
	if err := interleave(rounds, all, func(h *hibernator) error { return h.round(ctx) }); err != nil {
		return report{}, err
	}
	for range min(rounds/3, longSleeps) {
		err = errors.Join(err, wait.For(ctx, longSleep))
		for _, h := range all {
			err = errors.Join(err, h.sample(ctx, &h.afterLong, lifecycle.PhaseHibernating, "/"))
		}
	}
	for _, h := range all {
		measures = append(measures, h.measures()...)
	}
	if err == nil && opts.chart != "" {
		err = os.WriteFile(opts.chart, hibernationChart(all), 0o644)
	}
	return report{baseline: "baseline", measures: measures, method: fmt.Sprintf(
		"%d interleaved rounds, each with %d resumes and one sample of every other kind; times are to the first byte, on a new connection.\n"+
			"Memory is the cgroup's charge, with the runtime's pages in the page cache, whoever is charged for those.", rounds, resumesPerRound)}, err
}

// prepare deploys the shop, and measures its memory and its first resume. That comes
// before any cold start, which would put the runtime back in the page cache.
func (h *hibernator) prepare(ctx context.Context) error {
	n := h.node
	if slices.Contains(h.needs, "/usr/bin/redis-server") {
		if err := n.deployProject("redis", "redis", ""); err != nil {
			return err
		}
	}
	if err := n.deployProject(h.project, h.frozen.App(), hibernatesSoon); err != nil {
		return err
	}
	_, err := n.browse(ctx, h.frozen, "/report") // Tomcat compiles a page when it is first asked for.
	runtime, failure := n.startUncached(ctx, h.frozen)
	if err = errors.Join(err, failure, h.warmUp(ctx)); err != nil {
		return err
	}
	if h.awakeMiB, err = n.residentMiB(h.frozen, runtime); err != nil {
		return err
	}
	err = errors.Join(n.awaitPhase(ctx, h.frozen, lifecycle.PhaseHibernating), wait.For(ctx, learningTime), h.sample(ctx, &h.first, lifecycle.PhaseHibernating, "/"))
	for range resumesPerRound {
		err = errors.Join(err, h.sample(ctx, new(series), lifecycle.PhaseHibernating, "/"))
	}
	if err = errors.Join(err, n.awaitPhase(ctx, h.frozen, lifecycle.PhaseHibernating)); err != nil {
		return err
	}
	if h.hibernatingMiB, err = n.residentMiB(h.frozen, runtime); err != nil {
		return err
	}
	return errors.Join(n.deployProject(h.project, h.asleep.App(), ""), n.sleep(ctx, h.asleep))
}

// round takes samples of each kind. The first cold start only brings back the files that a hibernation has dropped from the
// page cache. The resume after it is dropped too, since it finds those files there.
func (h *hibernator) round(ctx context.Context) error {
	const hibernating = lifecycle.PhaseHibernating
	steps := []func() error{
		func() error { return h.sampleCold(ctx, new(series)) },
		func() error { return h.sampleCold(ctx, &h.cold) },
		func() error { return h.sample(ctx, new(series), hibernating, "/") },
		func() error { return h.warmUp(ctx) },
		func() error { return h.sample(ctx, &h.napping, lifecycle.PhaseNapping, "/") },
		func() error { return h.sampleNow(ctx, &h.awake, h.frozen, "/") },
		func() error { return h.sampleUnlearning(ctx, &h.unprefetched, "/", false) },
		func() error { return h.sampleUnlearning(ctx, &h.unrecorded, "/report", true) },
		func() error { return h.sampleSaturated(ctx) },
	}
	for range resumesPerRound {
		steps = append(steps, func() error { return h.sample(ctx, &h.resumed, hibernating, "/") })
	}
	steps = append(steps, func() error { return h.node.awaitPhase(ctx, h.frozen, hibernating) })
	for _, step := range steps {
		if err := step(); err != nil {
			return fmt.Errorf("%s: %w", h.title, err)
		}
	}
	return nil
}

// warmUp makes enough requests to reach every worker.
func (h *hibernator) warmUp(ctx context.Context) error {
	for range 20 {
		if _, err := h.node.browse(ctx, h.frozen, "/"); err != nil {
			return err
		}
	}
	return nil
}

func (h *hibernator) sample(ctx context.Context, into *series, phase lifecycle.Phase, path string) error {
	if err := errors.Join(h.node.awaitPhase(ctx, h.frozen, phase), wait.For(ctx, quiet)); err != nil {
		return err
	}
	return h.sampleNow(ctx, into, h.frozen, path)
}

func (h *hibernator) sampleNow(ctx context.Context, into *series, instance name.Instance, path string) error {
	took, err := h.node.browse(ctx, instance, path)
	*into = append(*into, took.Seconds()*1e3)
	return err
}

func (h *hibernator) sampleCold(ctx context.Context, into *series) error {
	return errors.Join(h.sampleNow(ctx, into, h.asleep, "/"), h.node.sleep(ctx, h.asleep))
}

// sampleUnlearning samples a resume, with the recorded working set or with none, and then takes back what the node has learned from it.
func (h *hibernator) sampleUnlearning(ctx context.Context, into *series, path string, prefetches bool) error {
	launch, _, err := h.node.serverOf(h.frozen)
	if err = errors.Join(err, h.node.awaitPhase(ctx, h.frozen, lifecycle.PhaseHibernating)); err != nil {
		return err
	}
	set, saved := filepath.Join(launch, runner.WorkingSetDir), filepath.Join(launch, "saved")
	err = os.Rename(set, saved)
	if prefetches {
		err = errors.Join(err, os.CopyFS(set, os.DirFS(saved)))
	}
	return errors.Join(err, h.sample(ctx, into, lifecycle.PhaseHibernating, path),
		h.node.awaitPhase(ctx, h.frozen, lifecycle.PhaseHibernating), os.RemoveAll(set), os.Rename(saved, set))
}

// sampleSaturated samples a resume while other programs keep every core busy.
func (h *hibernator) sampleSaturated(ctx context.Context) error {
	if err := h.node.awaitPhase(ctx, h.frozen, lifecycle.PhaseHibernating); err != nil {
		return err
	}
	spinning, stop := context.WithCancel(ctx)
	var spinners sync.WaitGroup
	for range runtime.NumCPU() {
		spinners.Go(func() { spin(spinning) })
	}
	defer spinners.Wait()
	defer stop()
	return h.sample(ctx, &h.saturated, lifecycle.PhaseHibernating, "/")
}

func (h *hibernator) measures() []measure {
	sooner := func(what string, figures, baselines series) measure {
		if len(figures) == 0 {
			return notMeasured(h.title + ": " + what)
		}
		m := compareMedians(h.title+": "+what, milliseconds, figures, baselines)
		m.comparison = times.format(m.baseline/m.figure) + " sooner"
		return m
	}
	memory := compare(h.title+": memory, beside awake", mebibytes, h.hibernatingMiB, h.awakeMiB)
	return []measure{
		memory.shareAtMost(5),
		sooner("resume, beside a cold start", h.resumed, h.cold).soonerBy(h.speedUp),
		sooner("resume, beside no prefetch", h.resumed, h.unprefetched).soonerBy(2),
		compare(h.title+": resume's p99, beside its median", milliseconds, h.resumed.p99(), h.resumed.median()).ratioAtMost(3),
		sooner("first resume, beside a cold start", h.first, h.cold),
		sooner("after a minute, likewise", h.afterLong, h.cold),
		sooner("a URL not recorded, likewise", h.unrecorded, h.cold),
		sooner("saturated cores, likewise", h.saturated, h.cold),
		compareTypical(h.title+": nap, beside awake", h.napping, h.awake),
	}
}
