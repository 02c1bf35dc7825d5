package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// Records is what the node knows about each instance's data: its copy state, whether its
// directory has files, and what is using it. The other parts of the service share it.
type Records struct {
	catalog   catalog.Part
	journal   Journal
	workspace *workspace.Workspace
	log       *slog.Logger

	bucket       fmt.Stringer // names the bucket; all I/O goes through repos
	bucketOnNode bool
	boot         string        // identifies the present boot of the machine
	changed      wait.Signal   // notified when a record or a session has changed
	setAsideMore chan struct{} // has a token when a directory has been set aside
	launched     chan struct{} // has a token when a launch has begun to use a directory

	// mu is the service's only mutex, so that a launch can check a record and count itself
	// as a user in one step. Besides the maps below and their values, it guards the agenda
	// and flags of the [Scheduler], and parker.ending. The journal is appended to under mu,
	// so that it gets changes in order, but is never flushed under it.
	mu       sync.Mutex
	byID     map[name.ID]*record
	handles  map[name.ID]*handle          // of the instances in use; the Scheduler adds and removes them
	dirty    map[name.ID]name.Instance    // the records that are Dirty
	contents map[name.ID]journal.Contents // as the journal has them
}

// record is an instance's durable copy state, plus facts that last only until the node exits.
type record struct {
	journal.CopyState
	safeAt     time.Time // the bucket has every commit from before this time
	replacedAt time.Time // when the directory last stopped being the one that earlier launches wrote to
	err        error     // from the last copy, park or restore
	reported   bool      // an event has reported the current error
	failures   int       // in a row
	retryAt    time.Time
	dueAt      time.Time // the time of the instance's item on the agenda; zero if it has none

	age           age  // how the node's directory compares with the bucket's copy
	checkedAtWake bool // a wake has tried to learn the age
	checkedAtRest bool // a background task has tried to learn the age
}

func (rs *Records) load(ctx context.Context) (err error) {
	if rs.contents, err = rs.journal.Contents(ctx); err != nil {
		return err
	}
	return rs.journal.CopyStates(ctx, func(c journal.CopyState) {
		rs.byID[c.ID] = &record{CopyState: c}
		rs.index(c)
	})
}

// index keeps Records.dirty in line with a copy state.
func (rs *Records) index(c journal.CopyState) {
	if c.Dirty {
		rs.dirty[c.ID] = c.Instance
	} else {
		delete(rs.dirty, c.ID)
	}
}

// Dirty returns the instances that have run since their last whole copy.
func (rs *Records) Dirty() []name.Instance {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Collect(maps.Values(rs.dirty))
}

// CopyState returns an instance's copy state. It is zero if the
// instance's data has never been meant to go to the bucket.
func (rs *Records) CopyState(id name.ID) journal.CopyState {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rec := rs.byID[id]; rec != nil {
		return rec.CopyState
	}
	return journal.CopyState{}
}

// note changes an instance's record, creating it if need be. The journal is written a moment later.
func (rs *Records) note(i *catalog.Instance, change func(*record), events ...journal.Event) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.noteLocked(i, change, events...)
}

func (rs *Records) noteLocked(i *catalog.Instance, change func(*record), events ...journal.Event) {
	rec := rs.byID[i.ID]
	if rec == nil {
		rec = &record{CopyState: journal.CopyState{Bucket: rs.Bucket()}}
		rs.byID[i.ID] = rec
	}
	before := rec.CopyState
	rec.ID, rec.Instance = i.ID, i.Name
	change(rec)
	if rec.CopyState == before && len(events) == 0 {
		return
	}
	rs.index(rec.CopyState)
	rs.changed.Notify()
	if err := rs.journal.Append(journal.Entry{CopyState: new(rec.CopyState), Events: events}); err != nil {
		rs.log.Warn("the state of an instance's copy was not recorded", "instance", i.Name, "error", err)
	}
}

// commit is note for a change that must be durable before anything acts on it.
func (rs *Records) commit(ctx context.Context, i *catalog.Instance, change func(*record), events ...journal.Event) error {
	rs.mu.Lock()
	rs.noteLocked(i, change)
	err := rs.journal.Append(journal.Entry{CopyState: new(rs.byID[i.ID].CopyState), Events: events})
	rs.mu.Unlock()
	if err != nil {
		return err
	}
	return rs.journal.Flush(context.WithoutCancel(ctx))
}

func (rs *Records) forgetRecord(id name.ID) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.byID, id)
	delete(rs.dirty, id)
	rs.changed.Notify()
	rs.recordContents(id, journal.NoFiles)
	return rs.journal.Append(journal.Entry{CopyState: &journal.CopyState{ID: id}})
}

// markReplaced notes that other data has taken the directory's place, and is on the disk.
func (rec *record) markReplaced() {
	rec.replacedAt = time.Now()
	rec.AsArrived, rec.ArrivedAs = false, 0
	rec.markSynced()
}

// markDirty notes that the directory is about to change.
func markDirty(rec *record) {
	if !rec.Dirty && !rec.CopiedAt.IsZero() {
		rec.safeAt = time.Now()
	}
	rec.Dirty = true
}

func (rs *Records) errNoCopy(r catalog.Resolved) error {
	last := ""
	if was := rs.CopyState(r.ID).Bucket; was != "" && was != rs.Bucket() {
		last = fmt.Sprintf(", which was %s before", was)
	}
	return fault.Failed.Errorf("%s should have a copy of %s and has none: check --bucket%s, or give it other data with "+
		"`torpor data push %[2]s DIR`; `torpor data reset %[2]s` starts it afresh", rs.bucket, r.Name, last)
}

// fail records and reports an error, and returns how long to wait before trying again.
func (rs *Records) fail(i *catalog.Instance, err error) (pause time.Duration) {
	rs.note(i, func(rec *record) {
		if rec.failures == 0 {
			rs.log.Warn("an instance's copy in the bucket is falling behind", "instance", i.Name, "error", err)
		}
		pause = backoff.Nth(rec.failures, minRetry, maxRetry)
		rec.err = err
		rec.failures++
		rec.retryAt = time.Now().Add(pause)
	})
	rs.reportError(i)
	return pause
}

// clearError records that the copy is healthy, so that the next error is reported as new.
func (rec *record) clearError() {
	rec.clearFailures()
	rec.reported = false
}

// clearFailures forgets what [Records.fail] has noted.
func (rec *record) clearFailures() {
	rec.err = nil
	rec.failures = 0
	rec.retryAt = time.Time{}
}

// installed looks up the instance that a copy state describes. It reports
// false if the instance has been removed.
func (rs *Records) installed(c journal.CopyState) (catalog.Resolved, bool) {
	if r, ok := rs.catalog.Resolve(c.Instance); ok && r.ID == c.ID {
		return r, true
	}
	return catalog.Resolved{}, false
}

func (rs *Records) usesBucket(r catalog.Resolved) bool {
	return replicates(r) || rs.CopyState(r.ID).ID != 0
}

func event(i *catalog.Instance, kind lifecycle.Kind, detail string) journal.Event {
	return journal.Event{At: time.Now().UTC(), Instance: i.Name, Kind: kind, Cause: lifecycle.ByData, Detail: detail}
}

func replicates(r catalog.Resolved) bool { return r.Release.Manifest.Data.Replicate }

func (rs *Records) dir(i *catalog.Instance) string { return rs.workspace.DataDir(i.Name, i.ID) }

// IsOnNode reports whether an instance has a data directory.
func (rs *Records) IsOnNode(i *catalog.Instance) bool {
	_, err := os.Lstat(rs.dir(i))
	return !errors.Is(err, fs.ErrNotExist)
}
