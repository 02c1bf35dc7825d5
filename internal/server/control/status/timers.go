package status

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Timers lists an instance's schedules, once timers and alarm.
func (c *Controller) Timers(ctx context.Context, n name.Instance) (types.Timers, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Timers{}, err
	}
	armed := c.cfg.Timers.List(r.ID)
	runs, err := c.cfg.Journal.Runs(ctx, r.ID)
	if err != nil {
		return types.Timers{}, err
	}
	m := r.Release.Manifest
	list := types.Timers{Timers: []types.Timer{}, Warnings: append([]string{}, m.Warnings()...)}
	for _, a := range armed {
		t := types.Timer{Name: a.Name, Kind: a.Kind, Path: types.StringOrNull(a.Path), NextAt: time.UnixMilli(a.Next).UTC(), Attempts: a.Attempts}
		if declared := m.Schedule(a.Name); declared != nil && a.Kind == journal.Schedule {
			t.Spec = new(declared.Spec.String())
			t.Timezone = types.StringOrNull(declared.Timezone)
			t.KeepsAwake = m.KeepsAwake(declared)
			t.Path, t.Command = types.StringOrNull(declared.Path), types.StringOrNull(declared.Command.String())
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
