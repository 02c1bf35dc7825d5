package control

import (
	"context"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// Savings compares the memory in use with what it would take to keep every instance awake.
type Savings struct {
	InUseBytes int64 `json:"in_use_bytes"`
	// AlwaysOnBytes leaves out the sleeping instances of apps that have never been
	// measured. Unmeasured counts those instances.
	AlwaysOnBytes int64        `json:"always_on_bytes"`
	Unmeasured    int          `json:"unmeasured"`
	Apps          []AppSavings `json:"apps"`
	Incomplete    []string     `json:"incomplete"` // why some instances are left out
}

// Saved returns the bytes that sleep saves now.
func (s Savings) Saved() int64 { return s.AlwaysOnBytes - s.InUseBytes }

// SavedPercent returns the saving as a percentage of AlwaysOnBytes, rounded down.
func (s Savings) SavedPercent() int64 { return 100 * s.Saved() / max(s.AlwaysOnBytes, 1) }

// AppSavings is one app's part of [Savings]. Instances that are stopped, down or run nothing are left out.
type AppSavings struct {
	App        name.App `json:"app"`
	Instances  int      `json:"instances"`
	Running    int      `json:"running"`
	InUseBytes int64    `json:"in_use_bytes"`
	// EachBytes is what an awake instance has been measured to take.
	EachBytes     *int64 `json:"each_bytes"`
	AlwaysOnBytes *int64 `json:"always_on_bytes"`
}

// Savings reports the memory that sleep saves, over the instances that the caller may see.
func (c *Control) Savings(ctx context.Context) Savings {
	return c.surveyActivity(ctx).savings(c.visible(ctx, ""))
}

// visibleApp is an app's instances, in no order.
type visibleApp struct {
	app       name.App
	instances []*catalog.Instance
}

// visible returns the instances that the caller may see, by app. Unless only is
// empty, it returns just that app's.
func (c *Control) visible(ctx context.Context, only name.App) (all []visibleApp) {
	caller := CallerOf(ctx)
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
	Active     []supervisor.Activity   `json:"active"`
	InUse      map[name.Instance]int64 `json:"in_use"`
	Footprints map[name.App]int64      `json:"footprints"`
}

func (c *Control) ownActivity(context.Context, none) (nodeActivity, error) {
	return nodeActivity{Active: c.cfg.Supervisor.Activities(), InUse: c.cfg.Meter.InUse(), Footprints: c.cfg.Meter.Footprints()}, nil
}

// activity combines the reports of all nodes.
type activity struct {
	catalog    *catalog.Catalog
	phases     map[name.Instance]lifecycle.Phase
	inUse      map[name.Instance]int64
	footprints map[name.App][]int64 // one figure for each node that has measured the app
	silent     map[name.ID]error
}

func (c *Control) surveyActivity(ctx context.Context) activity {
	all := activity{
		catalog: c.cfg.Catalog, phases: make(map[name.Instance]lifecycle.Phase), inUse: make(map[name.Instance]int64),
		footprints: make(map[name.App][]int64), silent: make(map[name.ID]error),
	}
	for _, reply := range c.calls.activity.CallAll(ctx, c.everyNode(), none{}) {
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
	}
	return all
}

// phaseOf returns an instance's phase. It reports a parked instance as asleep.
func (a activity) phaseOf(i *catalog.Instance) lifecycle.Phase {
	switch phase, active := a.phases[i.Name]; {
	case active:
		return phase
	case a.silent[i.Node] != nil:
		return PhaseUnknown
	case i.Stopped:
		return lifecycle.PhaseStopped
	}
	return lifecycle.PhaseAsleep
}

func (a activity) savings(apps []visibleApp) Savings {
	all := Savings{Apps: []AppSavings{}, Incomplete: []string{}}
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

func (a activity) savingsOf(each visibleApp) AppSavings {
	s, runs := AppSavings{App: each.app}, make(map[name.Channel]bool)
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
		case lifecycle.PhaseStopped, lifecycle.PhaseDown, PhaseUnknown:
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
	return s
}
