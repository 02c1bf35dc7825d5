package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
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

func idleMethod(opts options) string {
	return fmt.Sprintf("Memory is RssAnon. Idle for %s, over which CPU is counted in steps of %s.",
		opts.idle, percent.format(100.0/ticksPerSecond/opts.idle.Seconds()))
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

// tenantInstance returns one of a fleet's instances, counted from 1.
func tenantInstance(number int) name.Instance {
	instance, _ := app.Instance(tenant(number)) // A tenant's name is always valid.
	return instance
}

// hostOf returns the host that an instance has by default.
func hostOf(instance name.Instance) string {
	return strings.TrimPrefix(instance.Local()+"."+string(instance.App())+".localhost", ".")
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

// restart restarts the node, and visits the instance that sorts last. A node can serve that
// instance only once it has read them all. The instance is left asleep.
func (f *fleet) restart(ctx context.Context) error {
	last := tenantInstance(f.size)
	if f.Running() {
		if err := f.Stop(); err != nil {
			return err
		}
	}
	began := time.Now()
	if err := f.Start(); err != nil {
		return err
	}
	answered, err := firstByte(ctx, f.Addr, hostOf(last))
	if err != nil {
		return err
	}
	f.restartTime = answered.Sub(began)
	if f.restartedMemory, err = anonymousMiB(f.PID()); err != nil {
		return err
	}
	return f.sleep(ctx, last)
}

// leaveIdle measures the nodes' CPU use over the same idle period.
func leaveIdle(ctx context.Context, d time.Duration, fleets ...*fleet) (err error) {
	if err := wait.For(ctx, beforeIdle); err != nil {
		return err
	}
	before := make([]float64, len(fleets))
	for i, f := range fleets {
		if before[i], err = cpuSeconds(f.PID()); err != nil {
			return err
		}
	}
	if err := wait.For(ctx, d); err != nil {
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
