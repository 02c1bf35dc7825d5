package datadir

import (
	"cmp"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Status describes the bucket's copy of an instance.
type Status struct {
	InBucket  bool // the bucket has, or is meant to have, some of the instance's data
	Parked    bool
	Current   bool      // the bucket has all of the data
	CopiedAt  time.Time // when the files were last copied; zero for never
	SafeAt    time.Time // the bucket has every write from before this time; zero if unknown
	Databases []string
	Err       error // why the copy is falling behind
}

// Status returns the state of an instance's copy. It does not block.
func (rs *Records) Status(id name.ID) Status {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rec := rs.byID[id]
	if rec == nil {
		return Status{}
	}
	status := Status{
		InBucket: true, Parked: rec.Parked, Current: rs.isCurrent(rec),
		CopiedAt: rec.CopiedAt, SafeAt: rec.safeAt, Err: rec.err,
	}
	if rs.isUnseen(rec) {
		status.CopiedAt = time.Time{}
		status.SafeAt = time.Time{}
	}
	if h := rs.handles[id]; h != nil && h.session != nil {
		live := h.session.Status()
		status.Databases, status.Err = live.Databases, cmp.Or(live.Err, status.Err)
		if live.SyncedAt.After(status.SafeAt) {
			status.SafeAt = live.SyncedAt
		}
		if live.SyncedAt.After(status.CopiedAt) {
			status.CopiedAt = live.SyncedAt
		}
	}
	if rec.Damaged {
		status.SafeAt = time.Time{}
		status.Err = cmp.Or(status.Err, snapshot.ErrDamaged)
	}
	return status
}

// isCurrent reports whether the bucket has all of an instance's data. The caller holds Records.mu.
func (rs *Records) isCurrent(rec *record) bool {
	return !rec.Dirty && !rec.Damaged && rec.age != older && !rs.isUnseen(rec) && (rec.Parked || !rec.CopiedAt.IsZero())
}

// isUnseen reports whether none of an instance's data has been seen in this bucket yet.
func (rs *Records) isUnseen(rec *record) bool {
	return rec.Bucket != rs.Bucket() || rec.age == newer && !rec.Replaced
}

// reportError records an event when an instance's copy goes from healthy to failing.
func (rs *Records) reportError(i *catalog.Instance) {
	err := rs.Status(i.ID).Err
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rec := rs.byID[i.ID]; rec != nil && rec.reported != (err != nil) {
		rec.reported = err != nil
		if rec.reported {
			rs.noteLocked(i, func(*record) {}, event(i, lifecycle.Troubled, err.Error()))
		}
	}
}

// Tally sums up the copies of one app's instances.
type Tally struct {
	Parked, Troubled int
	Lag              time.Duration // of the instance that is furthest behind
}

// Tallies sums up every app that has anything in the bucket.
func (rs *Records) Tallies() map[name.App]Tally {
	rs.mu.Lock()
	apps := make(map[name.ID]name.Instance, len(rs.byID))
	for id, rec := range rs.byID {
		apps[id] = rec.Instance
	}
	rs.mu.Unlock()
	all := make(map[name.App]Tally)
	for id, n := range apps {
		if r, ok := rs.catalog.Resolve(n); !ok || r.ID != id || !replicates(r) {
			continue
		}
		status, t := rs.Status(id), all[n.App()]
		if status.Parked {
			t.Parked++
		}
		if status.Err != nil {
			t.Troubled++
		}
		if since := cmp.Or(status.SafeAt, status.CopiedAt); !status.Current && !since.IsZero() {
			t.Lag = max(t.Lag, time.Since(since))
		}
		all[n.App()] = t
	}
	return all
}

// Bucket names the bucket for users.
func (rs *Records) Bucket() string { return rs.bucket.String() }

// IsBucketOnNode reports whether the bucket would be lost with the state directory.
func (rs *Records) IsBucketOnNode() bool { return rs.bucketOnNode }
