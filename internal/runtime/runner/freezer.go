package runner

import (
	"errors"
	"io/fs"
	"os"
	"sync"
)

// Freezer serializes one launch's freezes and thaws. A marker file exists while the
// launch may be frozen, so that the next node process knows to thaw it.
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
	_ = os.Remove(file) // A file that stays only causes one needless thaw.
	return nil
}

// Seal keeps the launch from being frozen again.
func (f *Freezer) Seal() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sealed = true
}
