package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// fetchRetry is the pause after a release's files could not be fetched.
const fetchRetry = 2 * time.Second

// firstRunProgress tracks a first run, which is a run of any version other than the good one. Before
// anything that serves is touched, a first run needs three things, in this order: a slot in the rollout
// queue, a check of the release's files, and a durable [rollout.FirstRunRecord].
type firstRunProgress struct {
	awaitsSlot        bool
	checking, checked name.Release
	checkAgain        time.Time // when to repeat a check that met an infrastructure error
	write             uint64    // the journal write of Facts.FirstRun
	durable           bool
	prepared          uint64 // the journal write that ends the preparation; see [Prepared]
	started           bool   // the first run's server has been started
}

func (m *machine) rollout() rollout.Decision {
	return rollout.Decision{AppRollout: &m.AppRollout, InstanceState: &m.Facts.InstanceState, Offer: m.Config.Offer}
}

// chooseTarget accepts any rollback that can take effect, and sets the version that the instance should run.
func (m *machine) chooseTarget() {
	decision := m.rollout()
	if marker := decision.Marker; marker != nil && decision.FirstRun == nil && !m.runsRelease(marker.Release) {
		decision.AcceptRollback()
	}
	target := decision.Choose()
	// A failure on another instance keeps a release from starting here. But a
	// launch that already runs continues, and gets its own verdict.
	if l := m.firstRunServer(); l != nil && l.spawned && !l.outdated && l.Version == decision.Offered() {
		target = l.Version
	}
	if target != m.Target {
		m.Target = target
		m.backoff = retryState{}
		m.manuallyAsleep = false
		if m.Launch.Stage != Absent {
			m.windowFrom = m.Now
		}
	}
}

func (s State) runsRelease(release name.Release) bool {
	return slices.ContainsFunc(s.Running(), func(v rollout.Version) bool { return v.Release == release })
}

func (s State) runsOtherThan(version rollout.Version) bool {
	return slices.ContainsFunc(s.Running(), func(v rollout.Version) bool { return v != version })
}

// firstRunServer returns the server of the open first run, or nil.
func (s *State) firstRunServer() *Launch {
	if s.Facts.FirstRun == nil {
		return nil
	}
	return s.server(s.Facts.FirstRun.Launch)
}

// isFirstRun reports whether l is the server of the open first run.
func (s State) isFirstRun(l Launch) bool {
	return s.Facts.FirstRun != nil && s.Facts.FirstRun.Launch == l.ID
}

// isTryingTarget reports whether a first run is open for the target, and no restart has outdated it.
func (s State) isTryingTarget() bool {
	l := s.firstRunServer()
	return s.Facts.FirstRun != nil && s.Facts.FirstRun.Version == s.Target && (l == nil || !l.outdated)
}

// targetMayStart reports whether the target is the good version, or has a durable record of its first run.
func (s State) targetMayStart() bool {
	return s.Target.Release != 0 && (s.Target == s.Facts.Good || s.isTryingTarget() && s.firstRun.durable)
}

// reviewFirstRun notes whether the first run's record has become durable. It cancels the
// run if the record could not be written, or if the run is no longer wanted. A run whose
// server is ready continues until another server replaces that one.
func (m *machine) reviewFirstRun() {
	if m.Facts.FirstRun == nil {
		return
	}
	m.firstRun.durable = m.firstRun.durable || m.writes.isDone(m.firstRun.write)
	switch l := m.firstRunServer(); {
	case !m.firstRun.durable && m.writes.hasFailed(m.firstRun.write), m.writes.hasFailed(m.firstRun.prepared):
		m.cancelFirstRun()
		m.cannotBegin(fmt.Errorf("the journal could not record its first run: %w", m.writes.err))
	case m.Config.StopFor != "" || !m.isTryingTarget() && (l == nil || !l.ready()):
		m.cancelFirstRun()
	}
}

// cancelFirstRun ends the open first run with no verdict. If its server never had the gate, and
// another release is to follow, any changes to the data are undone first.
func (m *machine) cancelFirstRun() {
	if m.undo.FirstRunLaunch == m.Facts.FirstRun.Launch && !m.undo.opened && m.Config.StopFor == "" {
		m.undo.Due = true
	}
	m.rollout().Cancel(*m.Facts.FirstRun)
	m.endFirstRun()
}

// endFirstRun follows every outcome of a first run, because each outcome may change the target.
func (m *machine) endFirstRun() {
	m.firstRun = firstRunProgress{checking: m.firstRun.checking, checked: m.firstRun.checked}
	m.chooseTarget()
}

// cannotBegin handles a first run that cannot begin for now. It fails a pending restart. It
// fails waiting requests too, unless the good version can serve them.
func (m *machine) cannotBegin(err error) {
	m.failRestart(err)
	if m.needsFirstRunToServe() {
		m.Facts.Failure = &rollout.Failure{At: m.Now, Version: m.Target, Detail: err.Error()}
		m.loseServer(failureOutcome{Failure: *m.Facts.Failure}, m.demand.Cause)
	}
}

// firstRunCause returns why the target should have its first run now, or "" if it should not.
func (m *machine) firstRunCause() Cause {
	switch l := m.Launch; {
	case m.Config.StopFor != "" || m.Target.Release == 0 || m.Target == m.Facts.Good || m.isTryingTarget():
	case l.up():
		return m.swapCause(l)
	case l.Stage != Absent || m.isStartDelayed():
	case m.demand.Cause != "":
		return m.demand.Cause
	case m.planOf(m.Target).hasAlwaysWorker() || slices.ContainsFunc(m.AuxLaunches, func(s AuxLaunch) bool { return s.Always }):
		if m.reached(m.backoff.until) {
			return m.workerCause()
		}
	case m.OwesEagerRun(m.AppRollout):
		return ByEager
	}
	return ""
}

// OwesEagerRun reports whether an eager deploy has yet to take the instance through its release. It tries each
// instance once, and stops at a halt. It leaves out the instances that are pinned or stopped.
func (s State) OwesEagerRun(app rollout.AppState) bool {
	pointer, f := s.Config.Offer.Pointer, s.Facts.Failure
	if !s.Config.Eager || s.Target.Release != pointer.Release || s.Facts.Good.Release == pointer.Release {
		return false
	}
	hasFailed := f != nil && f.Version.Release == pointer.Release && f.At.UnixMilli() >= pointer.EagerAt
	isStopped := s.Config.StopFor != "" && !s.Config.StopFor.IsTemporaryStop()
	return !hasFailed && !isStopped && app.HaltOf(pointer.Release) == nil
}

// workerCause returns why a sleeping instance wakes when a release has a worker that always runs. The instance
// must wake, because only a server can settle a release. The rollout's first instance wakes for the deploy, as
// in any other app, and gets an idle window. The others stay awake only as long as they must.
func (m *machine) workerCause() Cause {
	if m.AppRollout.HasProven(rollout.RoundOf(m.Target)) {
		return ByWorker
	}
	return ByDeploy
}

// beginFirstRun takes the next step towards a first run: waiting for a slot,
// checking the files, or writing the record.
func (m *machine) beginFirstRun() {
	why := m.firstRunCause()
	m.firstRun.awaitsSlot = why != "" && m.firstRun.checking == 0 && !m.hasSlot(why)
	switch {
	case why == "" || m.firstRun.awaitsSlot || m.firstRun.checking != 0:
	case m.firstRun.checked != m.Target.Release && m.Target.Release != m.Facts.Good.Release:
		if !m.needsFirstRunToServe() && !m.reached(m.firstRun.checkAgain) {
			return
		}
		m.firstRun.checking = m.Target.Release
		m.do(Check{Release: m.Target.Release, CopyAhead: m.Launch.ready() && m.swapTo(m.Target).Marks()})
	case len(m.Former) < maxFormer && (m.reached(m.writes.retryAt) || m.needsFirstRunToServe()):
		if !m.Launch.up() && m.demand.Cause == "" {
			m.demand = Reason{Cause: why}
		}
		m.openFirstRun()
		m.firstRun.write = m.write()
	}
}

func (m *machine) openFirstRun() {
	m.rollout().Begin(m.Target, m.newID(), m.swapTo(m.Target))
	m.firstRun = firstRunProgress{checked: m.firstRun.checked}
	m.stepAgain() // Opening this run may have cancelled an earlier one.
}

// needsFirstRunToServe reports whether nothing is up and no good version may start.
// Such a first run does not wait for a slot, or for a pause after an error.
func (m *machine) needsFirstRunToServe() bool {
	return !m.Launch.up() && !m.rollout().Permits(m.Facts.Good)
}

func (m *machine) hasSlot(why Cause) bool {
	return m.needsFirstRunToServe() && why != ByEager || m.RolloutQueue.Admits(m.Config.ID, rollout.RoundOf(m.Target), m.AppRollout,
		m.Launch.up() || m.demand.Cause == "", m.planOf(m.Target).Concurrency)
}

// Claim returns the instance's place in its app's rollout queue. An instance keeps its slot
// while it checks the files, so that slots are granted in the order of asking.
func (s State) Claim() (claim rollout.Claim) {
	switch run := s.Facts.FirstRun; {
	case run != nil:
		l := s.firstRunServer()
		claim.Trying = rollout.RoundOf(run.Version)
		claim.Swapping = (l == nil || !l.ready()) && (s.Facts.Awake || s.demand.Cause.isOnlyToTry() || s.Launch.Why.Cause.isOnlyToTry())
	case s.firstRun.checking != 0 && s.Config.StopFor == "":
		claim.Trying, claim.Swapping = rollout.RoundOf(s.Target), s.Launch.up() || s.demand.Cause == ""
	}
	if s.firstRun.awaitsSlot {
		claim.Awaiting = rollout.RoundOf(s.Target)
	}
	return claim
}

// Checked is the outcome of a [Check].
type Checked struct {
	Release name.Release
	Err     error
	// InfraError has the same meaning as in [rollout.Failure].
	InfraError bool
}

func (e Checked) apply(m *machine) {
	m.firstRun.checking = 0
	m.chooseTarget()
	switch {
	case e.Err == nil:
		m.firstRun.checked = e.Release
	case e.Release != m.Target.Release || m.firstRunCause() == "":
	case e.InfraError:
		m.firstRun.checkAgain = m.Now.Add(fetchRetry)
		m.Facts.Failure = &rollout.Failure{At: m.Now, Version: m.Target, Detail: e.Err.Error()}
		m.cannotBegin(e.Err)
	default:
		m.openFirstRun()
		m.failBeforeServer(rollout.Failure{Detail: e.Err.Error()})
	}
}

// Prepared says that a launch for which [State.MustPrepare] is true now has everything it needs,
// including its snapshot. The caller then waits until MustPrepare is false. This extra journal write lets
// a successor tell that a node which died during the snapshot had executed nothing.
type Prepared struct{ ID name.ID }

func (e Prepared) apply(m *machine) {
	if m.MustPrepare(e.ID) && m.firstRun.prepared == 0 {
		m.rollout().EndPreparation()
		m.firstRun.prepared = m.write()
	}
}

// MustPrepare reports whether a launch would leave a marker, while the journal
// does not yet say that the launch may be about to execute.
func (s State) MustPrepare(id name.ID) bool {
	return s.wouldMark(id) && !s.writes.isDone(s.firstRun.prepared)
}

// wouldMark reports whether a launch would be the first to execute in a first run that leaves a marker.
func (s State) wouldMark(id name.ID) bool {
	run, aux := s.Facts.FirstRun, s.aux(id)
	if run == nil || !run.Marks || run.Executed {
		return false
	}
	return id == run.Launch || aux != nil && s.isFirstRunMigration(*aux)
}

// Spawning says that a launch is fully prepared and about to execute. The caller
// may execute it only if [State.Wants] is true after this step.
type Spawning struct{ ID name.ID }

func (e Spawning) apply(m *machine) {
	m.chooseTarget()
	m.reviewFirstRun()
	if m.MustPrepare(e.ID) {
		return
	}
	isFirstRun := false
	if l := m.server(e.ID); l != nil && l.Stage == Starting && m.mustNotStart(*l) == "" {
		l.spawned, isFirstRun = true, m.isFirstRun(*l)
	} else if aux := m.aux(e.ID); aux != nil && !aux.stopping && !m.mustStop(*aux) && m.rollout().Permits(aux.Version) {
		aux.spawned, isFirstRun = true, m.isFirstRunMigration(*aux)
	} else if aux != nil {
		m.stopAux(aux)
	}
	if isFirstRun {
		m.armUndo(e.ID)
		m.rollout().Execute()
	}
}

// Wants reports whether a launch has permission to execute.
func (s State) Wants(id name.ID) bool {
	if l := s.server(id); l != nil {
		return l.spawned && l.up()
	}
	aux := s.aux(id)
	return aux != nil && aux.spawned && !aux.stopping
}

// watchSettling settles the current server's release once the server and its
// workers have been up for long enough.
func (m *machine) watchSettling() {
	if m.isFirstRun(m.Launch) && m.Launch.Stage == Serving && !m.workersOwed() && m.reached(m.settlesAt()) {
		m.settle()
	}
}

// settle ends the open first run in success, which makes its version the good one.
func (m *machine) settle() {
	m.rollout().Settle(*m.Facts.FirstRun)
	m.Facts.Failure = nil
	m.endFirstRun()
	m.stepAgain()
}

// settled reports whether the current launch runs the good version.
func (s State) settled() bool { return s.Launch.Version == s.Facts.Good }
