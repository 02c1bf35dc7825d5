package meter_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// busy is a launch that has used a whole core since it started.
type busy struct {
	started time.Time
	bytes   int64
}

func (busy) Napping() bool { return false }

func (b busy) Usage() (runner.Usage, error) {
	return runner.Usage{Memory: b.bytes, CPU: time.Since(b.started)}, nil
}

// track measures a busy launch, and returns a function that ends it.
func track(m *meter.Meter, label runner.Label, bytes int64) (end func()) {
	stop := m.Track(label, busy{label.StartedAt, bytes})
	return func() {
		m.NoteCPU(label, time.Since(label.StartedAt))
		stop()
	}
}

func TestLaunchesAddUpInMemoryAndProcessorTimeButNotInTimeAwake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := meter.New(new(lastStored), nil)
		endServer := track(m, runner.Label{ID: 1, Instance: "blog", Role: lifecycle.RoleServer, StartedAt: time.Now()}, 1000)
		time.Sleep(40 * time.Second)
		endJob := track(m, runner.Label{ID: 2, Instance: "blog", Role: lifecycle.RoleJob, StartedAt: time.Now()}, 500)
		time.Sleep(10 * time.Second)
		used := m.TakeUse()["blog"]
		check.Equal(t, "time awake so far", used.Awake, 50*time.Second)
		time.Sleep(10 * time.Second)
		endJob()
		time.Sleep(40 * time.Second)
		endServer()
		time.Sleep(time.Hour)
		used.Add(*m.TakeUse()["blog"])
		check.Equal(t, "time awake", used.Awake, 100*time.Second)
		check.Equal(t, "processor time", used.CPU, 120*time.Second)
		check.Equal(t, "byte-seconds", math.Round(used.Memory), 1000*100+500*20)
		check.Equal(t, "instances in the tally while all sleep", len(m.TakeUse()), 0)
	})
}

func TestAdoptedLaunchIsNotChargedAgainForItsPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		label := runner.Label{ID: 1, Instance: "blog", Role: lifecycle.RoleServer, StartedAt: time.Now()}
		time.Sleep(time.Hour)
		m := meter.New(new(lastStored), nil)
		end := track(m, label, 1000)
		time.Sleep(time.Minute)
		end()
		check.Near(t, "processor time", m.TakeUse()["blog"].CPU, 59*time.Second)
	})
}
