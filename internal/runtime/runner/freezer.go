package runner

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/pager"
	"github.com/torpor-host/torpor/internal/runtime/watchdog"
)

// These are in the launch's directory, for the next node process.
const (
	// frozenFile exists while the launch may be frozen, and has the time at which that began.
	frozenFile = "frozen"
	// hibernatingFile exists only while the launch is surely frozen, from the start of a page-out.
	hibernatingFile = "hibernating"
	// WorkingSetDir has the pager's recordings.
	WorkingSetDir = "working-set"
)

// minWatchedFreeze is the shortest freeze that a server's watchdog might notice.
const minWatchedFreeze = 250 * time.Millisecond

// Hibernator is a [Launch] whose processes the node can reach.
type Hibernator interface {
	// These methods are those of [pager.Pager]. PageOut needs the launch frozen.
	PageOut(context.Context) (pager.Outcome, error)
	Prefetch()
	Record()
	IsInSwap() bool

	// IsHibernating reports whether any node process has begun to page the launch out, and not thawed it since.
	IsHibernating() bool
	// FrozenFor returns how long the launch has been frozen, by any node process, and how long it can bear that.
	// The limit is zero if none is known.
	FrozenFor() (frozen, limit time.Duration)
}

// Freezable is the part of freezing that differs between runners.
type Freezable interface {
	pager.Launch
	SetFrozen(bool) error
}

// Freezer implements [Launch.Freeze], [Launch.Thaw] and [Hibernator] for a runner's launch, which embeds it.
type Freezer struct {
	*pager.Pager
	launch Freezable
	dir    string

	mu     sync.Mutex // held throughout each freeze and thaw
	sealed bool
}

// NewFreezer returns the freezer of the launch that has the given directory.
func NewFreezer(launch Freezable, dir string) *Freezer {
	return &Freezer{Pager: pager.New(launch, filepath.Join(dir, WorkingSetDir)), launch: launch, dir: dir}
}

func (f *Freezer) file(name string) string { return filepath.Join(f.dir, name) }

// mark creates an empty file. A file that exists keeps its time.
func (f *Freezer) mark(name string) error {
	file, err := os.OpenFile(f.file(name), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (f *Freezer) isMarked(name string) bool {
	_, err := os.Lstat(f.file(name))
	return err == nil
}

// Freeze suspends the launch, unless it is being stopped.
func (f *Freezer) Freeze() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed {
		return nil
	}
	if err := f.mark(frozenFile); err != nil {
		return err
	}
	return f.launch.SetFrozen(true)
}

// Thaw resumes the launch, if it may be frozen.
func (f *Freezer) Thaw() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	marker, err := os.Lstat(f.file(frozenFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_ = os.Remove(f.file(hibernatingFile)) // After a nap there is no such file.
	if err == nil && time.Since(marker.ModTime()) >= minWatchedFreeze {
		pids, _ := f.launch.Members() // Processes that the node cannot see get no discount.
		watchdog.Discount(pids, time.Since(marker.ModTime()))
	}
	if err := f.launch.SetFrozen(false); err != nil {
		return err
	}
	_ = os.Remove(f.file(frozenFile)) // A file that stays only causes one needless thaw.
	return nil
}

// MayBeFrozen reports whether any node process has begun to freeze the launch, and not thawed it since.
func (f *Freezer) MayBeFrozen() bool { return f.isMarked(frozenFile) }

// Seal keeps the launch from being frozen again.
func (f *Freezer) Seal() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sealed = true
}

// PageOut implements [Hibernator].
func (f *Freezer) PageOut(ctx context.Context) (pager.Outcome, error) {
	if err := pager.Check(); err != nil {
		return pager.Outcome{}, err
	}
	if err := f.markHibernating(ctx); err != nil {
		return pager.Outcome{}, err
	}
	return f.Pager.PageOut(ctx)
}

// markHibernating relies on ctx ending before any thaw begins.
func (f *Freezer) markHibernating(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return f.mark(hibernatingFile)
}

// IsHibernating implements [Hibernator].
func (f *Freezer) IsHibernating() bool { return f.isMarked(hibernatingFile) }

// FrozenFor implements [Hibernator].
func (f *Freezer) FrozenFor() (frozen, limit time.Duration) {
	if marker, err := os.Lstat(f.file(frozenFile)); err == nil {
		frozen = max(time.Since(marker.ModTime()), 0)
	}
	pids, _ := f.launch.Members() // Nothing is known of processes that the node cannot see.
	return frozen, watchdog.Limit(pids)
}
