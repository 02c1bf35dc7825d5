package wait

import "sync"

// Signal wakes every goroutine that waits for it. The zero value is ready to use.
//
// A waiter calls Next before it checks its condition, so that it misses no change.
type Signal struct {
	mu       sync.Mutex
	notified chan struct{} // nil while nobody waits
}

// Next returns a channel that the next call of Notify closes.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notified == nil {
		s.notified = make(chan struct{})
	}
	return s.notified
}

// Notify wakes the goroutines that are waiting. It never blocks.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notified != nil {
		close(s.notified)
		s.notified = nil
	}
}
