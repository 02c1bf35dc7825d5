package process

import (
	"fmt"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/swapfile"
)

func TestHibernation(t *testing.T) {
	swapfile.ForTest(t, 256<<20)
	testHibernation(t)
}

func testHibernation(t *testing.T) {
	t.Run("with no limit", func(t *testing.T) { hibernates(t, movingSuite(t), "") })
	t.Run("with a limit, which forbids swap", func(t *testing.T) { hibernates(t, movingSuite(t), "200MiB") })
}

// hibernates checks a shell that shares a large variable with a fork of itself. Only a cgroup's reclaim can page that out.
func hibernates(t *testing.T, s *runnertest.Suite, limit manifest.Size) {
	const size = 16 << 20
	spec := s.Spec(`x=0123456789abcdef; for n in 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0; do x=$x$x; done
		trap 'echo ${#x}; exit' TERM
		(sleep 1000; :) &
		echo ready; wait`, "")
	spec.MayHibernate, spec.Limits.Memory = true, limit
	l := s.Start(spec)
	s.AwaitLine(l, "ready")
	awake, err := l.Usage()
	check.OK(t, err)

	check.OK(t, l.Freeze())
	_, err = l.(runner.Hibernator).PageOut(t.Context())
	check.OK(t, err)
	used, err := l.Usage()
	if err != nil || awake.Memory < size || used.Memory > size/4 || used.Swapped < size {
		t.Errorf("awake it used %+v, and hibernating %+v: %v", awake, used, err)
	}
	if box := l.(*launch).Box; limit != "" {
		group, file := box.Account().Group, "memory.swap.max"
		if box.NeedsPlacing() {
			file = "memory.swappiness"
		}
		check.Equal(t, "swap allowed afterwards", readFile(group, file), "0")
	}

	l = s.TakeOver()[0]
	check.Equal(t, "a successor finds it hibernating", l.(runner.Hibernator).IsHibernating(), true)
	check.OK(t, l.Stop(t.Context(), "TERM", time.Minute))
	check.Equal(t, "it hibernates once stopped", l.(runner.Hibernator).IsHibernating(), false)
	s.AwaitLine(l, fmt.Sprint(size))
}
