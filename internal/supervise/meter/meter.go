// Package meter measures the memory of running launches. From that it learns each app's footprint: the
// memory that an awake instance of the app uses. It also counts each instance's time awake, processor
// time and memory over time (usage.go). It does no work for sleeping instances.
package meter

import (
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// The pause between two measurements of a launch doubles from firstPause to lastPause.
	firstPause = 250 * time.Millisecond
	lastPause  = 16 * time.Second
	// A footprint is the mean over about meanWindow of awake time, so the first
	// moments of a start have little weight.
	meanWindow = 5 * time.Minute
	// A footprint is stored again once it has changed by one part in driftShare.
	driftShare = 10
)

// Journal stores footprints.
type Journal interface{ Append(journal.Entry) error }

// Launch is a launch that can be measured.
type Launch interface {
	Usage() (runner.Usage, error)
	// Napping reports whether the launch is frozen. It may then have given up
	// the pages of its files, and is left out of the footprint's mean.
	Napping() bool
}

// Meter measures launches. It is safe for concurrent use.
type Meter struct {
	journal Journal
	tally   usage.Tally
	began   time.Time

	mu         sync.Mutex // guards the rest, and the gauges
	gauges     map[name.Instance]map[*gauge]bool
	footprints map[name.App]footprint
	awakeTo    map[name.Instance]time.Time // for each instance in gauges, up to when its time awake has been counted
}

// gauge is the latest measurement of one launch.
type gauge struct {
	label   runner.Label
	launch  Launch
	since   time.Time
	timer   *time.Timer
	bytes   int64 // zero until the launch has been measured
	swapped int64
	asked   bool // asked means that a measurement has been tried.

	countedTo time.Time     // up to when the launch's memory has been counted
	cpu       time.Duration // the launch's processor time that has been counted
	adopted   bool          // an earlier node process has counted the time up to the next measurement
}

type footprint struct {
	bytes, stored int64
	over          time.Duration // over is the length of time that bytes is the mean of.
}

// New returns a meter that starts from the stored footprints.
func New(j Journal, known []journal.Footprint) *Meter {
	m := &Meter{
		journal: j, began: time.Now(), gauges: make(map[name.Instance]map[*gauge]bool),
		footprints: make(map[name.App]footprint), awakeTo: make(map[name.Instance]time.Time),
	}
	for _, f := range known {
		m.footprints[f.App] = footprint{bytes: f.Bytes, stored: f.Bytes, over: meanWindow}
	}
	return m
}

// Track measures a launch periodically, until stop is called.
func (m *Meter) Track(label runner.Label, l Launch) (stop func()) {
	g, n := &gauge{label: label, launch: l, since: time.Now(), countedTo: time.Now(), adopted: label.StartedAt.Before(m.began)}, label.Instance
	if g.adopted {
		g.since = label.StartedAt
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gauges[n] == nil {
		m.gauges[n], m.awakeTo[n] = make(map[*gauge]bool), time.Now()
	}
	m.gauges[n][g] = true
	m.measureAfter(g, firstPause)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		g.timer.Stop()
		m.countTime(n)
		delete(m.gauges[n], g)
		if len(m.gauges[n]) == 0 {
			delete(m.gauges, n)
			delete(m.awakeTo, n)
		}
	}
}

// measureAfter schedules the launch's next measurement. The caller holds m.mu.
func (m *Meter) measureAfter(g *gauge, pause time.Duration) {
	g.timer = time.AfterFunc(pause, func() {
		used, err := g.launch.Usage()
		napping := g.launch.Napping()
		m.mu.Lock()
		defer m.mu.Unlock()
		if !m.gauges[g.label.Instance][g] {
			return
		}
		g.asked = true
		switch {
		case err != nil || !m.take(g, used):
		case napping:
			m.raise(g.label)
		default:
			m.learn(g.label, pause)
		}
		m.measureAfter(g, backoff.Next(pause, firstPause, lastPause))
	})
}

// take stores a measurement, and reports whether it had a figure. The caller holds m.mu.
func (m *Meter) take(g *gauge, used runner.Usage) bool {
	if used.Memory == 0 {
		return false
	}
	g.bytes, g.swapped = used.Memory, used.Swapped
	m.countTime(g.label.Instance)
	m.countCPU(g, used.CPU)
	return true
}

// Remeasure measures a launch now, as when it has hibernated or woken.
func (m *Meter) Remeasure(label runner.Label) {
	m.mu.Lock()
	g := m.gaugeOf(label)
	m.countTime(label.Instance)
	m.mu.Unlock()
	if g == nil {
		return
	}
	used, err := g.launch.Usage()
	m.mu.Lock()
	defer m.mu.Unlock()
	g.asked = true
	if err == nil && m.gauges[label.Instance][g] && m.take(g, used) {
		m.raise(label)
	}
}

// gaugeOf returns a launch's gauge, or nil. The caller holds m.mu.
func (m *Meter) gaugeOf(label runner.Label) *gauge {
	for g := range m.gauges[label.Instance] {
		if g.label.ID == label.ID {
			return g
		}
	}
	return nil
}

// learn folds the current memory of an instance into its app's footprint. The caller holds m.mu.
func (m *Meter) learn(measured runner.Label, since time.Duration) {
	bytes := m.memoryOf(measured)
	if bytes == 0 {
		return
	}
	app := measured.Instance.App()
	f := m.footprints[app]
	f.over = min(f.over+since, meanWindow)
	f.bytes += int64(float64(bytes-f.bytes) * since.Seconds() / f.over.Seconds())
	m.setFootprint(app, f)
}

// raise lifts an app's footprint to the current memory of an instance, until the mean has a whole window behind it.
// An app that is frozen soon after each request is measured awake only by chance, or only in mid start. The caller holds m.mu.
func (m *Meter) raise(measured runner.Label) {
	app := measured.Instance.App()
	if f, bytes := m.footprints[app], m.memoryOf(measured); f.over < meanWindow && bytes > f.bytes {
		f.bytes = bytes
		m.setFootprint(app, f)
	}
}

// memoryOf adds up what an instance's server and workers have in RAM and in swap. It returns zero unless the server
// has been measured, since a sleeping instance may have workers, but their memory alone is not a footprint. The caller holds m.mu.
func (m *Meter) memoryOf(measured runner.Label) (bytes int64) {
	hasServer := false
	for g := range m.gauges[measured.Instance] {
		if role := g.label.Role; (role == lifecycle.RoleServer || role == lifecycle.RoleWorker) && g.label.Version == measured.Version {
			bytes += g.bytes + g.swapped // Only one version is added up, or an instance would count twice during a swap.
			hasServer = hasServer || role == lifecycle.RoleServer && g.asked
		}
	}
	if !hasServer {
		return 0
	}
	return bytes
}

// setFootprint keeps a footprint, and stores it if it has drifted. The caller holds m.mu.
func (m *Meter) setFootprint(app name.App, f footprint) {
	drift := max(f.bytes-f.stored, f.stored-f.bytes)
	if drift > f.stored/driftShare && m.journal.Append(journal.Entry{Footprint: &journal.Footprint{App: app, Bytes: f.bytes}}) == nil {
		f.stored = f.bytes
	}
	m.footprints[app] = f
}

// InUse returns the memory of each running instance that has been measured.
func (m *Meter) InUse() map[name.Instance]int64 {
	all := make(map[name.Instance]int64)
	for n, r := range m.Readings() {
		if r.Bytes > 0 {
			all[n] = r.Bytes
		}
	}
	return all
}

// Reading is the memory of an instance that has launches.
type Reading struct {
	Bytes   int64     // the sum over the launches that have been measured
	Swapped int64     // likewise, of what they have in swap
	Since   time.Time // when the oldest launch began to run
}

// Readings returns every instance that has a launch.
func (m *Meter) Readings() map[name.Instance]Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[name.Instance]Reading, len(m.gauges))
	for n, gauges := range m.gauges {
		r := Reading{Since: time.Now()}
		for g := range gauges {
			r.Bytes += g.bytes
			r.Swapped += g.swapped
			if g.since.Before(r.Since) {
				r.Since = g.since
			}
		}
		all[n] = r
	}
	return all
}

// Footprints returns the footprint, in bytes, of each app that has been measured.
func (m *Meter) Footprints() map[name.App]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[name.App]int64, len(m.footprints))
	for app, f := range m.footprints {
		all[app] = f.bytes
	}
	return all
}

// Forget drops the footprint of an app that has been removed.
func (m *Meter) Forget(app name.App) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.footprints[app]; known {
		delete(m.footprints, app)
		_ = m.journal.Append(journal.Entry{Footprint: &journal.Footprint{App: app}}) // The journal reports its own errors.
	}
}
