package gate

import (
	"errors"
	"time"
)

// Reason says why a request was refused. The values appear in the Torpor-Reason header.
type Reason string

// The reasons.
const (
	Down        Reason = "down"
	HandedOver  Reason = "handed-over" // retry at the node's new process; no visitor sees this
	NoEtcd      Reason = "no-etcd"
	NotDurable  Reason = "not-durable" // the app has had the request, and its response is withheld
	Overloaded  Reason = "overloaded"
	Stopped     Reason = "stopped"
	WakeFailed  Reason = "wake-failed"
	WakeOff     Reason = "wake-off"
	WakeTimeout Reason = "wake-timeout"
)

// Refusal is the error for a request that was refused.
type Refusal struct {
	Reason  Reason
	RetryAt time.Time // zero if unknown
}

func (r *Refusal) Error() string { return "request refused: " + string(r.Reason) }

// IsHandedOver reports whether err is a [Refusal] with the reason [HandedOver].
func IsHandedOver(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Reason == HandedOver
}
