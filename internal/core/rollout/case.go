package rollout

import "github.com/torpor-host/torpor/internal/core/name"

// Decision is all that decides what one instance may run. Its methods change the
// book and the standing in place; the caller stores the two in one transaction.
type Decision struct {
	AppRollout *AppState
	*InstanceState
	Offer Offer
}

// Choose returns what the instance is to run: the offer, with the good part in
// place of each that has failed. It returns the zero Version if nothing may run.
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

// fallBack returns v with the good release, and without secrets that were staged for a later one.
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

// Halt returns the record that keeps the offer from the instance, or nil.
func (c Decision) Halt() *Record { return c.restriction(c.Offer.Version) }

// restriction returns the record that keeps v from the instance. One with no
// good release has nothing to lose, and may keep trying.
func (c Decision) restriction(v Version) *Record {
	if c.Good.Release == 0 {
		return nil
	}
	return c.AppRollout.Against(v, c.Good, c.RetryOverride)
}

// ActiveMarker returns the instance's marker, unless the offer's pointer lifts it.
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

// OwesMigration reports whether a release's migration has yet to succeed here.
// A rollback to an older release owes none: old migrations do not know a newer schema.
func (c Decision) OwesMigration(r name.Release) bool {
	return r != c.Good.Release && !c.Migrated.Has(r) && (!c.Offer.Pointer.Rollback || r > c.Good.Release)
}

// Begin opens an attempt at v, and cancels any other. Nothing of it may
// execute until the book and the standing are durable.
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

// EndPreparation notes that the open attempt has its snapshot and all else that it needs.
// Nothing of it may execute until that is durable.
func (c Decision) EndPreparation() {
	intent := *c.FirstRun
	intent.Preparing = false
	c.FirstRun = &intent
}

// Execute notes that code of the open attempt is about to run.
func (c Decision) Execute() { c.execute(max(c.FirstRun.Serial, c.AppRollout.Serial)) }

// PresumeExecuted is Execute for an attempt that an earlier node left open.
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

// Settle ends an attempt in success.
func (c Decision) Settle(attempt FirstRunRecord) {
	c.Cancel(attempt)
	if c.Marker != nil && c.Marker.Seq > attempt.Seq {
		return // It says nothing about data that a later attempt has touched.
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
	Overtaken Verdict = iota // a retry or a promotion came after the attempt began: it counts for nothing
	Halted                   // it halts the rollout, or ends a retry
	Repeated                 // the rollout was halted already
)

// Fail ends an attempt in failure. Any marker stays.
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

// Cancel ends an attempt with no verdict. Any marker stays.
func (c Decision) Cancel(attempt FirstRunRecord) {
	if c.FirstRun != nil && c.FirstRun.Seq == attempt.Seq {
		c.FirstRun = nil
	}
}
