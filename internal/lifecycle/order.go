package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/name"
)

// maxSettleWait is how long an order to sleep waits for a release to settle.
const maxSettleWait = 30 * time.Second

// Order is a command that gets an [Answer] once its outcome is known. One
// answer serves for all who gave the same order meanwhile.
type Order int

// The orders.
const (
	// OrderWake is answered once a launch serves.
	OrderWake Order = iota
	// OrderRestart is answered once a new launch serves.
	OrderRestart
	// OrderSleep is answered once the present launch is gone.
	OrderSleep
	// OrderHalt is answered once nothing runs. Config.Halt does the halting.
	OrderHalt
)

// Ordered is the event of an order.
type Ordered struct {
	Order Order
	Cause Cause // for a wake; [ByCommand] if empty
}

// orders holds those that await an answer.
type orders struct {
	wake             Cause
	restarting, halt bool
	restart, sleep   name.ID // the launch that is to end
}

func (e Ordered) apply(m *machine) {
	switch e.Order {
	case OrderWake:
		m.orders.wake = cmp.Or(e.Cause, ByCommand)
		m.orderWake()
	case OrderRestart:
		m.orders.restarting, m.orders.restart = true, m.Launch.ID
		m.writeAgain, m.pauses = time.Time{}, nil
		for n := range m.Sides {
			m.Sides[n].outdated = true
		}
		m.orderWake()
	case OrderSleep:
		m.orderSleep()
	case OrderHalt:
		if m.Config.Halt == "" {
			m.answer(OrderHalt, supersededBy(ByCommand))
			return
		}
		m.orders.halt = true
	}
}

// orderWake clears the way for a launch to serve.
func (m *machine) orderWake() {
	m.windowFrom, m.backoff = m.Now, backoff{}
	if m.Launch.Stage == Stopping {
		return
	}
	m.answerSleep(errWoken)
	if m.Launch.ending.isSleep() {
		m.resume(nil)
	}
}

func (m *machine) orderSleep() {
	l := m.Launch
	switch {
	case l.Stage == Absent:
		m.answer(OrderSleep, nil)
	case l.Stage != Stopping && m.Config.Halt == "" && m.mustEnd() != "" || l.ending.isSwap():
		m.answer(OrderSleep, fault.Conflict.Errorf("it is in the middle of a swap: try again in a moment"))
	case !m.settled() && l.Stage != Stopping && m.settleLeft() > maxSettleWait:
		m.answer(OrderSleep, fault.Conflict.Errorf("%s has %s left to settle, and cannot sleep before then",
			l.Version.Release, human.Duration(m.settleLeft())))
	default:
		m.orders.sleep = l.ID
	}
}

func (m *machine) settleLeft() time.Duration {
	if m.Launch.ReadyAt.IsZero() {
		return m.Config.Settle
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
	if m.orders.restarting {
		m.answer(OrderRestart, err)
	}
	m.orders.wake, m.orders.restarting, m.orders.restart = "", false, 0
}

func (m *machine) answerSleep(err error) {
	if m.orders.sleep != 0 {
		m.answer(OrderSleep, err)
		m.orders.sleep = 0
	}
}

// answerHalt answers the orders that a halt decides.
func (m *machine) answerHalt() {
	m.answerAwake(supersededBy(m.Config.Halt))
	if m.orders.halt && m.Launch.Stage == Absent && !slices.ContainsFunc(m.Sides, m.isHalted) {
		m.answer(OrderHalt, nil)
		m.orders.halt = false
	}
}

// StartError is the answer to an order whose launch did not get ready.
type StartError struct{ Failure *Failure }

func (e *StartError) Error() string {
	return e.Failure.Version.Release.String() + " did not start: " + e.Failure.Detail
}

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
	case ByShutdown:
		return fault.Conflict.Errorf("the node is shutting down")
	case ByCommand:
		return fault.Conflict.Errorf("it was started again meanwhile")
	default:
		return fault.Conflict.Errorf("a swap took over (%s)", c)
	}
}
