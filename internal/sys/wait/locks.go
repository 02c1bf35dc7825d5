package wait

import (
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Locks has a lock for each id. A lock takes no memory while it is not held. The zero value is ready to use.
type Locks struct {
	mu   sync.Mutex
	held map[name.ID]chan struct{} // each channel is closed when its lock is unlocked
}

// Lock waits for an id's lock.
func (l *Locks) Lock(id name.ID) (unlock func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for unlocked := l.held[id]; unlocked != nil; unlocked = l.held[id] {
		l.mu.Unlock()
		<-unlocked
		l.mu.Lock()
	}
	if l.held == nil {
		l.held = make(map[name.ID]chan struct{})
	}
	unlocked := make(chan struct{})
	l.held[id] = unlocked
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, id)
		close(unlocked)
	}
}
