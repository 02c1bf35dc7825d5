package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// The target for memory is so many MiB for so many sleepers, and in proportion for more.
const sleepersMiB, sleepersCount = 100, 100_000

// sleepingFleet is a fleet in which every instance has a good release and a schedule.
type sleepingFleet struct {
	fleet
	wakes  stopwatch
	memory float64 // MiB, after the wakes and the idle stretch
}

func sleepers(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	sizes := opts.sizes
	if sizes == nil {
		sizes = []int{opts.instances}
	}
	var (
		all     []*sleepingFleet
		fleets  []*fleet
		watches []*stopwatch
	)
	for _, size := range append([]int{1}, sizes...) {
		d := &sleepingFleet{fleet: fleet{size: size}}
		if err := d.fill(ctx, l, binary); err != nil {
			return report{}, fmt.Errorf("%d instances: %w", size, err)
		}
		all = append(all, d)
		fleets = append(fleets, &d.fleet)
		watches = append(watches, &d.wakes)
	}
	if err := errors.Join(sampleAll(wakeWarmUps, opts.samples, watches...), leaveIdle(ctx, opts.idle, fleets...)); err != nil {
		return report{}, err
	}
	result := report{
		baseline: "one instance",
		method: fmt.Sprintf("Each instance has a good release, and a schedule that is due in six months. %d interleaved wakes of the last.\n%s",
			opts.samples, idleMethod(opts)),
	}
	for i, d := range all {
		if d.memory, err = anonymousMiB(d.PID()); err != nil {
			return report{}, err
		}
		if i > 0 {
			result.measures = append(result.measures, d.beside(all[0], all[i-1])...)
		}
	}
	return result, nil
}

func (d *sleepingFleet) fill(ctx context.Context, l *lab, binary string) error {
	d.wakes = stopwatch{
		name: fmt.Sprint(d.size, " instances"),
		time: func() (time.Duration, error) { return timeWake(ctx, d.node, tenantInstance(d.size)) },
	}
	if err := d.start(ctx, l, binary, noSettle+yearly(time.Now().AddDate(0, 6, 0))); err != nil {
		return err
	}
	if err := d.Stop(); err != nil {
		return err
	}
	if err := d.copyFacts(ctx); err != nil {
		return err
	}
	if err := d.restart(ctx); err != nil {
		return err
	}
	status, err := d.api.Status(ctx, tenantInstance(1))
	if err == nil && status.Good != status.Installed {
		return fmt.Errorf("%s has no good release", status.Instance)
	}
	return errors.Join(err, d.checkArmed(ctx))
}

func (d *sleepingFleet) costEach(one *sleepingFleet) float64 {
	return (d.memory - one.memory) * (1 << 20) / float64(d.size)
}

func (d *sleepingFleet) beside(one, smaller *sleepingFleet) []measure {
	of := func(what string) string { return fmt.Sprintf("%d: %s", d.size, what) }
	limit := sleepersMiB * max(1, float64(d.size)/sleepersCount)
	each := alone(of("which is, for each"), bytesEach, d.costEach(one))
	if smaller != one { // Memory grows linearly if an instance costs no more than it does in the smaller fleet.
		each = compare(of("which is, for each, beside fewer"), bytesEach, d.costEach(one), smaller.costEach(one)).ratioAtMost(1.1)
	}
	return []measure{
		compare(of("memory after a restart"), mebibytes, d.restartedMemory, one.restartedMemory).atMost(limit),
		compare(of("memory at the end"), mebibytes, d.memory, one.memory).atMost(limit),
		each,
		compareMedians(of("wake"), milliseconds, d.wakes.taken, one.wakes.taken).ratioAtMost(1.1),
		compare(of("idle CPU, of a core"), percent, d.idleCPU, one.idleCPU),
		compare(of("import"), seconds, d.importTime.Seconds(), one.importTime.Seconds()),
		compare(of("exec to first response"), seconds, d.restartTime.Seconds(), one.restartTime.Seconds()),
	}
}
