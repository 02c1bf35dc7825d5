package launcher

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// freezable is a launch that can only be frozen and thawed.
type freezable struct {
	runner.Launch
	frozen atomic.Bool
}

func (f *freezable) Freeze() error { f.frozen.Store(true); return nil }
func (f *freezable) Thaw() error   { f.frozen.Store(false); return nil }

func TestAdoptedNapperThawsThoughItsNapsEndBeforeTheyBegin(t *testing.T) {
	for range 100 { // A select that chose at random would fail one in four.
		running := new(freezable)
		running.frozen.Store(true)
		p := &launch{launcher: New(Config{}), wanted: t.Context(), spawned: make(chan struct{}), running: running}
		p.freezer.launch = p
		close(p.spawned)
		earlier := &nap{end: func() {}, thawed: make(chan struct{})}
		p.freezer.beginNap(earlier, func(context.Context) {}) // This is thawAdopted, delayed by the earlier nap.
		p.SetFrozen(true)
		p.SetFrozen(false)
		close(earlier.thawed)
		if err := p.freezer.awaitThawed(t.Context()); err != nil || running.frozen.Load() {
			t.Fatalf("frozen: %v, error: %v", running.frozen.Load(), err)
		}
	}
}
