package lifecycle

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Hibernation is a nap in which the launch's memory is given back to the machine. Everything in nap.go holds for it.
const (
	// followTime is how long a dependency must have had no visitor of its own, to hibernate with its dependents.
	followTime = 10 * time.Second
	// turnPause is how often a hibernator that is due to stop asks for its turn.
	turnPause = 250 * time.Millisecond
	// shutdownTurnWait is how long a hibernator waits for its turn in a shutdown. That leaves it time
	// for its grace period, before the shutdown kills whatever remains.
	shutdownTurnWait = 15 * time.Second
	// After maxSlowResumes resumes in a row that were slower than the launch's start,
	// the instance sleeps instead of hibernating, for slowResumeLife.
	maxSlowResumes = 3
	slowResumeLife = 24 * time.Hour
)

// Hibernation is how far a nap has become a hibernation.
type Hibernation struct {
	IsWanted   bool // the launch has been told to page out
	IsPagedOut bool // the launch has given its memory back
	// Obstacle says why the page-out failed, in which case the launch only naps. Note says why part of the memory stays.
	Obstacle, Note string
}

// IsUnderWay reports whether a page-out has begun, and has had no outcome yet.
func (h Hibernation) IsUnderWay() bool { return h.IsWanted && !h.IsPagedOut && h.Obstacle == "" }

// Hibernation returns the state of the instance's hibernation. It is zero unless the instance naps.
func (s State) Hibernation() Hibernation {
	h := s.Launch.nap.hibernation
	for _, worker := range s.AuxLaunches {
		if h.IsPagedOut && worker.obstacle != "" {
			h.Note = "worker " + worker.Name + " keeps its memory, as " + worker.obstacle
		}
	}
	return h
}

// HibernatesAt returns when the instance will hibernate if nothing else happens. It returns
// false if that time is not known.
func (s State) HibernatesAt(in Input) (at time.Time, ok bool) {
	switch after := s.Plan().Hibernate; {
	case s.followsDependents(in):
		at = in.Traffic.LastVisit.Add(followTime)
	case after == 0:
		return time.Time{}, false
	case !s.isCrowded(in):
		at = s.IdleSince(in).Add(after)
	}
	freeAt, ok := s.mayFreezeAt(in)
	return latest(at, freeAt), ok
}

// followsDependents reports whether the instance is to hibernate because every launch that needs it does.
func (s State) followsDependents(in Input) bool {
	if s.Config.Dependents == 0 { // After a restart of the node, the dependents of a hibernator have yet to claim it again.
		return s.Launch.Stage == Napping && in.Now.Before(s.neededUntil)
	}
	return s.Config.DependentsRest != Running && !s.Plan().MustProve
}

// isToHibernate reports whether a napping launch should be paged out.
func (m *machine) isToHibernate() bool {
	h := &m.Launch.nap.hibernation
	if at, ok := m.HibernatesAt(m.Input); !h.IsWanted && ok && m.reached(at) {
		h.IsWanted = true
	}
	return h.IsWanted
}

// napCause returns the cause of a nap or a hibernation that begins now.
func (m *machine) napCause() Cause {
	if m.isCrowded(m.Input) {
		return ByMemory
	}
	return ByIdleness
}

// Paged is the outcome of a [SetRest] to [PagedOut]. It comes again if swap is later turned on or off.
type Paged struct {
	Launch         name.ID
	Obstacle, Note string // see [Hibernation]
	Took           time.Duration
}

func (e Paged) apply(m *machine) {
	h := &m.Launch.nap.hibernation
	if !h.IsWanted {
		return
	}
	if worker := m.aux(e.Launch); worker != nil {
		worker.obstacle = e.Obstacle
	}
	if e.Launch != m.Launch.ID {
		return
	}
	switch {
	case e.Obstacle == "" && !h.IsPagedOut:
		m.announce(UserEvent{Kind: Hibernated, Reason: Reason{Cause: m.napCause()}, Took: e.Took})
	case e.Obstacle != "" && h.IsPagedOut:
		m.announce(UserEvent{Kind: Napped, Reason: Reason{Cause: ByFailure, Detail: e.Obstacle}})
	}
	*h = Hibernation{IsWanted: true, IsPagedOut: e.Obstacle == "", Obstacle: e.Obstacle, Note: e.Note}
}

// awaitsStopTurn reports whether a napping launch that must end is to stay frozen for now.
// Only the causes that come to many instances at once make it wait.
func (m *machine) awaitsStopTurn(why Cause) bool {
	nap := &m.Launch.nap
	if why == ByShutdown && nap.turnsEndAt.IsZero() {
		nap.turnsEndAt = m.Now.Add(shutdownTurnWait)
	}
	mayWait := why == ByStop || why == ByRemoval || why == ByShutdown && !m.reached(nap.turnsEndAt)
	return mayWait && !m.Config.Hurried && !m.mayLeaveHibernation()
}

// mayLeaveHibernation reports whether a launch that is due to stop may be thawed for that now. An
// app touches most of its memory as it exits, so the node's hibernators stop only a few at a time.
func (m *machine) mayLeaveHibernation() bool {
	if !m.Hibernation().IsPagedOut {
		return true
	}
	m.Launch.idle.hasTurn = m.TakeStopTurn == nil || m.TakeStopTurn()
	if !m.Launch.idle.hasTurn {
		m.reached(m.Now.Add(turnPause))
	}
	return m.Launch.idle.hasTurn
}

// hibernatesUntilSlot reports whether a hibernator that is to be swapped must wait for its slot in the
// rollout. It waits frozen, since an app's tenants may not all fit in memory.
func (m *machine) hibernatesUntilSlot() bool {
	why := m.firstRunCause()
	m.firstRun.awaitsSlot = m.Hibernation().IsPagedOut && why != "" && !m.hasSlot(why)
	return m.firstRun.awaitsSlot
}

// HasStopTurn reports whether the instance still uses the turn that [Input.TakeStopTurn] gave it.
func (s State) HasStopTurn(in Input) bool {
	if !s.Launch.idle.hasTurn || s.Launch.Stage == Napping {
		return false
	}
	at, ok := s.SleepsAt(in)
	return s.Launch.stop.cause != "" || ok && !at.After(in.Now)
}

// SlowResume records that a release took longer to resume from hibernation than to start.
type SlowResume struct {
	Release name.Release  `json:"release"`
	Resume  time.Duration `json:"resume"`
	Start   time.Duration `json:"start"`
	Until   time.Time     `json:"until"` // when hibernation is tried again
}

func (m *machine) compareWithStart(resume time.Duration) {
	l, start := &m.Launch, m.Facts.StartTook
	l.idle.slowResumes++
	if resume <= start || start == 0 {
		l.idle.slowResumes = 0
	}
	if l.idle.slowResumes >= maxSlowResumes {
		m.Facts.SlowResume = &SlowResume{Release: l.Version.Release, Resume: resume, Start: start, Until: m.Now.Add(slowResumeLife)}
	}
}

// SleepsInstead returns the evidence for which the instance sleeps when it is due to hibernate, or nil if it does not.
func (s State) SleepsInstead(in Input) *SlowResume {
	slow, release := s.Facts.SlowResume, max(s.Launch.Version.Release, s.Target.Release)
	if slow == nil || slow.Release != release || !in.Now.Before(slow.Until) || s.Plan().Hibernate == 0 || s.Plan().NeverSleep {
		return nil
	}
	return slow
}

// IdleWindow returns how long the instance must be idle before it sleeps.
func (s State) IdleWindow(in Input) time.Duration {
	if s.SleepsInstead(in) != nil {
		return s.Plan().Hibernate
	}
	return s.Plan().Idle
}
