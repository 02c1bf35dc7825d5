package launcher

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/scale"
)

const (
	// samples is how many times in each scaling interval a set counts its requests in flight.
	samples = 30
	// drainPoll is how often a leaving replica is checked for requests in flight.
	drainPoll = 20 * time.Millisecond
)

// scaler is the state of a replica set's goroutine, which decides how many replicas there are.
type scaler struct {
	*replicaSet
	rule     manifest.Scale
	goal     int // how many replicas there should be
	reported lifecycle.Scaled
	gauge    gauge
	trend    scale.Trend
}

// run keeps the set at the right size until the set is to stop, and then stops every replica.
func (s *replicaSet) run(goal int) {
	rule := s.Resolved.Release.Manifest.Scale
	k := scaler{replicaSet: s, rule: rule, goal: min(max(goal, rule.Min), rule.Max)}
	if s.FirstProbe != nil {
		s.grow(k.goal)
	}
	ticker := time.NewTicker(rule.Interval.Std() / samples)
	defer ticker.Stop()
	for tick := 1; s.wanted.Err() == nil; {
		select {
		case <-s.wanted.Done():
		case <-s.changed:
		case <-ticker.C:
			k.gauge.sample(k.routed())
			if tick%samples == 0 {
				k.rescale()
			}
			tick++
		}
		k.report()
	}
	for s.launcher.attached.Err() == nil && !s.stopAll() {
		select {
		case <-s.changed:
		case <-s.launcher.attached.Done():
			return
		case <-s.launcher.hurried.Done():
			time.Sleep(drainPoll)
			if s.givenUp() {
				return
			}
		}
	}
	s.Report(lifecycle.Gone{Launch: s.Label.ID})
}

// stopAll tells every replica to stop, and reports whether all are gone.
func (s *replicaSet) stopAll() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.replicas {
		r.state = leaving
		r.Stop()
	}
	return len(s.replicas) == 0
}

// givenUp reports whether the set's only remaining replicas are those that
// could not be stopped before the node had to exit.
func (s *replicaSet) givenUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.replicas {
		select {
		case <-r.done:
		default:
			return false
		}
	}
	return len(s.replicas) > 0
}

func (k *scaler) routed() []*replica {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.in(routed)
}

// report tells the supervisor what has changed.
func (k *scaler) report() {
	k.mu.Lock()
	failures := k.failures
	ready := k.count(routed)
	starting := k.count(probing)
	size := lifecycle.Scaled{Launch: k.Label.ID, Goal: k.goal, Ready: ready, Changing: len(k.replicas) != ready}
	isReady := k.asked && len(failures) == 0 && ready > 0 && (k.served || starting == 0)
	k.failures = nil
	k.asked = k.asked && !isReady
	k.served = k.served || isReady
	k.mu.Unlock()

	for _, f := range failures {
		f.Of, f.Launch = f.Launch, k.Label.ID
		if ready+starting == 0 || k.FirstProbe != nil && !k.served {
			k.Report(f)
		} else {
			k.Report(lifecycle.ReplicaFailed(f))
		}
	}
	if size != k.reported { // Report the size first, so that a caller who waits for readiness then sees it.
		k.reported = size
		k.Report(size)
	}
	if isReady {
		k.Report(lifecycle.Ready{Launch: k.Label.ID})
		k.Report(size) // Report the size again, because the lifecycle records the goal only once the set is ready.
	}
}

// rescale sets the goal from the last interval's load, and starts or stops
// replicas to meet it. That also replaces failed replicas.
func (k *scaler) rescale() {
	load, known := k.gauge.read(k.rule.Metric, k.routed())
	if !k.Steady() {
		k.trend = scale.Trend{}
		return
	}
	if known && k.reported.Ready == k.goal && !k.reported.Changing {
		k.trend, k.goal = k.trend.Next(k.rule, k.goal, load, time.Now())
	} else {
		k.trend = scale.Trend{}
	}
	k.grow(k.goal)
	k.shrink()
}

// shrink stops routing to the newest replicas beyond the goal, and stops each once it has drained.
func (k *scaler) shrink() {
	k.mu.Lock()
	defer k.mu.Unlock()
	ready := k.in(routed)
	surplus := ready[min(k.goal, len(ready)):]
	for _, r := range surplus {
		r.state = leaving
	}
	k.route()
	for _, r := range surplus {
		k.launcher.work.Go(r.drain)
	}
}

func (r *replica) drain() {
	defer r.Stop()
	for deadline := time.Now().Add(r.manifest().Deploy.Drain.Std()); r.wanted.Err() == nil && time.Now().Before(deadline); time.Sleep(drainPoll) {
		if inFlight, _ := r.upstream.Load(); inFlight == 0 {
			return
		}
	}
}

// gauge measures a set's load, one interval at a time.
type gauge struct {
	since    time.Time
	counters map[*replica]float64 // counters has each replica's reading at the start of the interval.

	inFlight, samples int64
}

func (g *gauge) sample(replicas []*replica) {
	for _, r := range replicas {
		inFlight, _ := r.upstream.Load()
		g.inFlight += inFlight
	}
	g.samples++
}

// read ends an interval, and returns the mean load per replica in it. If any replica could
// not be measured, the load is unknown; it is never taken to be zero.
func (g *gauge) read(metric manifest.Metric, replicas []*replica) (load float64, known bool) {
	last, now := *g, time.Now()
	*g = gauge{since: now, counters: make(map[*replica]float64)}
	if metric == manifest.MetricConcurrency {
		// Divide the whole load among the current replicas, even if there were fewer earlier in the interval.
		shares := last.samples * int64(len(replicas))
		return float64(last.inFlight) / float64(max(shares, 1)), shares > 0
	}
	known = len(replicas) > 0
	for _, r := range replicas {
		value, err := r.measure(metric)
		before, seen := last.counters[r]
		if err == nil {
			g.counters[r] = value
		}
		if metric != manifest.MetricMemory {
			value = max(value-before, 0) / now.Sub(last.since).Seconds()
		}
		load, known = load+value/float64(len(replicas)), known && seen && err == nil
	}
	return load, known
}

// measure returns the replica's memory in MiB or, for the other metrics, a counter whose rate is the metric.
func (r *replica) measure(metric manifest.Metric) (float64, error) {
	if metric == manifest.MetricRPS {
		_, total := r.upstream.Load()
		return float64(total), nil
	}
	usage, err := r.running.Usage()
	if metric == manifest.MetricMemory {
		return float64(usage.Memory) / (1 << 20), err
	}
	return 100 * usage.CPU.Seconds(), err
}
