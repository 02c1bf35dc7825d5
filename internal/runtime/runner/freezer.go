package runner

import (
	"errors"
	"io/fs"
	"os"
	"sync"
)

// Freezer orders one launch's freezes and thaws. While the launch may be
// frozen a file says so, by which a successor knows to thaw it.
type Freezer struct {
	mu     sync.Mutex // held throughout each call
	sealed bool
}

// Freeze calls freeze, unless the launch is being stopped.
func (f *Freezer) Freeze(file string, freeze func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed {
		return nil
	}
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		return err
	}
	return freeze()
}

// Thaw calls thaw, if the launch may be frozen.
func (f *Freezer) Thaw(file string, thaw func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := thaw(); err != nil {
		return err
	}
	_ = os.Remove(file) // If it stays, it costs one more thaw.
	return nil
}

// Seal keeps the launch from being frozen again.
func (f *Freezer) Seal() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sealed = true
}
