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
func (d Decision) Choose() Version {
	v := d.Offered()
	for r := d.restriction(v); r != nil; r = d.restriction(v) {
		switch {
		case r.Blamed.InstanceSecrets != 0:
			v.InstanceSecrets = d.Good.InstanceSecrets
		case r.Blamed.AppSecrets != 0:
			v.AppSecrets = d.Good.AppSecrets
		case v.Release != d.Good.Release:
			v = d.withRelease(v, d.Good.Release)
		default:
			v = d.Good
		}
	}
	if !d.Permits(v) {
		return Version{}
	}
	return v
}

// withRelease returns v with another release. Secrets that were staged for a later
// release than that are replaced by the good ones, if there are any.
func (d Decision) withRelease(v Version, r name.Release) Version {
	v.Release = r
	if d.Good == (Version{}) {
		return v
	}
	if d.Offer.EnvFor > v.Release {
		v.AppSecrets = d.Good.AppSecrets
	}
	if d.Offer.OwnFor > v.Release {
		v.InstanceSecrets = d.Good.InstanceSecrets
	}
	return v
}

// Permits reports whether a launch of v may be executed now, in any role.
func (d Decision) Permits(v Version) bool {
	return v.Release != 0 && !d.Bars(v.Release) && d.restriction(v) == nil
}

// Halt returns the halt that keeps the offered version from the instance, or nil.
func (d Decision) Halt() *Halt { return d.restriction(d.Offered()) }

// HaltToRetry returns the halt that a retry must name, or nil. Unlike [Decision.Halt], it ignores earlier retries.
func (d Decision) HaltToRetry() *Halt {
	return d.AppRollout.against(d.Offered(), d.Good, d.Offer.Instance, RetryOverride{})
}

// restriction returns the halt that keeps v from the instance, or nil. An instance
// with no good release has nothing to lose, and may keep trying. A first run that has marked
// the data goes on to its own verdict, because stopping it would leave the instance down.
func (d Decision) restriction(v Version) *Halt {
	run := d.FirstRun
	if d.Good.Release == 0 || run != nil && run.Version == v && run.Marks && run.Executed {
		return nil
	}
	return d.AppRollout.against(v, d.Good, d.Offer.Instance, d.RetryOverride)
}

// ActiveMarker returns the instance's marker. It returns nil if there is none,
// or if the offer is a rollback that lifts the marker.
func (d Decision) ActiveMarker() *Marker {
	m, p := d.Marker, d.pointer()
	if m != nil && p.Rollback && p.Serial > m.Serial && p.Release != m.Release && (p.Release == d.Good.Release || p.Force) {
		return nil
	}
	return m
}

// Bars reports whether a marker keeps a release from the instance's data.
func (d Decision) Bars(r name.Release) bool {
	m := d.ActiveMarker()
	return m != nil && r != m.Release && (r < m.Release || r == d.Good.Release)
}

// OwesMigration reports whether a release's migration has yet to succeed on this instance. A rollback to an
// older release runs no migration, because old migrations do not know a newer schema.
func (d Decision) OwesMigration(r name.Release) bool {
	return r != d.Good.Release && !d.Migrated.Has(r) && (!d.pointer().Rollback || r > d.Good.Release)
}

// Begin opens a first run of v, and cancels any other first run. No launch of the run may
// execute until the app's state and the instance's state are durable.
func (d Decision) Begin(v Version, launch name.ID, swap Swap) {
	if d.Marker != nil {
		d.AppRollout.Seq = max(d.AppRollout.Seq, d.Marker.Seq)
	}
	d.AppRollout.Seq++
	marks := swap.Marks() && v.Release != d.Good.Release
	d.Swap, d.FirstRun = swap, &FirstRunRecord{
		Seq: d.AppRollout.Seq, Serial: max(d.AppRollout.Serial, d.RetryOverride.Serial), Version: v, Launch: launch,
		Marks: marks, Preparing: marks,
	}
}

// EndPreparation notes that the open first run has its snapshot, and everything else that it
// needs. No launch of the run may execute until this change is durable.
func (d Decision) EndPreparation() {
	run := *d.FirstRun
	run.Preparing = false
	d.FirstRun = &run
}

// Execute notes that code of the open first run is about to run. If the run
// marks the data, Execute sets the marker.
func (d Decision) Execute() { d.execute(max(d.FirstRun.Serial, d.AppRollout.Serial)) }

// PresumeExecuted is [Decision.Execute] for a first run that an earlier node process
// left open. It does nothing if the run was still being prepared.
func (d Decision) PresumeExecuted() {
	if !d.FirstRun.Preparing {
		d.execute(d.FirstRun.Serial)
	}
}

func (d Decision) execute(serial uint64) {
	run := *d.FirstRun
	if run.Executed {
		return
	}
	run.Executed, d.FirstRun = true, &run
	if run.Marks {
		d.Marker = &Marker{Release: run.Version.Release, Seq: run.Seq, Serial: serial}
	}
}

// Settle ends a first run in success. Its version becomes the good one, and the marker is cleared.
func (d Decision) Settle(run FirstRunRecord) {
	d.Cancel(run)
	if d.Marker != nil && d.Marker.Seq > run.Seq {
		return // A later first run has touched the data, so this success proves nothing about it.
	}
	if run.Version.Release != d.Good.Release {
		d.Previous = d.Good.Release
	}
	d.RolledBack = max(d.RolledBack, d.Good.Release)
	if d.RolledBack <= run.Version.Release {
		d.RolledBack = 0
	}
	d.Good, d.Marker = run.Version, nil
	d.AppRollout.forgetTolerated(run.Version.Release, d.Offer.Instance)
	d.AppRollout.prove(RoundOf(run.Version))
}

// Verdict is what a failure means for the rollout.
type Verdict int

// The verdicts.
const (
	Overtaken Verdict = iota // a retry or a promotion came after the first run began, so the failure is ignored
	Halted                   // the failure halts the rollout, or ends a retry
	Repeated                 // the rollout was halted already
	Tolerated                // the failure keeps the release from this instance alone, and the rollout goes on
)

// Fail ends a first run in failure, and records the failure against what was
// new in its version. Any marker stays. A release may fail on as many
// instances as tolerance says before its rollout is halted. New secrets may fail on none.
// A pin is no rollout, so the failure of a pinned release is always tolerated.
func (d Decision) Fail(run FirstRunRecord, instance name.Instance, f Failure, tolerance int) Verdict {
	d.Cancel(run)
	blamed := suspects(run.Version, d.Good)
	if len(blamed) == 0 || d.RetryOverride.Serial > run.Serial || d.AppRollout.promotedSince(run.Version.Release, run.Serial) {
		return Overtaken
	}
	halt := Halt{Blamed: blamed[0], Instance: instance, Failure: f}
	existing := d.AppRollout.against(run.Version, d.Good, d.Offer.Instance, RetryOverride{})
	switch pin := d.Pin(); {
	case existing != nil:
		halt.Blamed, halt.Only = existing.Blamed, existing.Only
	case halt.OfSecrets():
	case pin.IsApart() && pin.Release == run.Version.Release:
		halt.Only = d.Offer.Instance
	case d.AppRollout.countTolerated(run.Version.Release) < tolerance:
		halt.Only = d.Offer.Instance
	}
	retried := existing != nil && existing.ID == d.RetryOverride.HaltID
	d.RetryOverride = RetryOverride{}
	switch first := d.AppRollout.record(halt); {
	case halt.IsTolerated():
		return Tolerated
	case first || retried:
		return Halted
	}
	return Repeated
}

// Cancel ends a first run with no verdict. Any marker stays.
func (d Decision) Cancel(run FirstRunRecord) {
	if d.FirstRun != nil && d.FirstRun.Seq == run.Seq {
		d.FirstRun = nil
	}
}
