package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// napPause is how long a launch whose nap was disturbed goes without another.
const napPause = time.Minute

// NapsAt returns when the instance will nap if nothing else happens, and false if that is not known.
func (s State) NapsAt(in Input) (at time.Time, ok bool) {
	// A stream that does not count as a request would still stall.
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

// nappers returns the launches that a nap freezes.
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

// steerNap thaws the launch if anything at all is wanted of it. All else, its sleep too, then happens as to one that serves.
func (m *machine) steerNap() {
	if why := m.thawReason(); why.Cause != "" {
		m.Launch.Stage = Serving
		if why.Cause.isUnasked() { // It is thawed only to sleep, and has done nothing since it was found quiet.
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

// Disturbed says that a launch could not be frozen, or must not stay so.
type Disturbed struct{ Launch name.ID }

func (e Disturbed) apply(m *machine) {
	if e.Launch == m.Launch.ID || m.side(e.Launch) != nil {
		m.Launch.napAgainAt = m.Now.Add(napPause)
	}
}
