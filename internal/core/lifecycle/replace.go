package lifecycle

import "github.com/torpor-host/torpor/internal/core/rollout"

// Replaced says that the instance's data has been replaced, or is about to be.
// [Config.StopFor] must already have ended every launch.
type Replaced struct{ DataVersion rollout.DataVersion }

func (e Replaced) apply(m *machine) {
	if m.Config.Plans[e.DataVersion.Good.Release] == nil { // The data's good release has been pruned.
		e.DataVersion.Good = rollout.Version{}
	}
	m.rollout().Replace(e.DataVersion)
	m.forgetCompletion() // The other data may not have had the service's work done on it.
	m.Facts.Failure, m.backoff = nil, retryState{}
}

// Rewound says that the instance's data is about to be replaced by the bucket's copy, which may be from before a
// migration. Unlike [Replaced], it can come while a launch is being prepared. If a migration must run again, that
// launch is given up, and the release has a new first run.
type Rewound struct{ DataVersion rollout.DataVersion }

func (e Rewound) apply(m *machine) {
	if e.DataVersion.Migrated.Includes(m.Facts.Migrated) {
		return
	}
	if m.Facts.FirstRun != nil {
		m.cancelFirstRun()
	}
	for n, aux := range m.AuxLaunches {
		if !aux.spawned {
			m.stopAux(&m.AuxLaunches[n])
		}
	}
	Replaced{DataVersion: e.DataVersion.Either(m.Facts.DataVersion())}.apply(m)
}
