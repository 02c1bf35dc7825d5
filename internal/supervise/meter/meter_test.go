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
	napping  bool
	measured *atomic.Int64
}

func (l launch) Napping() bool { return l.napping }

func (l launch) Usage() (runner.Usage, error) {
	l.measured.Add(1)
	return runner.Usage{Memory: l.bytes}, nil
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
