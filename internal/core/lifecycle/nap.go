package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// napPause is how long a launch goes without a nap after one was [Disturbed].
const napPause = time.Minute

// NapsAt returns when the instance will nap if nothing else happens. It returns
// false if that time is not known.
func (s State) NapsAt(in Input) (at time.Time, ok bool) {
	// A nap would stall even a stream that does not count as a request.
	if s.Plan().Nap == 0 || s.Plan().WorkersOnly || s.Serving() == 0 || in.Traffic.Lingering > 0 {
		return time.Time{}, false
	}
	reasons := slices.DeleteFunc(s.AwakeReasons(in), func(r AwakeReason) bool {
		return r.Code == AwakeIdleWindow || r.Code == AwakeTimerDue || r.Code == AwakeNeverSleeps
	})
	if slices.ContainsFunc(reasons, func(r AwakeReason) bool { return r.Until.IsZero() }) {
		return time.Time{}, false
	}
	reasons = append(reasons, AwakeReason{Until: s.IdleSince(in).Add(s.Plan().Nap)}, AwakeReason{Until: s.Launch.idle.napAgainAt})
	return lastExpiry(reasons, in.Now), true
}

// serverAndWorkers returns the current server and the workers that sleep with it.
func (m *machine) serverAndWorkers() []name.ID {
	all := []name.ID{m.Launch.ID}
	for _, aux := range m.AuxLaunches {
		if aux.followsServer() && !aux.stopping {
			all = append(all, aux.ID)
		}
	}
	return all
}

// nap freezes a launch whose gate has just closed.
func (m *machine) nap() {
	m.Launch.Stage = Napping
	m.do(Freeze{Launches: m.serverAndWorkers()})
	m.announce(UserEvent{Kind: Napped, Reason: Reason{Cause: ByIdleness}})
}

// reconcileNap thaws a frozen launch when there is anything for it to do, even going to sleep.
// The rest of the state machine therefore never deals with a frozen launch.
func (m *machine) reconcileNap() {
	if why := m.thawReason(); why.Cause != "" {
		m.Launch.Stage = Serving
		if why.Cause.isAutomaticSleep() { // The launch has done nothing since it was found quiet, so it needs no new measurement.
			m.Launch.idle.work.since, m.Launch.idle.work.quietAt = m.Now, m.Now
		}
		m.do(Thaw{Launches: m.serverAndWorkers()})
		m.announce(UserEvent{Kind: Thawed, Reason: why})
	}
}

func (m *machine) thawReason() Reason {
	if why := m.endCause(m.Launch); why != "" {
		return Reason{Cause: why}
	}
	if m.orders.wake != "" || m.orders.sleep != 0 {
		return Reason{Cause: cmp.Or(m.orders.wake, ByCommand)}
	}
	want := m.Traffic.WaitingFor
	if m.Traffic.Waiting > 0 {
		return Reason{Cause: Cause(want.Cause), Detail: want.Detail, Agent: want.Agent}
	}
	if at, ok := m.SleepsAt(m.Input); ok && m.reached(at) {
		return Reason{Cause: m.sleepCause()}
	}
	if at, ok := m.NapsAt(m.Input); !ok || at.After(m.Now) {
		return Reason{Cause: ByWork}
	}
	return Reason{}
}

// Disturbed says that a launch could not be frozen, or must not stay frozen.
type Disturbed struct{ Launch name.ID }

func (e Disturbed) apply(m *machine) {
	if e.Launch == m.Launch.ID || m.aux(e.Launch) != nil {
		m.Launch.idle.napAgainAt = m.Now.Add(napPause)
	}
}
