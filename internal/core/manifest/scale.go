package manifest

import (
	"cmp"
	"math"
	"time"
)

const maxReplicas = 10

// Scale says how many copies of its server an instance runs while it is awake.
type Scale struct {
	Min    int     `toml:"min" json:"min"`
	Max    int     `toml:"max" json:"max"`
	Metric Metric  `toml:"metric" json:"metric"`
	Target float64 `toml:"target" json:"target"` // for each replica

	Interval  Duration `toml:"interval" json:"interval"`
	Tolerance float64  `toml:"tolerance" json:"tolerance"` // as a fraction of Target
	UpAfter   Duration `toml:"up_after" json:"up_after"`
	DownAfter Duration `toml:"down_after" json:"down_after"`
}

// Metric is the measure of load that decides the number of replicas.
type Metric string

// The metrics.
const (
	MetricRPS         Metric = "rps"         // requests a second
	MetricConcurrency Metric = "concurrency" // requests in flight
	MetricCPU         Metric = "cpu"         // percent of a core
	MetricMemory      Metric = "memory"      // MiB
)

var defaultScale = Scale{
	Min: 1, Max: 1, Metric: MetricRPS, Target: 100, Tolerance: 0.1,
	Interval: Duration(30 * time.Second), UpAfter: Duration(time.Minute), DownAfter: Duration(5 * time.Minute),
}

// HasReplicas reports whether an instance may run more than one server.
func (m *Manifest) HasReplicas() bool { return m.Scale.Max > 1 }

func (m *Manifest) checkScale() error {
	const most key = "scale.max"
	s := m.Scale
	switch {
	case !(s.Target > 0) || math.IsInf(s.Target, 0):
		return key("scale.target").errorf("is %v: use a number above 0", s.Target)
	case !(s.Tolerance >= 0 && s.Tolerance < 1):
		return key("scale.tolerance").errorf("is %v: use a fraction from 0 to below 1, such as 0.1", s.Tolerance)
	case !m.HasReplicas():
	case !m.Serves():
		return most.errorf("is %d, but the app has no HTTP server to copy: remove [scale]", s.Max)
	case m.Handshake != nil:
		return most.errorf("is %d, but the handshake is with one server: remove one of the two", s.Max)
	case !m.Deploy.Migrate.IsZero():
		return most.errorf("is %d, but deploy.migrate needs the data to itself, which rules out replicas: remove [scale] or deploy.migrate", s.Max)
	case m.Holds():
		return most.errorf(`is %d, but the app swaps by hold, which needs its data to itself: set deploy.swap = "overlap" if its servers can share it`, s.Max)
	case m.FixedPort() != 0:
		return most.errorf("is %d, but replicas cannot share port %d: listen on $PORT alone", s.Max, m.FixedPort())
	}
	return cmp.Or(
		checkNumber("scale.min", s.Min, 1, maxReplicas),
		checkNumber(most, s.Max, s.Min, maxReplicas),
		checkChoice("scale.metric", s.Metric, MetricRPS, MetricConcurrency, MetricCPU, MetricMemory),
		checkDuration("scale.interval", s.Interval, 100*millisecond, hour),
		checkDuration("scale.up_after", s.UpAfter, 0, day),
		checkDuration("scale.down_after", s.DownAfter, 0, day),
	)
}
