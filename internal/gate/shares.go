package gate

import (
	"sync"

	"github.com/torpor-host/torpor/internal/name"
)

// hasRoom reports whether an instance that has own of the used places may take
// another. The first three quarters of a limit go to whoever asks. Beyond them an
// instance gets a place only while it has less than an eighth of what is still free,
// so each one that hangs leaves most of the remainder to the others.
func hasRoom(own, used, limit int) bool {
	free := limit - used
	return free > limit/4 || own*8 < free
}

// Shares divides the requests and connections that a node can have open among its instances.
type Shares struct {
	limit int

	mu   sync.Mutex // guards the rest
	used int
	own  map[name.Instance]int // has no zeros
}

// NewShares returns shares of limit places in all.
func NewShares(limit int) *Shares {
	return &Shares{limit: limit, own: make(map[name.Instance]int)}
}

// Take gives an instance one more place, unless it has its share already.
func (s *Shares) Take(instance name.Instance) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.own[instance]
	if !hasRoom(own, s.used, s.limit) {
		return false
	}
	s.own[instance] = own + 1
	s.used++
	return true
}

// Return gives back a place that Take gave.
func (s *Shares) Return(instance name.Instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used--
	if own := s.own[instance]; own > 1 {
		s.own[instance] = own - 1
	} else {
		delete(s.own, instance)
	}
}
