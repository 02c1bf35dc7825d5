package metrics

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/catalogtest"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

var discard = slog.New(slog.DiscardHandler)

// noLaunches is the launcher of a node on which everything is asleep.
type noLaunches struct{ supervisor.Launcher }

func (noLaunches) Recover(context.Context) ([]supervisor.Found, error) { return nil, nil }

// start returns the metrics of a node that has the apps blog and shop. Its journal has the earlier events
// from before it started.
func start(t *testing.T, earlier ...journal.Event) *Metrics {
	t.Parallel()
	path, limits := filepath.Join(t.TempDir(), "journal.db"), journal.Limits{Age: time.Hour, Count: 10_000}
	check.OK(t, journal.Create(t.Context(), path))
	j, err := journal.Open(t.Context(), path, limits, discard)
	check.OK(t, err)
	if len(earlier) > 0 {
		check.OK(t, errors.Join(j.Append(journal.Entry{Events: earlier}), j.Flush(t.Context()), j.Close()))
		j, err = journal.Open(t.Context(), path, limits, discard)
		check.OK(t, err)
	}
	t.Cleanup(func() { check.OK(t, j.Close()) })
	owned := catalog.Part{Catalog: catalogtest.Open(t), Has: func(i *catalog.Instance) bool { return i.Node == 0 }}
	check.OK(t, owned.Update(t.Context(), func(tx *catalog.Tx) error {
		for _, app := range []name.App{"blog", "shop"} {
			tx.PutRelease(&catalog.Release{App: app, Number: 1, Manifest: manifest.Default()})
			tx.PutChannel(app, name.Stable, rollout.Pointer{Release: 1, Serial: tx.NextSerial()})
		}
		for n, i := range []*catalog.Instance{{Name: "blog"}, {Name: "blog/acme"}, {Name: "blog/off", Stopped: true}, {Name: "blog/far", Node: 2}} {
			i.ID, i.Channel = name.ID(n+1), name.Stable
			tx.PutInstance(i)
		}
		return nil
	}))
	schedules, err := timers.Open(t.Context(), timers.Config{Catalog: owned, Journal: j, Now: time.Now})
	check.OK(t, err)
	s, err := supervisor.Start(t.Context(), supervisor.Config{Catalog: owned, Journal: j, Timers: schedules, Launcher: noLaunches{}, Log: discard})
	check.OK(t, err)
	data, usage := datadir.New(datadir.Config{Catalog: owned, Journal: j}), meter.New(j, []journal.Footprint{{App: "blog", Bytes: 4096}})
	return New(Config{Catalog: owned, Journal: j, Supervisor: s, Data: data.Records, Meter: usage})
}

func event(n name.Instance, kind lifecycle.Kind, cause lifecycle.Cause) journal.Event {
	return journal.Event{At: time.Now(), Instance: n, Kind: kind, Cause: cause}
}

// scrape records some events, and then returns torpor's own series. Each ends with a semicolon.
func scrape(t *testing.T, m *Metrics, events ...journal.Event) string {
	t.Helper()
	check.OK(t, m.cfg.Journal.Append(journal.Entry{Events: events}))
	w := httptest.NewRecorder()
	check.OK(t, m.Serve(w, httptest.NewRequest(http.MethodGet, "/metrics", nil)))
	check.Equal(t, "status", w.Code, http.StatusOK)
	own := slices.DeleteFunc(strings.Split(w.Body.String(), "\n"), func(line string) bool { return !strings.HasPrefix(line, "torpor_") })
	return strings.Join(own, ";\n") + ";"
}

func TestEventsAreCountedByAppAndNeverByTenant(t *testing.T) {
	m := start(t)
	wake := event("blog/acme", lifecycle.Woke, lifecycle.ByRequest)
	swap := event("blog", lifecycle.Swapped, lifecycle.ByDeploy)
	tick := event("shop", lifecycle.Ticked, lifecycle.ByTimer)
	wake.TookMS = new(250.0)
	swap.TookMS = new(900.0)
	swap.Detail = "overlap"
	tick.Outcome = journal.Done
	got := scrape(t, m, wake, swap, tick, event("blog", lifecycle.Woke, lifecycle.ByRequest))
	check.Contains(t, got, `torpor_wakes_total{app="blog",cause="request"} 2;`, `torpor_wake_seconds_sum{app="blog"} 0.25;`,
		`torpor_swaps_total{app="blog",mode="overlap"} 1;`, `torpor_ticks_total{app="shop",outcome="done"} 1;`)
	check.Lacks(t, got, "acme")
}

func TestEachKindOfWakeIsTimedApart(t *testing.T) {
	var wakes []journal.Event
	for kind, took := range map[lifecycle.Kind]float64{lifecycle.Woke: 500, lifecycle.PagedIn: 50, lifecycle.Thawed: 1} {
		wake := event("blog", kind, lifecycle.ByRequest)
		wake.TookMS = &took
		wakes = append(wakes, wake)
	}
	check.Contains(t, scrape(t, start(t), wakes...), `torpor_wake_seconds_sum{app="blog"} 0.5;`, `torpor_resumes_total{app="blog",cause="request"} 1;`,
		`torpor_thaw_seconds_sum{app="blog",from="hibernating"} 0.05;`, `torpor_thaw_seconds_sum{app="blog",from="napping"} 0.001;`)
}

func TestEachEventOfThisRunIsCountedOnce(t *testing.T) {
	sleep := event("blog", lifecycle.Slept, lifecycle.ByDeploy)
	m := start(t, sleep)
	moreThanAPage := slices.Repeat([]journal.Event{sleep}, 501)
	check.Contains(t, scrape(t, m, moreThanAPage...), `torpor_sleeps_total{app="blog",cause="deploy"} 501;`)
	check.Contains(t, scrape(t, m, sleep), `torpor_sleeps_total{app="blog",cause="deploy"} 502;`)
}

func TestFailuresAreExportedAtZeroBeforeTheFirst(t *testing.T) {
	check.Contains(t, scrape(t, start(t)), `torpor_crashes_total{app="blog",cause="failure"} 0;`, `torpor_halts_total{app="blog",cause="failure"} 0;`,
		`torpor_failed_starts_total{app="shop",cause="request"} 0;`, `torpor_ticks_total{app="shop",outcome="failed"} 0;`)
}

func TestGaugesCoverThisNodesInstancesAndLeaveOutWhatIsUnknown(t *testing.T) {
	got := scrape(t, start(t))
	check.Contains(t, got, `torpor_instances{app="blog",phase="asleep"} 2;`, `torpor_instances{app="blog",phase="stopped"} 1;`,
		`torpor_instances{app="blog",phase="down"} 0;`, `torpor_footprint_bytes{app="blog"} 4096;`)
	check.Lacks(t, got, `torpor_footprint_bytes{app="shop"}`)
	check.Lacks(t, got, "torpor_replication")
}

func TestSeriesGoWithTheirAppsLastChannel(t *testing.T) {
	m := start(t)
	wake, resume := event("shop", lifecycle.Woke, lifecycle.ByRequest), event("shop", lifecycle.PagedIn, lifecycle.ByRequest)
	wake.TookMS, resume.TookMS = new(1.0), new(1.0)
	check.Contains(t, scrape(t, m, wake, resume), `torpor_wake_seconds_count{app="shop"} 1;`, `torpor_thaw_seconds_count{app="shop",from="hibernating"} 1;`)
	check.OK(t, m.cfg.Catalog.Update(t.Context(), func(tx *catalog.Tx) error {
		tx.DeleteChannel("shop", name.Stable)
		return nil
	}))
	got := scrape(t, m)
	check.Lacks(t, got, "shop")
	check.Contains(t, got, `torpor_crashes_total{app="blog"`)
}
