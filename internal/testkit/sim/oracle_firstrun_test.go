package sim

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// attempt is a first run, from the moment when the node recorded it.
type attempt struct {
	version rollout.Version
	server  name.ID
	seq     uint64
	serial  uint64 // the serial of the last user's command before the first run
	holds   bool
	onFiles bool // onFiles means that the instance had files when the first run began.
	began   time.Time

	executed   bool
	worked     bool // worked means that the first run's server has had a request.
	handedOver bool // handedOver means that the node is being upgraded between two of the first run's launches.
	readyAt    time.Time
	exitedOK   bool // exitedOK means that one of its launches has exited with status 0. That settles an app with no listener.

	// The fields below concern the current node process only.
	swapping bool // swapping means that the first run replaces a working server, and is not ready yet.
	retried  bool // retried means that a valid retry came after the first run began.
	failed   bool // failed means that its server or its migration has failed.
	suspect  bool // suspect means that something has happened for which the node may fail the first run.
}

func (a *attempt) reopen() {
	a.swapping = false
	a.retried = false
	a.failed = false
	a.suspect = false
}

func (a *attempt) owns(l runner.Label) bool {
	return a != nil && (l.ID == a.server || l.Role == lifecycle.RoleMigration && l.FirstRunSeq == a.seq)
}

// record is a failure that must halt a release. The zero value is a failure that is durable.
type record struct {
	entry int // entry is the first of the current node process's journal entries that can contain the failure.
}

func (r record) isDurable(j *writer) bool { return r.entry == 0 || j.written >= r.entry && !j.refused }

// retryOverride is an instance's retry of a release.
type retryOverride struct {
	release name.Release
	spent   *record // spent is the failure that used up the retry.
}

// journaled follows what the node writes about an instance.
func (o *oracle) journaled(e journal.Entry) {
	i, firstRunRecord := o.instances[e.Instance], e.Facts.FirstRun
	for _, event := range e.Events {
		o.logf("%s: event %s %s %s", i.name, event.Kind, event.Cause, event.Release)
		o.reached[string(event.Kind)+" event"]++
		o.announced(i, event)
	}
	if e.Facts.Good != i.good {
		o.settled(i, e.Facts.Good)
	}
	if a := i.attempt; a != nil && (firstRunRecord == nil || firstRunRecord.Launch != a.server) {
		o.ended(i, a, e.AppRollout)
	}
	if firstRunRecord != nil && i.attempt == nil {
		o.opened(i, firstRunRecord, e.Facts.Swap)
	}
}

func (o *oracle) opened(i *instance, firstRunRecord *rollout.FirstRunRecord, swap rollout.Swap) {
	o.logf("%s: intends %s by %s", i.name, o.describe(firstRunRecord.Version), swap.Mode)
	o.reached["first run by "+string(swap.Mode)]++
	a := &attempt{version: firstRunRecord.Version, server: firstRunRecord.Launch, seq: firstRunRecord.Seq, serial: o.serial, holds: swap.Mode == rollout.Hold, began: time.Now()}
	a.onFiles = o.hasFiles.Load()
	o.require(a.holds || !a.onFiles, holdsAreAlone, "%s has files, and overlaps", i.name)
	a.swapping = i.server != nil && !i.server.failed && !i.server.stopped

	round := rollout.Round{Release: a.version.Release, Env: a.version.AppSecrets}
	trying := 0
	swapping := 0
	for _, sibling := range o.present() {
		if b := sibling.attempt; b != nil && b.version.Release == round.Release && b.version.AppSecrets == round.Env {
			trying++
			if b.swapping {
				swapping++
			}
		}
	}
	// An instance with nothing else to serve waits for nobody.
	if hasChoice := a.swapping || i.good.Release != 0 && !i.held; hasChoice {
		o.require(trying == 0 || o.proven[round], oneGoesFirst, "%s tries %s, which has settled nowhere, beside another", i.name, round.Release)
		o.require(!a.swapping || swapping < o.releases[round.Release].concurrency, concurrencyHolds, "%s swaps beside %d more", i.name, swapping)
	}
	i.attempt = a
	o.attempts[a.server] = a
	i.held = i.held || a.holds
}

// settled checks the node's claim that a version has become the good version.
func (o *oracle) settled(i *instance, v rollout.Version) {
	o.logf("%s: settles on %s", i.name, o.describe(v))
	a := i.attempt
	earned := a != nil && a.version == v && !a.failed && !a.readyAt.IsZero() && (a.exitedOK || time.Since(a.readyAt) >= settle)
	o.require(earned, verdictsAreEarned, "%s has not been up on %s for its settle time", v.Release, i.name)
	if v.Release != i.good.Release {
		i.previous = i.good.Release
	}
	i.good = v
	delete(i.failures, v.Release)
	i.held = false
	o.proven[rollout.Round{Release: v.Release, Env: v.AppSecrets}] = true
	if earned && i.mark != nil && i.mark.seq <= a.seq {
		o.reached["marker cleared by a release that settled"]++
		i.mark = nil
	}
}

// ended checks the failure, if any, that the node has recorded for an attempt.
func (o *oracle) ended(i *instance, a *attempt, rolloutState *journal.AppRollout) {
	i.attempt = nil
	recorded := rolloutState != nil && slices.ContainsFunc(rolloutState.AppRollout.Halts, func(r rollout.Halt) bool {
		return r.Instance == i.name && r.Failure.Version == a.version && r.Failure.At.Equal(time.Now())
	})
	o.logf("%s: ends its attempt at %s (recorded as failed: %t)", i.name, o.describe(a.version), recorded)
	r := o.releases[a.version.Release]
	if a.failed || a.suspect || o.recovering {
		r.blamed = true
	}
	if !recorded || o.damagedAt.Equal(time.Now()) || a.began.Equal(time.Now()) {
		return // Any halt in the state belongs to another first run.
	}
	o.require(a.failed || a.suspect || o.recovering && !a.handedOver, verdictsAreEarned, "nothing of %s has failed on %s", a.version.Release, i.name)
	o.require(!a.retried && !o.promotedSince(a), verdictsAreEarned, "the failure of %s on %s began before its retry or promotion", a.version.Release, i.name)
}

func (o *oracle) promotedSince(a *attempt) bool {
	return slices.ContainsFunc(channels, func(c name.Channel) bool {
		return o.pointers[c].Release == a.version.Release && o.pointers[c].Serial > a.serial
	})
}

func (o *oracle) gotReady(l *launch) {
	if l.failed || l.stopped {
		return
	}
	i := o.instances[l.Label.InstanceID]
	i.server, o.ready[l.Label.ID] = l, true
	if a := i.attempt; a.owns(l.Label) && a.readyAt.IsZero() {
		a.readyAt, a.swapping = time.Now(), false
	}
}

// succeeded is called, as the node is, for a launch that has exited with status 0.
func (o *oracle) succeeded(l *launch) {
	i := o.instances[l.Label.InstanceID]
	if l.Label.Role == lifecycle.RoleMigration {
		i.migrated[l.Label.Version.Release] = true
		return
	}
	if a := i.attempt; a != nil && a.version == l.Label.Version && o.shape != web {
		a.exitedOK, a.suspect = true, a.suspect || l.isServer() // A server may have exited before it was ready.
	}
	if l.isServer() {
		i.server = nil
		o.upset(i, l)
	}
}

// failed is called, as the node is, for a launch that has failed.
func (o *oracle) failed(l *launch) {
	i := o.instances[l.Label.InstanceID]
	o.upset(i, l)
	switch a := i.attempt; {
	case a.owns(l.Label):
		a.failed = true
		o.condemn(i, a)
	case a != nil && a.version == l.Label.Version:
		a.suspect = true
	}
}

func (o *oracle) upset(i *instance, l *launch) {
	if i.attempt != nil {
		i.attempt.swapping = false
	}
	if i.troubledAt.Before(time.Now()) {
		i.troubledAt = time.Now()
	}
	if l.Label.Version == i.good || i.good.Release == 0 || i.held {
		i.brokenAt = time.Now()
	}
}

// countFailures returns on how many instances a release has failed, and has not settled since.
func (o *oracle) countFailures(release name.Release) (count int) {
	for _, i := range o.roll {
		if _, failed := i.failures[release]; failed {
			count++
		}
	}
	return count
}

// condemn keeps the release of a failed first run from its instance, and halts that release if it has
// failed more often than it tolerates. It does nothing if a user's command has overtaken the first run.
func (o *oracle) condemn(i *instance, a *attempt) {
	if o.promotedSince(a) || i.retry > a.serial {
		o.reached["overtaken failure"]++
		return
	}
	if a.version.Release == i.good.Release {
		o.reached["failure of secrets"]++
		return
	}
	r := record{entry: o.node.journal.appended + 1}
	number, tolerate := a.version.Release, o.releases[a.version.Release].tolerate
	if _, again := i.failures[number]; !again {
		i.failures[number] = r
	}
	isPinned := i.pin.IsApart() && i.pin.Release == number
	if _, halted := o.records[number]; !halted && !isPinned && o.countFailures(number) > tolerate {
		o.records[number] = r
		if tolerate > 0 {
			o.reached["one failure too many"]++
		}
	}
	if i.retryOverride.spent == nil {
		i.retryOverride.spent = &r
	}
}
