package launcher

import (
	"sync/atomic"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// freezable is a launch that can only be frozen and thawed.
type freezable struct {
	runner.Launch
	frozen atomic.Bool
}

func (f *freezable) Freeze() error { f.frozen.Store(true); return nil }
func (f *freezable) Thaw() error   { f.frozen.Store(false); return nil }

func TestLastSpellDecidesThoughTheOthersEndBeforeTheyBegin(t *testing.T) {
	for range 100 { // A select that chose at random would fail one in four.
		running := new(freezable)
		running.frozen.Store(true) // An earlier node process has left it so.
		p := New(Config{}).newLaunch(supervisor.LaunchSpec{Report: func(lifecycle.Event) {}})
		p.attach(running)
		earlier := &spell{end: func() {}, entered: make(chan struct{})}
		p.freezer.latest.Store(earlier)
		p.freezer.adopt()
		p.SetRest(lifecycle.Frozen)
		p.SetRest(lifecycle.Running)
		close(earlier.entered)
		if err := p.freezer.awaitThawed(t.Context()); err != nil || running.frozen.Load() {
			t.Fatalf("frozen: %v, error: %v", running.frozen.Load(), err)
		}
		p.Stop()
		p.launcher.Wait()
	}
}

func TestReplicaSetHasAnObstacleWhileAnyReplicaHas(t *testing.T) {
	var heard []string
	s := New(Config{}).newReplicaSet(supervisor.LaunchSpec{Report: func(e lifecycle.Event) { heard = append(heard, e.(lifecycle.Paged).Obstacle) }})
	first, second := &replica{state: routed}, &replica{state: routed}
	s.replicas = []*replica{first, second}
	s.hear(first, lifecycle.Paged{Obstacle: "swap is full"})
	s.hear(second, lifecycle.Paged{})
	s.hear(first, lifecycle.Paged{})
	check.Equal(t, "the set's obstacles", heard, []string{"swap is full", "swap is full", ""})
}
