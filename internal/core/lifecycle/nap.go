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
	if s.Plan().Nap == 0 || s.Plan().Serverless || s.Serving() == 0 || in.Traffic.Lingering > 0 {
		return time.Time{}, false
	}
	holds := slices.DeleteFunc(s.AwakeReasons(in), func(h AwakeReason) bool {
		return h.Code == AwakeIdleWindow || h.Code == AwakeTimerDue || h.Code == AwakeNeverSleeps
	})
	if slices.ContainsFunc(holds, func(h AwakeReason) bool { return h.Until.IsZero() }) {
		return time.Time{}, false
	}
	holds = append(holds, AwakeReason{Until: s.IdleSince(in).Add(s.Plan().Nap)}, AwakeReason{Until: s.Launch.napAgainAt})
	return lastOf(holds, in.Now), true
}

// serverAndWorkers returns the current server and the workers that sleep with it.
func (m *machine) nappers() []name.ID {
	all := []name.ID{m.Launch.ID}
	for _, side := range m.AuxLaunches {
		if side.followsServer() && !side.stopping {
			all = append(all, side.ID)
		}
	}
	return all
}

// nap freezes a launch whose gate has just closed.
func (m *machine) nap() {
	m.Launch.Stage = Napping
	m.do(Freeze{Launches: m.nappers()})
	m.announce(UserEvent{Kind: Napped, Reason: Reason{Cause: ByIdleness}})
}

// reconcileNap thaws a frozen launch when there is anything for it to do, even going to sleep.
// The rest of the state machine therefore never deals with a frozen launch.
func (m *machine) steerNap() {
	if why := m.thawReason(); why.Cause != "" {
		m.Launch.Stage = Serving
		if why.Cause.isUnasked() { // The launch has done nothing since it was found quiet, so it needs no new measurement.
			m.Launch.work.since, m.Launch.work.quietAt = m.Now, m.Now
		}
		m.do(Thaw{Launches: m.nappers()})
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
	if e.Launch == m.Launch.ID || m.side(e.Launch) != nil {
		m.Launch.napAgainAt = m.Now.Add(napPause)
	}
}
