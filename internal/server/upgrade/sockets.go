package upgrade

import (
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
)

// Sockets holds a process's listeners, each under a key that says what it is for.
// The zero value has none.
type Sockets struct {
	mu   sync.Mutex // guards the fields below
	open map[string]net.Listener
	// spare holds the listeners that this process does not accept on: inherited ones
	// that no setting has claimed yet, and its own after Surrender.
	spare map[string]*os.File
}

// Listen returns the inherited listener with that key, if there is one. Otherwise it calls open.
func (s *Sockets) Listen(key string, open func() (net.Listener, error)) (l net.Listener, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.spare[key]; f != nil {
		delete(s.spare, key)
		l, err = net.FileListener(f)
		_ = f.Close() // l has its own descriptor.
	} else {
		l, err = open()
	}
	if s.open == nil {
		s.open = make(map[string]net.Listener)
	}
	if err == nil {
		s.open[key] = l
	}
	return l, err
}

// Forget says that a listener has been closed for good.
func (s *Sockets) Forget(key string, l net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[key] == l {
		delete(s.open, key)
	}
}

// Keys returns the keys of the listeners that are in use.
func (s *Sockets) Keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.open))
}

// Duplicate makes copies of the listeners' descriptors for a successor, and changes nothing
// else. After an error, or to call off the upgrade, call [Sockets.CloseSpare].
func (s *Sockets) Duplicate() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.duplicate()
}

func (s *Sockets) duplicate() (err error) {
	for key, l := range s.open {
		if s.spare[key] != nil {
			continue
		}
		f, failure := l.(interface{ File() (*os.File, error) }).File()
		if failure == nil {
			s.keep(key, f)
		} else if !errors.Is(failure, net.ErrClosed) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (s *Sockets) keep(key string, f *os.File) {
	if s.spare == nil {
		s.spare = make(map[string]*os.File)
	}
	s.spare[key] = f
}

// Surrender stops this process from accepting. New connections wait in the
// kernel's backlogs until the successor accepts them.
func (s *Sockets) Surrender() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.duplicate() // This can fail only for a listener opened since Duplicate, and the successor opens that one anew.
	for _, l := range s.open {
		_ = l.Close() // It may be closed already.
	}
	clear(s.open)
}

// CloseSpare closes the listeners that this process does not accept on.
func (s *Sockets) CloseSpare() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.spare {
		_ = f.Close() // Nothing was written.
	}
	clear(s.spare)
}

func (s *Sockets) sendSpare(w *wire) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, f := range s.spare {
		if err := w.sendWith(message{Listener: key}, f); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sockets) inherit(key string, f *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keep(key, f)
}
