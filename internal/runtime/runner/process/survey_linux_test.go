package process

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestPublicListenersAreFoundByInstance(t *testing.T) {
	eachMode(t, func(s *runnertest.Suite) {
		require.Part(s, s.Runner.(*Runner).noLookup == nil, "TCP socket diagnostics")
		start := func(script string) *launch {
			spec := s.Spec(script, manifest.ListenPort)
			spec.Label.InstanceID = name.NewID()
			spec.Reach.Open = true
			l := s.Start(spec).(*launch)
			s.Await("its listener", func() bool { return s.Greet(l) == nil })
			return l
		}
		private, public := start(`exec "$APP"`), start(`HOST=0.0.0.0 "$APP"; true`)
		for range 2 {
			all, err := s.Runner.(*Runner).PublicListeners()
			if found := all[public.Label().InstanceID]; err != nil || len(all) != 1 || len(found) != 1 ||
				!found[0].Addr().IsUnspecified() || int(found[0].Port()) != public.Port {
				s.Errorf("got %v, %v; want only port %d", all, err, public.Port)
			}
			if found, err := s.Runner.(*Runner).PublicListeners(private.Label().InstanceID); err != nil || len(found) != 0 {
				s.Errorf("of the one on loopback: got %v, %v", found, err)
			}
			s.TakeOver()
		}
	})
}
