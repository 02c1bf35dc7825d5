package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// maxSettleWait is how long an order to sleep waits for a release to settle.
const maxSettleWait = 30 * time.Second

// Order is a user's command. It gets an [Answer] once its outcome is known, and that
// one answer serves everyone who gave the same order in the meantime.
type Order int

// The orders.
const (
	// OrderWake is answered once a launch serves.
	OrderWake Order = iota
	// OrderRestart is answered once a new launch serves, and the old one is gone.
	OrderRestart
	// OrderSleep is answered once the present launch is gone.
	OrderSleep
	// OrderStop is answered once nothing runs. The order only waits: [Config.StopFor] causes the stop.
	OrderStop
)

// Ordered says that an order has been given.
type Ordered struct {
	Order Order
	Cause Cause // why to wake; [ByCommand] if empty
}

// orders lists the orders that await an answer.
type orders struct {
	wake          Cause
	restart, stop bool
	sleep         name.ID // the launch that is to end
}

func (e Ordered) apply(m *machine) {
	switch e.Order {
	case OrderWake:
		if m.orders.wake != ByCommand { // A user's command takes precedence, because the user waits for its answer.
			m.orders.wake = cmp.Or(e.Cause, ByCommand)
		}
		m.orderWake()
	case OrderRestart:
		m.orders.restart = true
		m.writes.retryAt = time.Time{}
		m.pauses = nil
		m.forgetCompletion()
		m.outdate(true)
		m.orderWake()
	case OrderSleep:
		m.orderSleep()
	case OrderStop:
		if m.Config.StopFor == "" {
			m.answer(OrderStop, supersededBy(ByCommand))
			return
		}
		m.orders.stop = true
	}
}

// Outdated says that a launch cannot take a changed setting while it runs. It has the effect of [OrderRestart].
type Outdated struct{ ID name.ID }

func (e Outdated) apply(m *machine) {
	isServer := func(l Launch) bool { return l.ID == e.ID && !l.outdated && l.Stage != Stopping }
	isWorker := func(aux AuxLaunch) bool { return aux.ID == e.ID && !aux.outdated }
	if m.Config.StopFor == "" && (isServer(m.Launch) || isServer(m.Next) || slices.ContainsFunc(m.AuxLaunches, isWorker)) {
		Ordered{Order: OrderRestart}.apply(m)
	}
}

// outdate marks every launch as one that a restart must replace, or clears those marks.
func (m *machine) outdate(outdated bool) {
	for _, l := range m.Servers() {
		m.server(l.ID).outdated = outdated
	}
	for n := range m.AuxLaunches {
		m.AuxLaunches[n].outdated = outdated
	}
}

// failRestart cancels a pending restart, and answers it with err. The running launches carry on.
func (m *machine) failRestart(err error) {
	if m.orders.restart {
		m.answer(OrderRestart, err)
		m.orders.restart = false
		m.outdate(false)
	}
}

// orderWake removes what would keep a launch from serving: a backoff, or a
// sleep that has not yet sent its signal.
func (m *machine) orderWake() {
	m.windowFrom, m.backoff = m.Now, retryState{}
	if m.Launch.Stage == Stopping {
		return
	}
	m.answerSleep(errWoken)
	if m.Launch.stop.cause.isSleep() {
		m.resume(nil)
	}
}

func (m *machine) orderSleep() {
	l := m.Launch
	switch {
	case l.Stage == Absent:
		m.answer(OrderSleep, nil)
	case m.Config.StopFor == "" && m.swapping():
		m.answer(OrderSleep, fault.Conflict.Errorf("it is in the middle of a swap: try again in a moment"))
	case !m.settled() && l.Stage != Stopping && !m.isFirstRun(l):
		m.answer(OrderSleep, fault.Conflict.Errorf("%s has not settled, and nothing else may run: roll back, retry or deploy", l.Version.Release))
	case !m.settled() && l.Stage != Stopping && m.settleLeft() > maxSettleWait:
		m.answer(OrderSleep, fault.Conflict.Errorf("%s has %s left to settle, and cannot sleep before then",
			l.Version.Release, human.Duration(m.settleLeft())))
	default:
		m.orders.sleep = l.ID
	}
}

func (m *machine) settleLeft() time.Duration {
	if m.Launch.ReadyAt.IsZero() {
		return m.Plan().Settle
	}
	return m.settlesAt().Sub(m.Now)
}

func (m *machine) answer(o Order, err error) {
	m.answers = append(m.answers, Answer{Order: o, Err: err})
}

// answerAwake answers the orders that wait for a launch to serve.
func (m *machine) answerAwake(err error) {
	if m.orders.wake != "" {
		m.answer(OrderWake, err)
	}
	m.orders.wake = ""
	if err != nil {
		m.failRestart(err)
	} else if m.orders.restart && !m.Launch.outdated && len(m.Former) == 0 {
		m.answer(OrderRestart, nil)
		m.orders.restart = false
	}
}

func (m *machine) answerSleep(err error) {
	if m.orders.sleep != 0 {
		m.answer(OrderSleep, err)
		m.orders.sleep = 0
	}
}

// answerForcedStop fails the orders that wait for a launch, and answers an order to stop once nothing runs.
func (m *machine) answerForcedStop() {
	m.answerAwake(supersededBy(m.Config.StopFor))
	allGone := m.Launch.Stage == Absent && len(m.Former) == 0 && !slices.ContainsFunc(m.AuxLaunches, m.isForcedToStop)
	if m.orders.stop && allGone && !m.undo.begun {
		m.answer(OrderStop, nil)
		m.orders.stop = false
	}
}

// StartError is the answer to an order whose launch did not get ready.
type StartError struct{ Failure rollout.Failure }

func (e *StartError) Error() string {
	return e.Failure.Version.Release.String() + " did not start: " + e.Failure.Detail
}

// ErrDown is the answer to an order that needs a launch, when no release may be started.
var ErrDown = fault.Conflict.Errorf("it is down")

var (
	errVisited = fault.Conflict.Errorf("a request arrived while it was draining, so it stays awake")
	errWoken   = fault.Conflict.Errorf("it was told to wake meanwhile")
)

func errStillBusy(inFlight int, drain time.Duration) error {
	return fault.Conflict.Errorf("%s still in flight after %s, so it stays awake; `torpor stop` does not wait for ever",
		human.Count(inFlight, "request was", "requests were"), human.Duration(drain))
}

func supersededBy(c Cause) error {
	switch c {
	case ByStop:
		return fault.Conflict.Errorf("it is stopped; `torpor start` lets it run again")
	case ByRemoval:
		return fault.Conflict.Errorf("it has been removed")
	case ByData:
		return fault.Conflict.Errorf("its data is being copied or replaced: try again in a moment")
	case ByMove:
		return fault.Conflict.Errorf("it is moving to another node: try again in a moment")
	case ByLease:
		return fault.Unavailable.Errorf("it has data.failover, and its node has no lease from etcd")
	case ByShutdown:
		return fault.Conflict.Errorf("the node is shutting down")
	case ByCommand:
		return fault.Conflict.Errorf("it was started again meanwhile")
	default:
		return fault.Conflict.Errorf("a swap superseded this command (%s)", c)
	}
}
