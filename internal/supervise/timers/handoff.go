package timers

import (
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Occurrence identifies a tick across an upgrade.
type Occurrence struct {
	Instance name.ID           `json:"instance"`
	Kind     journal.TimerKind `json:"kind"`
	Name     string            `json:"name"`
	At       int64             `json:"at"` // in Unix milliseconds
}

func (t Tick) occurrence() Occurrence {
	return Occurrence{Instance: t.ID, Kind: t.Kind, Name: t.Name, At: t.At.UnixMilli()}
}

// Predecessor is the old node process in an upgrade, while it finishes its deliveries.
type Predecessor interface {
	// Tick returns a function that waits for the result of a tick that the
	// predecessor sent, or nil if it did not send that tick.
	Tick(Occurrence) (await func() Result)
}

// HandOver stops the service from sending or recording ticks, and returns the ticks
// that apps are handling now. Their results arrive on the channel.
func (s *Service) HandOver() ([]Occurrence, <-chan Ended) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Occurrence
	for _, o := range s.sent {
		all = append(all, o)
	}
	s.successor = make(chan Ended, len(all))
	return all, s.successor
}

// Ended is the result of a tick that was handed over.
type Ended struct {
	Occurrence Occurrence `json:"occurrence"`
	Result     Result     `json:"result"`
}

// send delivers a tick, unless the predecessor has already sent it. So an
// upgrade cannot make a schedule overlap itself.
func (l *lane) send(tick Tick) Result {
	if before := l.cfg.Predecessor; before != nil {
		if await := before.Tick(tick.occurrence()); await != nil && tick.Sending() {
			if result := await(); result.isFinal() {
				return result
			}
		}
	}
	return l.target.Deliver(tick)
}

// isFinal reports whether the app has accepted or refused the tick. Any other
// result may have been caused by the node.
func (r Result) isFinal() bool { return r.Outcome == journal.Done || r.Outcome == journal.Refused }

// passOn notes that a delivery has ended. It reports whether the service has
// handed over, in which case the successor records the result.
func (b *batch) passOn(t *timer, result Result) bool {
	occurrence, wasSent := b.sent[t]
	delete(b.sent, t)
	if wasSent && b.successor != nil {
		b.successor <- Ended{Occurrence: occurrence, Result: result}
	}
	return b.successor != nil
}
