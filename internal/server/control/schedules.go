package control

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Timer is one of an instance's timers, with its recent runs.
type Timer struct {
	Name       string            `json:"name"`
	Kind       journal.TimerKind `json:"kind"`
	Spec       *string           `json:"spec"`
	Timezone   *string           `json:"timezone"`
	Path       *string           `json:"path"`
	Command    *string           `json:"command"`
	NextAt     time.Time         `json:"next_at"`
	LastAt     *time.Time        `json:"last_at"`
	LastStatus *int              `json:"last_status"`
	LastMS     *int64            `json:"last_ms"`
	Attempts   int               `json:"attempts"` // deliveries tried so far for the pending occurrence
	KeepsAwake bool              `json:"holds_awake"`
	Runs       []journal.Run     `json:"runs"` // newest first
}

// Timers is an instance's timers, soonest first.
type Timers struct {
	Timers   []Timer  `json:"timers"`
	Warnings []string `json:"warnings"`
}

// Timers lists an instance's schedules, once timers and alarm.
func (c *Control) Timers(ctx context.Context, n name.Instance) (Timers, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return Timers{}, err
	}
	armed := c.cfg.Timers.List(r.ID)
	runs, err := c.cfg.Journal.Runs(ctx, r.ID)
	if err != nil {
		return Timers{}, err
	}
	m := r.Release.Manifest
	list := Timers{Timers: []Timer{}, Warnings: append([]string{}, m.Warnings()...)}
	for _, a := range armed {
		t := Timer{Name: a.Name, Kind: a.Kind, Path: orNull(a.Path), NextAt: time.UnixMilli(a.Next).UTC(), Attempts: a.Attempts}
		if declared := m.Schedule(a.Name); declared != nil && a.Kind == journal.Schedule {
			t.Spec = new(declared.Spec.String())
			t.Timezone = orNull(declared.Timezone)
			t.KeepsAwake = m.KeepsAwake(declared)
			t.Path, t.Command = orNull(declared.Path), orNull(declared.Command.String())
		}
		t.Runs = slices.DeleteFunc(append([]journal.Run{}, runs...), func(run journal.Run) bool { return run.Kind != a.Kind || run.Name != a.Name })
		if len(t.Runs) > 0 {
			t.LastAt = &t.Runs[0].At
			t.LastStatus = t.Runs[0].Status
			t.LastMS = &t.Runs[0].MS
		}
		list.Timers = append(list.Timers, t)
	}
	return list, nil
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// RunSchedule runs a schedule now, in addition to its usual times, and waits for the outcome.
func (c *Control) RunSchedule(n name.Instance, schedule string) (journal.Run, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return journal.Run{}, err
	}
	return c.cfg.Timers.RunNow(r, schedule, c.cfg.Supervisor)
}

// Exec runs a command beside an instance, with the given standard files, until it or ctx ends.
func (c *Control) Exec(ctx context.Context, n name.Instance, args []string, stdio [3]*os.File) (runner.Exit, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return runner.Exit{}, err
	}
	if len(args) == 0 || args[0] == "" {
		return runner.Exit{}, fault.Invalid.Errorf("give a command to run")
	}
	exit, err := c.cfg.Supervisor.Exec(ctx, r, args, stdio)
	if err != nil {
		err = cmp.Or(c.explain(r, err), err)
	}
	return exit, err
}
