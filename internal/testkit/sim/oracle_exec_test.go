package sim

import (
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
)

// mark says that a release may have migrated an instance's data.
type mark struct {
	release name.Release
	seq     uint64 // the sequence number of the first run
	serial  uint64 // the serial of the last user's command before the release executed
	unsure  bool   // unsure means that the node may have had to assume that a later release executed too.
}

// permitted checks a launch that the node has permitted to execute. From here
// on the launch may have run, whatever the spawn returns.
func (o *oracle) permitted(l *launch) {
	i, v := o.instances[l.Label.InstanceID], l.Label.Version
	o.require(!i.stopped && !i.removed, stoppedStaysSo, "%s may execute", l.title)
	has := l.Resolved.Version()
	o.require(has == v && o.node.catalog.Release(app, v.Release) != nil, nothingUsedPruned, "%s is given %s", l.title, o.describe(has))

	if m := i.mark; m != nil && v.Release != m.release {
		o.require(v.Release > m.release && v.Release != i.good.Release, markersBind, "%s may execute on data that %s has had", l.title, m.release)
	}
	_, halted := o.records[v.Release]
	_, failedHere := i.failures[v.Release]
	switch {
	case !halted && !failedHere, i.good.Release == 0, v.Release == i.good.Release:
	case i.attempt != nil && i.attempt.version == v && i.attempt.executed && i.mark != nil && i.mark.seq == i.attempt.seq:
		// A first run that has marked the data goes on to its own verdict.
	default:
		o.reached["run under a retry"]++
		o.require(i.retryOverride == retryOverride{release: v.Release}, recordsBind, "%s may execute, though its release has failed", l.title)
	}
	if v != i.good && (l.isServer() || l.Label.Role == lifecycle.RoleMigration) {
		o.permittedFirstRun(i, l)
	}
}

func (o *oracle) permittedFirstRun(i *instance, l *launch) {
	a := i.attempt
	number := l.Label.Version.Release
	durable := o.disk.facts[i.id].FirstRun
	intended := a.owns(l.Label) && durable != nil && durable.Launch == a.server && !durable.Preparing
	o.require(intended, firstRunIsRecordedFirst, "%s may execute", l.title)
	if !intended {
		return
	}
	r, good := l.release(), i.good.Release
	o.require(i.pin.Release == 0 || number == i.pin.Release || number == good, pinsBind, "%s may execute, and not %s", l.title, i.pin.Release)
	if _, halted := o.records[number]; !halted && o.countFailures(number) > 0 {
		o.reached["run past a tolerated failure"]++
	}
	if l.Label.Why.Cause == lifecycle.ByEager {
		o.reached["eager run"]++
	}
	if l.isServer() && r.migrates && number > good {
		o.require(i.migrated[number], migrationFirst, "%s may execute", l.title)
	}
	skipsHold := good != 0 && o.holdsBetween(good, number)
	if !a.executed && number != good && (r.holds || a.onFiles || skipsHold || i.mark != nil) {
		o.reached["marker"]++
		i.mark = &mark{release: number, seq: a.seq, serial: o.serial}
	}
	if skipsHold && !r.holds {
		o.reached["hold for a skipped release"]++
	}
	a.executed = true
}

// undoing checks that a restore of the data from before an attempt loses nothing.
func (o *oracle) undoing(id, server name.ID) {
	i, a := o.instances[id], o.attempts[server]
	o.require(!a.worked && !o.releases[a.version.Release].migrates, undoLosesNothing, "%s is undone on %s", a.version.Release, i.name)
	for _, p := range o.running() {
		o.require(p.label.InstanceID != id, undoLosesNothing, "%s runs while its data is replaced", p.title)
	}
}

func (o *oracle) undone(id name.ID) {
	o.logf("%s: has its data from before", o.instances[id].name)
	o.reached["undo"]++
	o.instances[id].mark = nil
}

// spawned checks a new process against those that have the same data directory.
func (o *oracle) spawned(p *process) {
	mine := p.label
	for _, other := range o.running() {
		theirs := other.label
		if theirs.InstanceID != mine.InstanceID {
			continue
		}
		a, b := o.releases[mine.Version.Release], o.releases[theirs.Version.Release]
		servers := mine.Role == lifecycle.RoleServer && theirs.Role == lifecycle.RoleServer
		clash := o.holdsBetween(mine.Version.Release, theirs.Version.Release) ||
			mine.Role == lifecycle.RoleMigration || theirs.Role == lifecycle.RoleMigration ||
			servers && (a.holds || a.shape == unlistened || a.fixedPort && b.fixedPort)
		o.require(!clash, holdsAreAlone, "%s executes beside %s", p.title, other.title)
		workers := mine.Role == lifecycle.RoleWorker && theirs.Role == lifecycle.RoleWorker
		o.require(!workers || mine.Version == theirs.Version && mine.Name != theirs.Name, workersAreAlone, "%s executes beside %s", p.title, other.title)
		if servers {
			o.reached["overlap"]++
		}
	}
}
