package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// beforeIdle lets the nodes finish the work of their last sleep.
const beforeIdle = 2 * time.Second

// fleet is a node whose instances all sleep, and what has been measured of it.
type fleet struct {
	*node
	size int

	importTime, restartTime         time.Duration
	importedMemory, restartedMemory float64 // MiB
	idleCPU                         float64 // percent of a core
}

func sleepers(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	one, many := &fleet{size: 1}, &fleet{size: opts.instances}
	for _, f := range []*fleet{one, many} {
		if err := f.start(ctx, l, binary, briefSettle); err != nil {
			return report{}, err
		}
	}
	if err := leaveIdle(ctx, opts.idle, one, many); err != nil {
		return report{}, err
	}
	return report{
		baseline: "one instance",
		measures: []measure{
			compare("import", seconds, many.importTime.Seconds(), one.importTime.Seconds()),
			compare("memory after the import", mebibytes, many.importedMemory, one.importedMemory).atMost(150),
			compare("memory after a restart", mebibytes, many.restartedMemory, one.restartedMemory).atMost(150),
			compare("idle CPU, of a core", percent, many.idleCPU, one.idleCPU).under(0.2),
			compare("exec to first response", seconds, many.restartTime.Seconds(), one.restartTime.Seconds()).atMost(3),
		},
		method: fleetMethod(opts),
	}, nil
}

func fleetMethod(opts options) string {
	return fmt.Sprintf("%d instances. Memory is RssAnon. Idle for %s, over which CPU is counted in steps of %s.",
		opts.instances, opts.idle, percent.format(100.0/ticksPerSecond/opts.idle.Seconds()))
}

// start gives f a node, and measures it through an import and a restart.
func (f *fleet) start(ctx context.Context, l *lab, server, settings string) (err error) {
	if f.node, err = l.startNode(ctx, server, settings); err != nil {
		return err
	}
	if err := f.populate(ctx); err != nil {
		return err
	}
	return f.restart(ctx)
}

func tenant(number int) string { return fmt.Sprintf("tenant-%06d", number) }

// populate replaces the app's default instance with imported ones.
func (f *fleet) populate(ctx context.Context) (err error) {
	if _, err := f.api.RemoveInstance(ctx, app.Default(), true); err != nil {
		return err
	}
	list := []byte("name\n")
	for number := 1; number <= f.size; number++ {
		list = fmt.Appendln(list, tenant(number))
	}
	file := filepath.Join(f.Dir, "instances.csv")
	if err := os.WriteFile(file, list, 0o644); err != nil {
		return err
	}
	began := time.Now()
	if _, err := f.Run("instance", "import", string(app), file); err != nil {
		return err
	}
	f.importTime = time.Since(began)
	f.importedMemory, err = anonymousMiB(f.PID())
	return err
}

// restart stops and starts the node, and visits the instance that sorts last,
// which only a node that has read them all can know. It leaves that one asleep.
func (f *fleet) restart(ctx context.Context) error {
	last, err := app.Instance(tenant(f.size))
	if err != nil {
		return err
	}
	if err := f.Stop(); err != nil {
		return err
	}
	began := time.Now()
	if err := f.Start(); err != nil {
		return err
	}
	answered, err := firstByte(ctx, f.Addr, last.Local()+"."+appHost)
	if err != nil {
		return err
	}
	f.restartTime = answered.Sub(began)
	if f.restartedMemory, err = anonymousMiB(f.PID()); err != nil {
		return err
	}
	return f.sleep(ctx, last)
}

// leaveIdle measures the nodes' use of the CPU over one and the same stretch.
func leaveIdle(ctx context.Context, d time.Duration, fleets ...*fleet) (err error) {
	if err := pause(ctx, beforeIdle); err != nil {
		return err
	}
	before := make([]float64, len(fleets))
	for i, f := range fleets {
		if before[i], err = cpuSeconds(f.PID()); err != nil {
			return err
		}
	}
	if err := pause(ctx, d); err != nil {
		return err
	}
	for i, f := range fleets {
		after, err := cpuSeconds(f.PID())
		if err != nil {
			return err
		}
		f.idleCPU = 100 * (after - before[i]) / d.Seconds()
	}
	return nil
}
