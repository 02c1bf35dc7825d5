package supervisor

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
)

// timedWakes is how many of an app's latest wakes of each kind are remembered.
const timedWakes = 15

// WakeTimes has how long an app's latest wakes took, by the phase that they ended.
type WakeTimes map[lifecycle.Phase][]time.Duration

// noteWake remembers how long an event took, if it is a wake. The caller holds a.mu.
func (a *app) noteWake(e lifecycle.UserEvent) {
	from := e.Kind.WokeFrom()
	if from == "" || e.Took == 0 {
		return
	}
	if a.wakeTimes == nil {
		a.wakeTimes = make(WakeTimes)
	}
	earlier := a.wakeTimes[from]
	a.wakeTimes[from] = append(earlier[max(len(earlier)+1-timedWakes, 0):], e.Took)
}

// WakeTimes returns the times of the apps that have woken since this process started.
func (s *Supervisor) WakeTimes() map[name.App]WakeTimes {
	all := make(map[name.App]WakeTimes)
	for _, n := range s.cfg.Catalog.Apps() {
		a := s.app(n)
		a.mu.Lock()
		for from, times := range a.wakeTimes {
			if all[n] == nil {
				all[n] = make(WakeTimes)
			}
			all[n][from] = slices.Clone(times)
		}
		a.mu.Unlock()
	}
	return all
}
