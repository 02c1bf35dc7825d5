package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// store keeps the state in one file.
type store struct {
	path    string
	writing sync.Mutex            // orders updates
	current atomic.Pointer[state] // what it points to is never changed
}

// openStore reads the state in dir, or saves initial if there is none.
func openStore(dir string, initial state) (*store, error) {
	s := &store{path: filepath.Join(dir, "reminders.json")}
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, s.save(initial)
	}
	if err != nil {
		return nil, err
	}
	var saved state
	if err := json.Unmarshal(data, &saved); err != nil {
		return nil, fmt.Errorf("read %s: %w", s.path, err)
	}
	if saved.Agenda.Timers == nil {
		return nil, fmt.Errorf("read %s: it has no timers", s.path)
	}
	s.current.Store(&saved)
	return s, nil
}

// view returns the state, which the caller must not change.
func (s *store) view() *state { return s.current.Load() }

// update makes a change durable, and only then visible.
func (s *store) update(change func(*state) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	next := s.view().clone()
	if err := change(&next); err != nil {
		return err
	}
	return s.save(next)
}

// save replaces the file in one step, so a crash leaves the old or the new.
func (s *store) save(next state) error {
	f, err := os.OpenFile(s.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(next), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), s.path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(s.path))
	if err != nil {
		return err
	}
	if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
		return err
	}
	s.current.Store(&next)
	return nil
}
