package timers

import (
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Occurrence names a tick across a change of the node's process.
type Occurrence struct {
	Instance name.ID           `json:"instance"`
	Kind     journal.TimerKind `json:"kind"`
	Name     string            `json:"name"`
	At       int64             `json:"at"` // in Unix milliseconds
}

func (t Tick) occurrence() Occurrence {
	return Occurrence{Instance: t.ID, Kind: t.Kind, Name: t.Name, At: t.At.UnixMilli()}
}

// Predecessor is the process that the node took over from, while that finishes its work.
type Predecessor interface {
	// Tick returns a way to wait for its result with a tick, or nil if it had not sent that one.
	Tick(Occurrence) (await func() Result)
}

// HandOver stops the service from sending or recording ticks, and returns those
// that apps are handling now. The result of each comes on the channel.
func (s *Service) HandOver() ([]Occurrence, <-chan Ended) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Occurrence
	for _, o := range s.sent {
		all = append(all, o)
	}
	s.heir = make(chan Ended, len(all))
	return all, s.heir
}

// Ended is how a tick that was handed over has ended.
type Ended struct {
	Occurrence Occurrence `json:"occurrence"`
	Result     Result     `json:"result"`
}

// send delivers a tick, unless the predecessor has. So a schedule overlaps
// itself no more across an upgrade than otherwise.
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

// isFinal reports whether the app has dealt with the tick. Anything less may be the node's doing.
func (r Result) isFinal() bool { return r.Outcome == journal.Done || r.Outcome == journal.Refused }

// passOn notes that a delivery has ended, and reports whether its result is a successor's to record.
func (b *batch) passOn(t *timer, result Result) bool {
	occurrence, wasSent := b.sent[t]
	delete(b.sent, t)
	if wasSent && b.heir != nil {
		b.heir <- Ended{Occurrence: occurrence, Result: result}
	}
	return b.heir != nil
}
