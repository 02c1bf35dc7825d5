package meter_test

import (
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/meter"
)

// lastStored is a journal that keeps only the latest footprint.
type lastStored struct{ bytes atomic.Int64 }

func (j *lastStored) Append(e journal.Entry) error {
	j.bytes.Store(e.Footprint.Bytes)
	return nil
}

type launch struct {
	bytes    int64
	swapped  int64
	napping  bool
	measured *atomic.Int64
}

func (l launch) Napping() bool { return l.napping }

func (l launch) Usage() (runner.Usage, error) {
	l.measured.Add(1)
	return runner.Usage{Memory: l.bytes, Swapped: l.swapped}, nil
}

func TestOnlyAnAwakeInstanceChangesAFootprint(t *testing.T) {
	for what, tc := range map[string]struct {
		role    lifecycle.Role
		napping bool
	}{
		"a sleeper's worker":            {lifecycle.RoleWorker, false},
		"a napper that was swapped out": {lifecycle.RoleServer, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := meter.New(new(lastStored), []journal.Footprint{{App: "blog", Bytes: 9000}})
			defer m.Track(runner.Label{Instance: "blog", Role: tc.role}, launch{bytes: 100, napping: tc.napping, measured: new(atomic.Int64)})()
			time.Sleep(time.Hour)
			if inUse, learnt := m.InUse()["blog"], m.Footprints()["blog"]; inUse != 100 || learnt != 9000 {
				t.Errorf("with %s, %d is in use and the footprint is %d; want 100 and 9000", what, inUse, learnt)
			}
		})
	}
}

func TestAppThatIsFrozenAtEveryMeasurementHasAFootprint(t *testing.T) {
	server := runner.Label{Instance: "blog", Role: lifecycle.RoleServer}
	hibernator := launch{bytes: 100, swapped: 7900, napping: true, measured: new(atomic.Int64)}
	for what, measure := range map[string]func(*meter.Meter){
		"in its turn":        func(*meter.Meter) { time.Sleep(time.Minute) },
		"after its page-out": func(m *meter.Meter) { m.Remeasure(server) },
	} {
		for _, known := range []struct {
			stored  []journal.Footprint
			awake   int64 // what an earlier launch was measured at, for a moment
			settles int64
		}{
			{settles: 8000},
			{awake: 500, settles: 8000},
			{awake: 9000, settles: 9000},
			{stored: []journal.Footprint{{App: "blog", Bytes: 6000}}, settles: 6000},
		} {
			synctest.Test(t, func(t *testing.T) {
				m := meter.New(new(lastStored), known.stored)
				stop := m.Track(server, launch{bytes: known.awake, measured: new(atomic.Int64)})
				time.Sleep(time.Second)
				stop()
				defer m.Track(server, hibernator)()
				measure(m)
				if got := m.Footprints()["blog"]; got != known.settles {
					t.Errorf("measured %s after %+v, the footprint is %d", what, known, got)
				}
			})
		}
	}
}

func TestFootprintIsOfServerAndWorkersAndOutlastsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored lastStored
		var measured atomic.Int64
		m := meter.New(&stored, nil)
		var stops []func()
		for role, bytes := range map[lifecycle.Role]int64{lifecycle.RoleServer: 8000, lifecycle.RoleWorker: 2000, lifecycle.RoleJob: 50_000} {
			stops = append(stops, m.Track(runner.Label{Instance: "blog/acme", Role: role}, launch{bytes: bytes, measured: &measured}))
		}
		time.Sleep(time.Hour)
		if got, want := m.InUse(), (map[name.Instance]int64{"blog/acme": 60_000}); !maps.Equal(got, want) {
			t.Errorf("in use: got %v, want %v", got, want)
		}
		for _, stop := range stops {
			stop()
		}
		before := measured.Load()
		time.Sleep(time.Hour)
		if len(m.InUse()) > 0 || measured.Load() > before {
			t.Errorf("a sleeper takes %v, and was measured %d times", m.InUse(), measured.Load()-before)
		}
		if learnt, kept := m.Footprints()["blog"], stored.bytes.Load(); learnt < 9900 || learnt > 10_000 || kept < 9000 || kept > 10_000 {
			t.Errorf("its footprint is %d, and %d is stored; want about 10000", learnt, kept)
		}
		m.Forget("blog")
		if len(m.Footprints()) > 0 || stored.bytes.Load() != 0 {
			t.Error("it outlasts the app")
		}
	})
}
