package nodes

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	// calmLimit is how long a cluster with no fault gets to reach a state.
	calmLimit = 2 * time.Minute
	// tickLimit is longer than the pauses between a tick's attempts.
	tickLimit = 20 * time.Minute
)

// eventually reports whether something comes to hold in time.
func (h *history) eventually(limit time.Duration, holds func() bool) bool {
	for end := time.Now().Add(limit); !holds(); time.Sleep(time.Second) {
		if time.Now().After(end) || h.isBroken() {
			return false
		}
	}
	return true
}

// converge checks a cluster whose faults have ended.
func (h *history) converge() {
	h.note("all is calm")
	for _, i := range instances {
		settled := h.eventually(calmLimit, func() bool { return len(h.loose(i)) == 0 })
		h.insist(settled, converges, "%s is not on its owner alone: %q", i.Name, h.loose(i))
		h.insist(h.eventually(calmLimit, func() bool { return h.serves(i) }), converges, "%s does not serve", i.Name)
		h.insist(h.eventually(calmLimit, func() bool { return h.isArmed(i) }), converges, "%s could not be taken over", i.Name)
	}
	for _, i := range instances {
		h.eventually(tickLimit, func() bool { return len(h.undelivered(i)) == 0 })
		waiting := h.undelivered(i)
		h.insist(len(waiting) == 0, timersKept, "%s never gets %v", i.Name, waiting)
		h.audit(i)
	}
}

func (h *history) ownerOf(i catalog.Instance) (m *machine) {
	h.locked(func() { m = h.machine(h.ledgers[i.ID].owner()) })
	return m
}

// loose returns what keeps an instance from being settled. It is settled once its owner
// has taken it on, no other machine has its data or runs it, and no data is still set aside.
func (h *history) loose(i catalog.Instance) (ends []string) {
	owner := h.ownerOf(i)
	for _, m := range h.machines {
		note := func(amiss bool, format string, args ...any) {
			if amiss {
				ends = append(ends, string(m.name)+" "+fmt.Sprintf(format, args...))
			}
		}
		n := m.current()
		r, _ := n.catalog.Resolve(i.Name)
		notOwned := n.ownership.Check(r.Instance)
		note(m == owner && notOwned != nil, "has not taken it on (%v)", notOwned)
		note(m != owner && notOwned == nil, "has not let go of it")
		h.locked(func() {
			_, err := os.Lstat(m.dataDir(i.Name, i.ID))
			note(m != owner && err == nil, "has its data")
			for _, p := range m.processes {
				note(m != owner && p.label.InstanceID == i.ID, "has a %s of it", p.label.Role)
			}
			asides, _ := m.files.Asides() // The directory may change meanwhile.
			for _, a := range asides {
				note(true, "has set-aside data of %s", a.Instance)
			}
		})
	}
	return ends
}

// serves reports whether an instance accepts a write. An instance that a failed
// release has left down first gets a working release.
func (h *history) serves(i catalog.Instance) bool {
	via := pick(h.dice, h.machines...)
	if via.post(i) == nil {
		return true
	}
	n := h.ownerOf(i).current()
	if r, held := n.held.Resolve(i.Name); held && (n.supervisor.Observe(r).State.IsDown() || isFlawed(r.Release)) {
		check.OK(h.t, via.ship(soundRelease(i.Name.App())))
	}
	return false
}

// isArmed reports whether etcd says that an instance is fenced, or the instance need not be.
func (h *history) isArmed(i catalog.Instance) (armed bool) {
	instanceState, _ := h.ownerOf(i).current().supervisor.InstanceRollout(i.ID)
	h.locked(func() {
		installed := h.ledgers[i.ID].installed()
		armed = !installed.Manifest.Data.Failover || instanceState.Good.Release != installed.Number ||
			decode[transferRecord](h.world, h.etcd.records["dossier/"+i.ID.String()].Value).Fenced
	})
	return armed
}

func isFlawed(r *catalog.Release) bool {
	return slices.Contains(r.Manifest.Command.Args, failing) || slices.Contains(r.Manifest.Deploy.Migrate.Args, failing)
}

func (h *history) undelivered(i catalog.Instance) (names []string) {
	h.locked(func() {
		for called, t := range h.ledgers[i.ID].timers {
			if t.acknowledged && !t.delivered {
				names = append(names, called)
			}
		}
	})
	slices.Sort(names)
	return names
}

// audit looks for every acknowledged write: with the owner or, if a failover lost the
// write, in a snapshot of data that was set aside.
func (h *history) audit(i catalog.Instance) {
	if h.isBroken() {
		return
	}
	owner := h.ownerOf(i)
	r, _ := owner.current().held.Resolve(i.Name)
	aside := owner.current().setAside(r)
	h.locked(func() {
		l, has := h.ledgers[i.ID], readContents(owner.dataDir(i.Name, i.ID))
		h.judgeData(l, has, "the history leaves")
		lost := missing(l.unsure, has[wrote])
		h.reached[writeLost] += len(lost)
		h.reached[setAside] += min(len(aside), 1)
		h.require(len(missing(lost, aside)) == 0, nothingDeleted, "the writes %v of %s are nowhere", missing(lost, aside), i.Name)
	})
}

// fallBehind checks that an instance which is not durable waits for its node, if that is lost after a long outage of the bucket.
func (h *history) fallBehind() {
	i := instances[slices.IndexFunc(instances, func(i catalog.Instance) bool { return i.Name.App() == fickle })]
	owner := h.ownerOf(i)
	check.OK(h.t, owner.ship(soundRelease(fickle)))
	time.Sleep(drain)
	h.converge()
	h.note("FAULT: %s is cut off from the bucket, and then lost", owner.name)
	h.locked(func() { owner.noBucket.cast(time.Hour) })
	err := owner.post(i)
	h.insist(err == nil, behindStays, "a write to %s fails: %v", i.Name, err)
	time.Sleep(ownership.MaxLag + 5*time.Second)
	r, _ := owner.current().held.Resolve(i.Name)
	armed, _ := owner.current().ownership.Failover(r)
	owner.crash(reboots)
	time.Sleep(3 * leaseTime)
	h.insist(!armed && h.ownerOf(i) == owner, behindStays, "%s is armed (%t), or has been taken over", i.Name, armed)
	h.locked(func() { owner.noBucket = spell{} })
	owner.start()
}

// doWithoutEtcd checks that the pinned instance wakes for a request and for a
// timer while etcd is down, often after its node has restarted.
func (h *history) doWithoutEtcd() {
	const outage = 2 * time.Minute
	i := instances[slices.IndexFunc(instances, func(i catalog.Instance) bool { return i.Name == name.Instance(pinned) })]
	owner := h.ownerOf(i)
	check.OK(h.t, owner.ship(soundRelease(pinned)))
	h.converge()
	fallAsleep := func() {
		asleep := h.eventually(outage/4, func() bool { return !owner.current().supervisor.Awake(i.ID) })
		h.insist(asleep, pinnedServes, "%s does not sleep", i.Name)
	}
	fallAsleep()

	h.note("FAULT: etcd is down")
	h.locked(func() { h.etcd.down.cast(outage) })
	defer h.locked(func() { h.etcd.down = spell{} })
	time.Sleep(2 * leaseTime)
	if h.oneIn(2) {
		owner.crash(pick(h.dice, processDies, reboots))
		owner.start()
	}
	err := owner.post(i)
	h.insist(err == nil, pinnedServes, "a write to %s fails: %v", i.Name, err)
	fallAsleep()
	err = owner.setTimer(i, idle)
	h.insist(err == nil, pinnedServes, "a timer of %s cannot be set: %v", i.Name, err)
	ticked := h.eventually(outage/4, func() bool { return len(h.undelivered(i)) == 0 })
	h.insist(ticked, pinnedServes, "%s does not get its timer", i.Name)
	h.reach(servedAlone)
}
