package rollout

import "github.com/torpor-host/torpor/internal/core/name"

// Decision combines everything that determines what one instance may run. Its methods change the app's state
// and the instance's state in place, and the caller must store the two in one transaction.
type Decision struct {
	AppRollout *AppState
	*InstanceState
	Offer Offer
}

// Choose returns the version that the instance should run. That is the offered version,
// with each part that has failed (the release, or a set of secrets) replaced by its good
// counterpart. Choose returns the zero Version if nothing may run.
func (c Decision) Choose() Version {
	v := c.Offer.Version
	for r := c.restriction(v); r != nil; r = c.restriction(v) {
		switch {
		case r.Blamed.Own != 0:
			v.Own = c.Good.Own
		case r.Blamed.Env != 0:
			v.Env = c.Good.Env
		case v.Release != c.Good.Release:
			v = c.fallBack(v)
		default:
			v = c.Good
		}
	}
	if !c.Permits(v) {
		return Version{}
	}
	return v
}

// fallBack returns v with the good release, and without secrets that were staged for a later release.
func (c Decision) fallBack(v Version) Version {
	v.Release = c.Good.Release
	if c.Offer.EnvFor > v.Release {
		v.Env = c.Good.Env
	}
	if c.Offer.OwnFor > v.Release {
		v.Own = c.Good.Own
	}
	return v
}

// Permits reports whether a launch of v may be executed now, in any role.
func (c Decision) Permits(v Version) bool {
	return v.Release != 0 && !c.Bars(v.Release) && c.restriction(v) == nil
}

// Halt returns the record that keeps the offered version from the instance, or nil.
func (c Decision) Halt() *Record { return c.restriction(c.Offer.Version) }

// restriction returns the record that keeps v from the instance, or nil. An instance
// with no good release has nothing to lose, and may keep trying.
func (c Decision) restriction(v Version) *Record {
	if c.Good.Release == 0 {
		return nil
	}
	return c.AppRollout.Against(v, c.Good, c.RetryOverride)
}

// ActiveMarker returns the instance's marker. It returns nil if there is none,
// or if the offer is a rollback that lifts the marker.
func (c Decision) ActiveMarker() *Marker {
	m, p := c.Marker, c.Offer.Pointer
	if m != nil && p.Rollback && p.Serial > m.Serial && p.Release != m.Release && (p.Release == c.Good.Release || p.Force) {
		return nil
	}
	return m
}

// Bars reports whether a marker keeps a release from the instance's data.
func (c Decision) Bars(r name.Release) bool {
	m := c.ActiveMarker()
	return m != nil && r != m.Release && (r < m.Release || r == c.Good.Release)
}

// OwesMigration reports whether a release's migration has yet to succeed on this instance. A rollback to an
// older release runs no migration, because old migrations do not know a newer schema.
func (c Decision) OwesMigration(r name.Release) bool {
	return r != c.Good.Release && !c.Migrated.Has(r) && (!c.Offer.Pointer.Rollback || r > c.Good.Release)
}

// Begin opens a first run of v, and cancels any other first run. No launch of the run may
// execute until the app's state and the instance's state are durable.
func (c Decision) Begin(v Version, launch name.ID, swap Swap) {
	if c.Marker != nil {
		c.AppRollout.Seq = max(c.AppRollout.Seq, c.Marker.Seq)
	}
	c.AppRollout.Seq++
	marks := swap.Marks() && v.Release != c.Good.Release
	c.Swap, c.FirstRun = swap, &FirstRunRecord{
		Seq: c.AppRollout.Seq, Serial: max(c.AppRollout.Serial, c.RetryOverride.Serial), Version: v, Launch: launch,
		Marks: marks, Preparing: marks,
	}
}

// EndPreparation notes that the open first run has its snapshot, and everything else that it
// needs. No launch of the run may execute until this change is durable.
func (c Decision) EndPreparation() {
	intent := *c.FirstRun
	intent.Preparing = false
	c.FirstRun = &intent
}

// Execute notes that code of the open first run is about to run. If the run
// marks the data, Execute sets the marker.
func (c Decision) Execute() { c.execute(max(c.FirstRun.Serial, c.AppRollout.Serial)) }

// PresumeExecuted is [Decision.Execute] for a first run that an earlier node process
// left open. It does nothing if the run was still being prepared.
func (c Decision) PresumeExecuted() {
	if !c.FirstRun.Preparing {
		c.execute(c.FirstRun.Serial)
	}
}

func (c Decision) execute(serial uint64) {
	intent := *c.FirstRun
	if intent.Executed {
		return
	}
	intent.Executed, c.FirstRun = true, &intent
	if intent.Marks {
		c.Marker = &Marker{Release: intent.Version.Release, Seq: intent.Seq, Serial: serial}
	}
}

// Settle ends a first run in success. Its version becomes the good one, and the marker is cleared.
func (c Decision) Settle(attempt FirstRunRecord) {
	c.Cancel(attempt)
	if c.Marker != nil && c.Marker.Seq > attempt.Seq {
		return // A later first run has touched the data, so this success proves nothing about it.
	}
	if attempt.Version.Release != c.Good.Release {
		c.Previous = c.Good.Release
	}
	c.Good, c.Marker = attempt.Version, nil
	c.AppRollout.prove(RoundOf(attempt.Version))
}

// Verdict is what a failure means for the rollout.
type Verdict int

// The verdicts.
const (
	Overtaken Verdict = iota // a retry or a promotion came after the first run began, so the failure is ignored
	Halted                   // the failure halts the rollout, or ends a retry
	Repeated                 // the rollout was halted already
)

// Fail ends a first run in failure, and records the failure against what was
// new in its version. Any marker stays.
func (c Decision) Fail(attempt FirstRunRecord, instance name.Instance, f Failure) Verdict {
	c.Cancel(attempt)
	blamed := suspects(attempt.Version, c.Good)
	if len(blamed) == 0 || c.RetryOverride.Serial > attempt.Serial || c.AppRollout.promotedSince(attempt.Version.Release, attempt.Serial) {
		return Overtaken
	}
	pardoned := c.AppRollout.Against(attempt.Version, c.Good, RetryOverride{})
	if pardoned != nil {
		blamed[0] = pardoned.Blamed
	}
	retried := pardoned != nil && pardoned.Epoch == c.RetryOverride.Epoch
	c.RetryOverride = RetryOverride{}
	if first := c.AppRollout.record(Record{Blamed: blamed[0], Instance: instance, Failure: f}); first || retried {
		return Halted
	}
	return Repeated
}

// Cancel ends a first run with no verdict. Any marker stays.
func (c Decision) Cancel(attempt FirstRunRecord) {
	if c.FirstRun != nil && c.FirstRun.Seq == attempt.Seq {
		c.FirstRun = nil
	}
}
