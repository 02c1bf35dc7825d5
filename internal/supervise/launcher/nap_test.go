package launcher

import (
	"sync/atomic"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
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
