package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
)

func describe(called, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("torpor_"+called, help, append([]string{"app"}, labels...), nil)
}

var (
	instances = describe("instances", "The instances that this node has.", "phase")
	waiting   = describe("waiting_requests", "Requests that wait for a wake or a swap.")
	memory    = describe("memory_bytes", "The memory that launches take.")
	footprint = describe("footprint_bytes", "The memory that one awake instance has been measured to take.")
	lag       = describe("replication_lag_seconds", "How far behind the bucket's copy is, for the instance that is furthest behind.")
	troubled  = describe("replication_errors", "Instances whose copy or restore is failing.")
)

var phases = []lifecycle.Phase{
	lifecycle.PhaseAsleep, lifecycle.PhaseWaking, lifecycle.PhaseAwake, lifecycle.PhaseNapping, lifecycle.PhaseHibernating,
	lifecycle.PhaseStopping, lifecycle.PhaseParked, lifecycle.PhaseStopped, lifecycle.PhaseDown,
}

// gauges is a [prometheus.Collector] that reads the node's present state.
type gauges struct{ Config }

func (gauges) Describe(to chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{instances, waiting, memory, footprint, lag, troubled} {
		to <- d
	}
}

func (g gauges) Collect(to chan<- prometheus.Metric) {
	active := make(map[name.Instance]lifecycle.Phase)
	waiters := make(map[name.App]int)
	inUse := make(map[name.App]int64)
	for _, a := range g.Supervisor.Activities() {
		active[a.Instance] = a.Phase
		waiters[a.Instance.App()] += a.Waiting
	}
	for n, bytes := range g.Meter.InUse() {
		inUse[n.App()] += bytes
	}
	footprints, copies := g.Meter.Footprints(), g.Data.Tallies()
	for _, app := range g.deployedApps() {
		set := func(d *prometheus.Desc, value float64, labels ...string) {
			to <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, append([]string{string(app)}, labels...)...)
		}
		counts := g.countPhases(app, active, copies[app].Parked)
		for _, phase := range phases {
			set(instances, float64(counts[phase]), string(phase))
		}
		set(waiting, float64(waiters[app]))
		set(memory, float64(inUse[app]))
		if bytes, measured := footprints[app]; measured {
			set(footprint, float64(bytes))
		}
		if tally, replicates := copies[app]; replicates {
			set(lag, tally.Lag.Seconds())
			set(troubled, float64(tally.Troubled))
		}
	}
}

func (g gauges) countPhases(app name.App, active map[name.Instance]lifecycle.Phase, mayBeParked int) map[lifecycle.Phase]int {
	counts := make(map[lifecycle.Phase]int)
	for _, i := range g.Catalog.Instances(app) {
		switch phase, isActive := active[i.Name]; {
		case isActive:
			counts[phase]++
		case i.Stopped:
			counts[lifecycle.PhaseStopped]++
		case mayBeParked > 0 && g.Data.Status(i.ID).Parked:
			counts[lifecycle.PhaseParked]++
		default:
			counts[lifecycle.PhaseAsleep]++
		}
	}
	return counts
}
