package sim

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// invariant names a promise that the oracle checks.
type invariant string

const (
	requestsEndOnce         invariant = "every request ends exactly once"
	onlyReadyServers        invariant = "no request reaches an unready or stopping launch"
	noNeedlessRefusal       invariant = "no request is refused when nothing is wrong"
	requestsDrain           invariant = "a request gets its drain time"
	onlyIdleSleeps          invariant = "no sleep with a request in flight or inside the idle window"
	ticksEarnNothing        invariant = "a tick earns no idle credit"
	noTimerLost             invariant = "no timer is lost"
	holdsAreAlone           invariant = "a hold has the data directory to itself"
	workersAreAlone         invariant = "no worker runs twice, or beside one of another version"
	nothingPutOff           invariant = "the node has done all that it can, and then rests"
	markersBind             invariant = "no release runs past a marker"
	pinsBind                invariant = "a pinned instance tries no other release"
	forceIsForOne           invariant = "a forced rollback is for one instance"
	undoLosesNothing        invariant = "only a release that has done no work is undone"
	recordsBind             invariant = "no release runs past a failure record"
	firstRunIsRecordedFirst invariant = "a first run follows its durable intent"
	migrationFirst          invariant = "a server follows its migration"
	verdictsAreEarned       invariant = "a verdict is true, and undoes no retry"
	oneGoesFirst            invariant = "one instance goes first"
	concurrencyHolds        invariant = "only so many swap at once"
	stoppedStaysSo          invariant = "a stopped instance runs nothing new"
	nothingUsedPruned       invariant = "nothing in use is pruned"
	shutdownIsClean         invariant = "a graceful shutdown leaves nothing"
	converges               invariant = "once faults end, everything converges"
)

// oracle works out what may happen from users' commands and from what has run on the
// machine. It calls none of the production code's decision logic.
//
// From the journal it takes only when the node begins and ends a first run, and the node's verdicts. It checks
// each of those against the machine. Where the rules allow several outcomes, it demands only what is certain.
type oracle struct {
	*world
	instances map[name.ID]*instance
	roll      []*instance // roll has the same instances, oldest first.
	pointers  map[name.Channel]rollout.Pointer
	serial    uint64 // the serial of the last user's command that the node has read

	ready    map[name.ID]bool     // ready has the servers that have been ready.
	attempts map[name.ID]*attempt // by their server's id
	records  map[name.Release]record
	proven   map[rollout.Round]bool // proven has the rounds that have settled on any instance.

	recovering           bool // recovering means that the node is sorting out what the last node process left.
	orderedAt, damagedAt time.Time
}

// instance is what the oracle knows about an instance.
type instance struct {
	name             name.Instance
	id               name.ID
	channel          name.Channel
	stopped, removed bool
	retry            uint64      // the serial of the instance's last retry
	order            uint64      // the serial of the instance's last retry or pin
	pin              rollout.Pin // zero unless a pin is in force

	good          rollout.Version
	previous      name.Release
	migrated      map[name.Release]bool
	attempt       *attempt // the first run under way, if any
	mark          *mark
	held          bool // held means that the instance may have a marker, because a hold has begun since it last settled.
	retryOverride retryOverride
	failures      map[name.Release]record // failures has the releases that have failed here, whether or not they were halted.

	server         *launch // the last server that became ready
	signalled      *launch // the last server to be told to stop after it had been ready
	timers         map[string]*timer
	manuallyAsleep bool            // manuallyAsleep means that the instance was told to sleep, or has finished, since it last woke.
	finished       map[string]bool // the workers whose last run exited with status 0

	troubledAt time.Time // troubledAt is when the instance's last fault ended.
	brokenAt   time.Time // when a start last failed with nothing to fall back on
}

func newOracle(w *world) *oracle {
	return &oracle{
		world: w, instances: make(map[name.ID]*instance), pointers: make(map[name.Channel]rollout.Pointer),
		ready: make(map[name.ID]bool), attempts: make(map[name.ID]*attempt), records: make(map[name.Release]record), proven: make(map[rollout.Round]bool),
	}
}

// present returns the instances that have not been removed.
func (o *oracle) present() []*instance {
	return slices.DeleteFunc(slices.Clone(o.roll), func(i *instance) bool { return i.removed })
}

// readOrders follows the catalog. A user's command takes effect when the node
// reads it, which is before the user gets an answer.
func (o *oracle) readOrders() {
	c := o.node.catalog
	pointers := c.Channels(app)
	for _, channel := range channels {
		if p := pointers[channel]; p.Serial != o.pointers[channel].Serial {
			o.promoted(channel, p)
		}
	}
	for _, i := range o.present() {
		r, exists := c.Resolve(i.name)
		i.removed = !exists || r.ID != i.id
	}
	for _, which := range instanceNames {
		if r, offer, exists := c.Offer(which); exists {
			o.follow(r.Instance, offer.Retry)
		}
	}
	o.checkKept(c)
}

func (o *oracle) promoted(channel name.Channel, p rollout.Pointer) {
	o.logf("catalog: %s names %s (rollback %t, force %t, retry %t)", channel, p.Release, p.Rollback, p.Force, p.Retry)
	o.pointers[channel], o.serial = p, max(o.serial, p.Serial)
	if p.Retry {
		delete(o.records, p.Release)
		for _, i := range o.roll {
			delete(i.failures, p.Release)
		}
	}
	followers := slices.DeleteFunc(o.node.catalog.Instances(app), func(i *catalog.Instance) bool { return i.Channel != channel })
	o.require(!p.Force || len(followers) == 1 || o.recovering, forceIsForOne, "%s has %d instances", channel, len(followers))
}

func (o *oracle) follow(stored *catalog.Instance, retry *rollout.Retry) {
	i := o.instances[stored.ID]
	if i == nil {
		i = &instance{
			name: stored.Name, id: stored.ID,
			migrated: make(map[name.Release]bool), timers: make(map[string]*timer), finished: make(map[string]bool),
			failures: make(map[name.Release]record),
		}
		o.instances[i.id], o.roll = i, append(o.roll, i)
	}
	i.channel, i.stopped = stored.Channel, stored.Stopped
	o.followPin(i, retry)
	if retry != nil && retry.HaltID != 0 && retry.Serial != i.retry {
		o.logf("catalog: %s may retry %s", i.name, retry.Release)
		o.reached["retry"]++
		o.serial = max(o.serial, retry.Serial)
		i.retry = retry.Serial
		i.retryOverride = retryOverride{release: retry.Release}
		if a := i.attempt; a != nil && !o.recovering {
			a.retried = a.retried || retry.Release == a.version.Release && retry.Release != i.good.Release
		}
	}
	m, p, by := i.mark, o.pointers[i.channel], "a rollback"
	if pin := i.pin; pin.Release != 0 {
		p, by = rollout.Pointer{Release: pin.Release, Serial: pin.Serial, Rollback: pin.Rollback, Force: pin.Force}, "a pin"
	}
	if m != nil && p.Rollback && p.Serial > m.serial && (p.Release != m.release || m.unsure) && (p.Release == i.good.Release || p.Force) {
		o.reached["marker lifted by "+by]++
		i.mark = nil
	}
}

// followPin keeps an instance's pin until its record is replaced or deleted, or its channel has another release.
func (o *oracle) followPin(i *instance, retry *rollout.Retry) {
	switch {
	case retry == nil:
		i.pin = rollout.Pin{}
	case retry.Serial != i.order:
		o.logf("catalog: %s has the pin %+v", i.name, retry.Pin)
		i.order, i.pin = retry.Serial, retry.Pin
		if i.pin.Rollback {
			o.reached["pin"]++
		} else if i.pin.Release != 0 {
			o.reached["instance left behind"]++
		}
	}
	if i.pin.Release != 0 && i.pin.Over != o.pointers[i.channel].Release {
		o.reached["pin ended by another release"]++
		i.pin = rollout.Pin{}
	}
}

func (o *oracle) checkKept(c *catalog.Catalog) {
	for _, i := range o.present() {
		for _, r := range []name.Release{i.good.Release, i.previous, i.pin.Release} {
			o.require(r == 0 || c.Release(app, r) != nil, nothingUsedPruned, "%s is gone, though %s has worked on it or is pinned to it", r, i.name)
		}
	}
	for _, p := range o.running() {
		if l := p.launch; l != nil && !l.stopped && !o.instances[p.label.InstanceID].removed {
			o.require(c.Release(app, p.label.Version.Release) != nil, nothingUsedPruned, "the release of %s is gone", p.title)
		}
	}
	if len(c.Releases(app)) < len(o.releases)-1 {
		o.reached["change after a pruning"]++
	}
}

// crashed forgets what the node had not made durable and cannot find out again.
func (o *oracle) crashed() {
	j := o.node.journal
	for release, r := range o.records {
		if !r.isDurable(j) {
			o.reached["failure that was not durable"]++
			delete(o.records, release)
		} else {
			o.records[release] = record{}
		}
	}
	for _, i := range o.roll {
		for release, r := range i.failures {
			i.failures[release] = record{}
			if !r.isDurable(j) {
				delete(i.failures, release)
			}
		}
		if spent := i.retryOverride.spent; spent != nil && spent.isDurable(j) {
			i.retryOverride = retryOverride{}
		}
		facts := o.disk.facts[i.id]
		i.good = facts.Good
		i.previous = facts.Previous
		i.attempt = nil
		i.server = nil
		i.signalled = nil
		i.retryOverride.spent = nil
		i.held = i.held || facts.Marker != nil
		if facts.FirstRun != nil {
			i.attempt = o.attempts[facts.FirstRun.Launch]
			i.attempt.reopen()
			i.held = i.held || i.attempt.holds
			if i.mark != nil && !i.attempt.executed {
				i.mark.unsure = true
			}
		}
	}
}

// restarted assumes the worst of each first run that has left no process to inspect.
func (o *oracle) restarted() {
	o.recovering, o.orderedAt = true, time.Now()
	if n := name.Release(len(o.releases)); n > 0 && o.node.catalog.Release(app, n) == nil {
		delete(o.releases, n) // The release was still being shipped.
	}
	o.readOrders()
	for _, i := range o.present() {
		a := i.attempt
		if a == nil {
			continue
		}
		if a.handedOver {
			o.reached["attempt handed over between launches"]++
		}
		o.reached["intent found at start-up"]++
		i.troubledAt, i.brokenAt = time.Now(), time.Now()
		remains := slices.ContainsFunc(o.processes, func(p *process) bool {
			return p.label.InstanceID == i.id && a.owns(p.label) && (!p.exited || p.label.ID != a.server)
		})
		if a.executed && !remains && !a.handedOver && o.shape != serverless {
			o.reached["presumed failure"]++
			o.condemn(i, a)
		}
	}
}

func (o *oracle) recovered() {
	o.recovering = false
	for _, a := range o.attempts {
		a.handedOver = false
	}
}

// shutDown checks what a graceful shutdown leaves. flushed says that the journal took everything.
func (o *oracle) shutDown(began time.Time, flushed bool) {
	o.reached["graceful shutdown"]++
	o.require(time.Since(began) < time.Minute || o.disk.troubledSince(began), shutdownIsClean, "it took %s", time.Since(began))
	for _, p := range o.processes {
		o.require(false, shutdownIsClean, "%s remains", p.title)
	}
	for _, i := range o.present() {
		o.require(!flushed || o.disk.facts[i.id].FirstRun == nil, shutdownIsClean, "%s has an intent", i.name)
	}
}
