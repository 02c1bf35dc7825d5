package status

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// Savings reports the memory that sleep saves, over the instances that the caller may see.
func (c *Controller) Savings(ctx context.Context) types.Savings {
	return c.surveyActivity(ctx).savings(c.visible(ctx, ""))
}

// visibleApp is an app's instances, in no order.
type visibleApp struct {
	app       name.App
	instances []*catalog.Instance
}

// visible returns the instances that the caller may see, by app. Unless only is
// empty, it returns just that app's.
func (c *Controller) visible(ctx context.Context, only name.App) (all []visibleApp) {
	caller := auth.CallerOf(ctx)
	for _, app := range c.cfg.Catalog.Apps() {
		if only != "" && app != only || !caller.Names(app) {
			continue
		}
		instances := c.cfg.Catalog.Instances(app)
		if caller.Previews {
			instances = slices.DeleteFunc(instances, func(i *catalog.Instance) bool { return !i.IsPreview() })
		}
		if len(instances) > 0 {
			all = append(all, visibleApp{app: app, instances: instances})
		}
	}
	return all
}

// nodeActivity is what one node reports about its instances that are not asleep, and about their memory.
type nodeActivity struct {
	Active     []supervisor.Activity             `json:"active"`
	InUse      map[name.Instance]int64           `json:"in_use"`
	Footprints map[name.App]int64                `json:"footprints"`
	WakeTimes  map[name.App]supervisor.WakeTimes `json:"wake_times"`
}

func (c *Controller) ownActivity(context.Context, rpc.None) (nodeActivity, error) {
	return nodeActivity{
		Active: c.cfg.Supervisor.Activities(), InUse: c.cfg.Meter.InUse(), Footprints: c.cfg.Meter.Footprints(), WakeTimes: c.cfg.Supervisor.WakeTimes(),
	}, nil
}

// activity combines the reports of all nodes.
type activity struct {
	catalog    *catalog.Catalog
	phases     map[name.Instance]lifecycle.Phase
	inUse      map[name.Instance]int64
	footprints map[name.App][]int64                // one figure for each node that has measured the app
	wakeTimes  map[name.App][]supervisor.WakeTimes // likewise
	silent     map[name.ID]error
}

func (c *Controller) surveyActivity(ctx context.Context) activity {
	all := activity{
		catalog: c.cfg.Catalog, phases: make(map[name.Instance]lifecycle.Phase), inUse: make(map[name.Instance]int64),
		footprints: make(map[name.App][]int64), wakeTimes: make(map[name.App][]supervisor.WakeTimes), silent: make(map[name.ID]error),
	}
	for _, reply := range c.calls.activity.CallAll(ctx, c.cfg.Lookup.EveryNode(), rpc.None{}) {
		maps.Copy(all.inUse, reply.Answer.InUse)
		if reply.Err != nil {
			all.silent[reply.Node] = reply.Err
		}
		for _, a := range reply.Answer.Active {
			all.phases[a.Instance] = a.Phase
		}
		for app, bytes := range reply.Answer.Footprints {
			all.footprints[app] = append(all.footprints[app], bytes)
		}
		for app, times := range reply.Answer.WakeTimes {
			all.wakeTimes[app] = append(all.wakeTimes[app], times)
		}
	}
	return all
}

// phaseOf returns an instance's phase. It reports a parked instance as asleep.
func (a activity) phaseOf(i *catalog.Instance) lifecycle.Phase {
	switch phase, active := a.phases[i.Name]; {
	case active:
		return phase
	case a.silent[i.Node] != nil:
		return types.PhaseUnknown
	case i.Stopped:
		return lifecycle.PhaseStopped
	}
	return lifecycle.PhaseAsleep
}

func (a activity) savings(apps []visibleApp) types.Savings {
	all := types.Savings{Apps: []types.AppSavings{}, Incomplete: []string{}}
	for _, each := range apps {
		s := a.savingsOf(each)
		all.InUseBytes += s.InUseBytes
		if s.AlwaysOnBytes != nil {
			all.AlwaysOnBytes += *s.AlwaysOnBytes
		} else {
			all.AlwaysOnBytes, all.Unmeasured = all.AlwaysOnBytes+s.InUseBytes, all.Unmeasured+s.Instances-s.Running
		}
		all.Apps = append(all.Apps, s)
	}
	for _, err := range a.silent {
		all.Incomplete = append(all.Incomplete, err.Error())
	}
	slices.Sort(all.Incomplete)
	return all
}

func (a activity) savingsOf(each visibleApp) types.AppSavings {
	s, runs := types.AppSavings{App: each.app}, make(map[name.Channel]bool)
	for channel := range a.catalog.Channels(each.app) {
		release := a.catalog.Installed(each.app, channel)
		runs[channel] = release != nil && (release.Manifest.HasMain() || len(release.Manifest.Workers) > 0)
	}
	var footprint, alwaysOn int64
	measured := a.footprints[each.app]
	for _, bytes := range measured {
		footprint += bytes / int64(len(measured))
	}
	for _, i := range each.instances {
		bytes := a.inUse[i.Name]
		switch a.phaseOf(i) {
		case lifecycle.PhaseAsleep, lifecycle.PhaseParked:
			if runs[i.Channel] { // A sleeping instance may still use memory, for workers that never sleep.
				s.Instances, alwaysOn = s.Instances+1, alwaysOn+max(footprint-bytes, 0)
			}
		case lifecycle.PhaseHibernating:
			s.Instances++
			s.Hibernating++
			alwaysOn += max(footprint-bytes, 0)
		case lifecycle.PhaseStopped, lifecycle.PhaseDown, types.PhaseUnknown:
		default:
			if runs[i.Channel] || bytes > 0 {
				s.Instances, s.Running = s.Instances+1, s.Running+1
			}
		}
		s.InUseBytes, alwaysOn = s.InUseBytes+bytes, alwaysOn+bytes
	}
	if len(measured) > 0 {
		s.EachBytes, s.AlwaysOnBytes = &footprint, &alwaysOn
	}
	s.StartMS = a.medianWake(each.app, lifecycle.PhaseAsleep)
	s.ResumeMS = a.medianWake(each.app, lifecycle.PhaseHibernating)
	s.ThawMS = a.medianWake(each.app, lifecycle.PhaseNapping)
	return s
}

// medianWake returns how many milliseconds an app's latest wakes from a phase took, or nil if it has had none.
func (a activity) medianWake(app name.App, from lifecycle.Phase) *float64 {
	var times []time.Duration
	for _, ofNode := range a.wakeTimes[app] {
		times = append(times, ofNode[from]...)
	}
	if len(times) == 0 {
		return nil
	}
	slices.Sort(times)
	return new(float64(times[len(times)/2].Microseconds()) / 1000)
}
