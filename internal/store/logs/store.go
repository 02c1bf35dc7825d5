package logs

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/torpor-host/torpor/internal/core/name"
)

// DefaultInstanceLimit is the usual size of an instance's log, in bytes.
const DefaultInstanceLimit = 20 << 20

// Limits bounds the size of logs, in bytes.
type Limits struct {
	// Instance bounds each instance's log. A full log drops its oldest quarter.
	Instance int64
	// Node bounds all logs together. When it is exceeded, the oldest files are
	// deleted in the background until a tenth of the limit is free.
	Node int64
}

// Store keeps a log for each instance, as text files in one directory. A log
// that nobody is writing or reading costs only disk. A Store is safe for
// concurrent use, and no instance waits for another.
type Store struct {
	dir    string
	limits Limits

	room    atomic.Int64  // How much may be written before the next sweep.
	full    chan struct{} // Asks for a sweep.
	stop    context.CancelFunc
	sweeper sync.WaitGroup

	mu    sync.Mutex // Guards inUse and each log's users.
	inUse map[name.ID]*instanceLog
}

// Open returns the store in dir, which it creates if need be. What is already
// there is counted in the background, after the first Append.
func Open(dir string, limits Limits) (*Store, error) {
	if limits.Instance <= 0 || limits.Node <= 0 {
		return nil, fmt.Errorf("open logs: limits %+v are not both positive", limits)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("open logs: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		dir:    dir,
		limits: limits,
		full:   make(chan struct{}, 1),
		stop:   stop,
		inUse:  make(map[name.ID]*instanceLog),
	}
	s.sweeper.Go(func() { s.sweepWhenFull(ctx) })
	return s, nil
}

// Close stops the store's background work and waits for it. A Read that is
// following ends with its own context.
func (s *Store) Close() error {
	s.stop()
	s.sweeper.Wait()
	return nil
}

// Append adds lines to an instance's log, without syncing. A text that has
// newlines inside it, or is over 16 KiB, becomes several lines.
func (s *Store) Append(instance name.ID, lines []Line) error {
	var records []byte
	for _, line := range lines {
		if !line.Source.valid() {
			return fmt.Errorf("append to log %s: unknown source %q", instance, line.Source)
		}
		records = appendRecords(records, line)
	}
	log := s.acquire(instance)
	defer s.unref(instance)
	defer s.spend(int64(len(records)))
	if err := log.append(records, s.limits.Instance/generations); err != nil {
		return fmt.Errorf("append to log %s: %w", instance, err)
	}
	return nil
}

// Remove deletes an instance's log, if it has one.
func (s *Store) Remove(instance name.ID) error {
	log := s.acquire(instance)
	defer s.unref(instance)
	if err := log.remove(); err != nil {
		return fmt.Errorf("remove log %s: %w", instance, err)
	}
	return nil
}

// acquire returns the log that all present users of an instance share. Each
// call needs a matching call of unref.
func (s *Store) acquire(instance name.ID) *instanceLog {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.inUse[instance]
	if log == nil {
		log = &instanceLog{dir: s.dir, instance: instance}
		s.inUse[instance] = log
	}
	log.users++
	return log
}

func (s *Store) unref(instance name.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.inUse[instance]
	log.users--
	if log.users == 0 {
		delete(s.inUse, instance)
	}
}
