package gate

import (
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
)

// hasRoom reports whether an instance may take one more of limit places. The instance has own places
// already, its app has ofApp, and used are taken in all. The limit is given out in three parts:
//
//   - The first three quarters go to any instance.
//   - The next eighth goes to instances that have less than an eighth of what is left of that
//     part. So an instance that hangs leaves room for its app's other instances.
//   - The rest goes only to instances that have less than an eighth of what is free, in apps that have less
//     than a quarter of what is free. So an app that hangs leaves room for other apps, however many instances
//     it has.
func hasRoom(own, ofApp, used, limit int) bool {
	free := limit - used
	return free > limit/4 || own*8 < free-limit/8 || own*8 < free && ofApp*4 < free
}

// counts stores no zeros, so that an idle instance or app takes no memory.
type counts[K comparable] map[K]int

func (c counts[K]) decrement(key K) {
	if n := c[key]; n > 1 {
		c[key] = n - 1
	} else {
		delete(c, key)
	}
}

// Shares divides the requests and connections that a node can have open among its apps and their instances.
type Shares struct {
	limit int

	mu    sync.Mutex // guards the fields below
	used  int
	own   counts[name.Instance]
	ofApp counts[name.App]
}

// NewShares returns a Shares that gives out limit places in all.
func NewShares(limit int) *Shares {
	return &Shares{limit: limit, own: make(counts[name.Instance]), ofApp: make(counts[name.App])}
}

// Take gives an instance one more place. It reports false if the instance or its app has used up its share.
func (s *Shares) Take(instance name.Instance) bool {
	app := instance.App()
	s.mu.Lock()
	defer s.mu.Unlock()
	own, ofApp := s.own[instance], s.ofApp[app]
	if !hasRoom(own, ofApp, s.used, s.limit) {
		return false
	}
	s.own[instance] = own + 1
	s.ofApp[app] = ofApp + 1
	s.used++
	return true
}

// Return gives back a place that Take gave.
func (s *Shares) Return(instance name.Instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used--
	s.own.decrement(instance)
	s.ofApp.decrement(instance.App())
}
