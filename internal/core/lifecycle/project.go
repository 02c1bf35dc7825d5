package lifecycle

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// A project is an instance that runs nothing, and needs all of its services. So they are awake whenever it is. In
// return, it stays awake while any of them has a reason of its own, which its caller passes in [Input.Services].

const (
	// servicePoll is how often a project looks again at the reasons for which its services keep it awake.
	servicePoll = time.Second
	// visitedWindow is how long a visit keeps a project awake, if the visited service has no idle window because it never sleeps.
	visitedWindow = 15 * time.Minute
	// maxEarlyExits is how many times in a row a service is started again after an early exit, before the exit counts as a failure.
	maxEarlyExits = 3
)

// ServiceReason is a reason why one of a project's services keeps the project awake.
type ServiceReason struct {
	Service name.Instance
	Text    string    // the reason, as [State.Explain] gives it
	Until   time.Time // zero if that is not known
	// Firm says that even an order to sleep does not override the reason, and Soft that an eviction does.
	Firm, Soft bool
}

// ReasonsForProject returns a service's own reasons to stay awake. They leave out that the project or another service
// needs it, or else a project could never sleep. They also leave out that it never sleeps, which concerns it alone.
func (s State) ReasonsForProject(in Input) (own []ServiceReason) {
	s.Config.Dependents, s.Config.Dependent = 0, s.Config.Outsider
	if s.Config.Outsider != "" {
		s.Config.Dependents = 1
	}
	reasons := s.AwakeReasons(in)
	if s.Plan().NeverSleep && !in.Traffic.LastVisit.IsZero() {
		reasons = append(reasons, AwakeReason{Code: AwakeVisited, Until: in.Traffic.LastVisit.Add(visitedWindow)})
	}
	for _, r := range reasons {
		keepsFailing := s.Facts.Failure != nil && (r.Code == AwakeStarting || r.Code == AwakeSwap)
		if keepsFailing || r.Code == AwakeNeverSleeps || !r.Until.IsZero() && !r.Until.After(in.Now) {
			continue
		}
		own = append(own, ServiceReason{
			Service: s.Config.Instance, Text: s.Explain(r, in), Until: r.Until,
			Firm: r.Code == AwakeBusy || r.Code == AwakeNeeded || r.Code == AwakeJob || r.Code == AwakeExec || r.Code == AwakeMigration,
			Soft: r.Code == AwakeIdleWindow || r.Code == AwakeVisited || r.Code == AwakeWarm || r.Code == AwakeTimerDue,
		})
	}
	return own
}

// serviceReasons returns those of a project's [Input.Services] that match.
func serviceReasons(in Input, matches func(ServiceReason) bool) (reasons []AwakeReason) {
	for _, r := range in.Services {
		if matches(r) {
			reasons = append(reasons, AwakeReason{Code: AwakeService, Until: r.Until, Subject: string(r.Service) + ": " + r.Text})
		}
	}
	return reasons
}

// watchServices arranges another step, because nothing tells a project when a service's
// reason ends. Even one with a known end may be cut short, by a deploy or a setting.
func (m *machine) watchServices() {
	if len(m.Services) > 0 {
		m.reached(m.Now.Add(servicePoll))
	}
}

// IsComing reports whether an instance that others need has no server for them now, and is expected to have one soon.
func (s State) IsComing() bool {
	isStopped := s.Config.StopFor != "" && !s.Config.StopFor.IsTemporaryStop()
	return s.Config.Dependents > 0 && !s.Launch.hasGate() && s.Launch.Stage != Napping && s.Facts.Failure == nil && !isStopped && !s.IsDown()
}

// IsOutgoing reports whether a service's server is about to be replaced. One whose swap has to wait its turn is not.
func (s State) IsOutgoing() bool { return s.Plan().IsService && s.swapping() && !s.firstRun.awaitsSlot }

// Completed says that a service has exited with status 0, and so has done its work. The launch stays in place, and counts as ready.
type Completed struct {
	Launch name.ID
	// ForGood has later launches of the same version run nothing, since a wake must not repeat a migration or a seed.
	ForGood bool
	// IsBrief says that the service ran no longer than a one-shot would. That counts as ForGood, unless its version is [Facts.Lasting].
	IsBrief bool
}

func (e Completed) apply(m *machine) {
	if l := m.server(e.Launch); l != nil && l.up() {
		if e.ForGood || e.IsBrief && l.Version != m.Facts.Lasting {
			m.Facts.Completed = l.Version
		}
		Ready{Launch: e.Launch}.apply(m)
	}
	if e.Launch == m.Launch.ID && m.Launch.ready() && m.isFirstRun(m.Launch) {
		m.settle()
	}
}

// noteLasting comes before a sleep. A service that has not completed by then is a worker, which every wake must start.
func (m *machine) noteLasting() {
	if m.Plan().IsService && m.Launch.Version != m.Facts.Completed {
		m.Facts.Lasting = m.Launch.Version
	}
}

// forgetCompletion has a service run as if its version were new.
func (m *machine) forgetCompletion() {
	m.Facts.Completed, m.Facts.Lasting = rollout.Version{}, rollout.Version{}
}

// retryEarlyExit replaces the current server without a verdict, and reports whether it did. Requests go on waiting.
// A project's services start together, and many exit if a database is not there yet.
func (m *machine) retryEarlyExit() bool {
	if m.earlyExits >= maxEarlyExits || m.standby() != nil || m.Next.Stage != Absent {
		m.earlyExits = 0
		return false
	}
	m.earlyExits++
	m.stop(ByRestart)
	m.Launch.stop.isRetry = true
	return true
}
