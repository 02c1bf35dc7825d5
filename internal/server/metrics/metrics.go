// Package metrics exports one node's figures to Prometheus. No label is finer than
// an app, so the number of series does not grow with tenants.
//
// All the work happens during a scrape, which counts the journal's new events and
// reads the gauges. A node that nobody scrapes does none of it.
package metrics

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

const maxScrapes = 4

// Config holds what is measured.
type Config struct {
	Catalog    catalog.Part
	Journal    *journal.Journal
	Supervisor *supervisor.Supervisor
	Data       *datadir.Records
	Meter      *meter.Meter
}

// deployedApps returns the apps that have a channel. It leaves out those with only secrets or kept data.
func (c Config) deployedApps() []name.App {
	return slices.DeleteFunc(c.Catalog.Apps(), func(app name.App) bool { return len(c.Catalog.Channels(app)) == 0 })
}

// Metrics answers scrapes. It is safe for concurrent use.
type Metrics struct {
	cfg     Config
	handler http.Handler

	wakeTime *prometheus.HistogramVec
	thawTime *prometheus.HistogramVec
	counters map[lifecycle.Kind]counter

	mu     sync.Mutex // guards the fields below
	cursor journal.Cursor
	apps   map[name.App]bool // the apps that have series
}

// counter counts one kind of event, by app and by one other label.
type counter struct {
	*prometheus.CounterVec
	by func(journal.Event) string
	// alarms are the label values whose series are exported at zero from the start.
	// Otherwise an alert on an increase would miss the first event.
	alarms []string
}

func newCounter(called, help, label string, by func(journal.Event) string, alarms ...string) counter {
	return counter{prometheus.NewCounterVec(prometheus.CounterOpts{Name: "torpor_" + called + "_total", Help: help}, []string{"app", label}), by, alarms}
}

// New returns metrics that begin at zero. Only a scrape reads the journal.
func New(cfg Config) *Metrics {
	cause := func(e journal.Event) string { return string(e.Cause) }
	m := &Metrics{cfg: cfg, apps: make(map[name.App]bool), counters: map[lifecycle.Kind]counter{
		lifecycle.Woke:    newCounter("wakes", "Wakes that got ready.", "cause", cause),
		lifecycle.Thawed:  newCounter("thaws", "Naps that ended.", "cause", cause),
		lifecycle.PagedIn: newCounter("resumes", "Hibernations that ended.", "cause", cause),
		lifecycle.Slept:   newCounter("sleeps", "Sleeps.", "cause", cause),
		lifecycle.NotWoken: newCounter("failed_starts", "Launches that did not get ready.", "cause", cause,
			string(lifecycle.ByRequest), string(lifecycle.ByTimer), string(lifecycle.ByDeploy)),
		lifecycle.Crashed: newCounter("crashes", "Launches that ended by themselves.", "cause", cause, string(lifecycle.ByFailure)),
		lifecycle.Halted:  newCounter("halts", "Rollouts that a failure halted.", "cause", cause, string(lifecycle.ByFailure)),
		lifecycle.Swapped: newCounter("swaps", "Swaps that got ready.", "mode", func(e journal.Event) string { return e.Detail }),
		lifecycle.Ticked: newCounter("ticks", "Runs of timers.", "outcome", func(e journal.Event) string { return string(e.Outcome) },
			string(journal.Failed), string(journal.Refused), string(journal.Unreached)),
	}}
	m.wakeTime = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "torpor_wake_seconds", Help: "The time from a wake's start to its readiness.",
		Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
	}, []string{"app"})
	m.thawTime = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "torpor_thaw_seconds", Help: "The time that it took to have a napping or hibernating instance run again.",
		Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5},
	}, []string{"app", "from"})

	registry := prometheus.NewRegistry()
	registry.MustRegister(m.wakeTime, m.thawTime, gauges{cfg}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, c := range m.counters {
		registry.MustRegister(c)
	}
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, DisableCompression: true})
	return m
}

// Serve answers a scrape, or returns why it cannot.
func (m *Metrics) Serve(w http.ResponseWriter, r *http.Request) error {
	if err := m.catchUp(r.Context()); err != nil {
		return err
	}
	m.handler.ServeHTTP(w, r)
	return nil
}

// catchUp counts the events since the last scrape, and drops the series of apps that have gone.
func (m *Metrics) catchUp(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.cfg.Journal.Flush(ctx) // The journal reports its own errors.
	for more := true; more; {
		page, err := m.cfg.Journal.EventPage(ctx, journal.Query{ThisRun: true}, m.cursor)
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		for _, e := range page.Events {
			m.count(e)
		}
		m.cursor, more = page.Next, page.More
	}
	present := m.cfg.deployedApps()
	for _, app := range present {
		m.track(app)
	}
	for app := range m.apps {
		if _, found := slices.BinarySearch(present, app); !found {
			m.forget(app)
		}
	}
	return nil
}

func (m *Metrics) count(e journal.Event) {
	c, counted := m.counters[e.Kind]
	if !counted {
		return
	}
	app := e.Instance.App()
	m.track(app)
	c.WithLabelValues(string(app), c.by(e)).Inc()
	switch from := e.Kind.WokeFrom(); {
	case from == "" || e.TookMS == nil:
	case from == lifecycle.PhaseAsleep:
		m.wakeTime.WithLabelValues(string(app)).Observe(*e.TookMS / 1000)
	default:
		m.thawTime.WithLabelValues(string(app), string(from)).Observe(*e.TookMS / 1000)
	}
}

func (m *Metrics) track(app name.App) {
	if m.apps[app] {
		return
	}
	m.apps[app] = true
	for _, c := range m.counters {
		for _, value := range c.alarms {
			c.WithLabelValues(string(app), value)
		}
	}
}

func (m *Metrics) forget(app name.App) {
	delete(m.apps, app)
	m.wakeTime.DeleteLabelValues(string(app))
	m.thawTime.DeletePartialMatch(prometheus.Labels{"app": string(app)})
	for _, c := range m.counters {
		c.DeletePartialMatch(prometheus.Labels{"app": string(app)})
	}
}
