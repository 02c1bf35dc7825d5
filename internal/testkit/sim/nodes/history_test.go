package nodes

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	// stormTime is how long things go on breaking.
	stormTime = 2 * time.Minute
	// longestFault and latestTimer bound what a storm leaves behind.
	longestFault = 20 * time.Second
	latestTimer  = 30 * time.Second
)

// history is the seed's script. Only the test's own goroutine uses it.
type history struct {
	*world
	dice
	restarts map[*machine]time.Time // restarts has the restart time of each machine that is down.
}

func (w *world) run() {
	h := &history{world: w, dice: w.diceFor("history"), restarts: make(map[*machine]time.Time)}
	for _, act := range []func(){h.found, h.storm, h.converge, h.fallBehind, h.converge, h.doWithoutEtcd, h.converge} {
		if !w.isBroken() {
			act()
		}
	}
}

// found starts the cluster, and lets each instance settle and reach the bucket.
func (h *history) found() {
	for _, m := range h.machines {
		m.start()
	}
	first := h.machines[0]
	for _, app := range apps {
		check.OK(h.t, first.ship(soundRelease(app)))
	}
	check.OK(h.t, first.current().catalog.Update(context.Background(), func(tx *catalog.Tx) error {
		for _, m := range h.machines {
			tx.PutNode(&catalog.Node{ID: m.id, Name: m.name})
		}
		for _, i := range instances {
			tx.PutInstance(&i)
		}
		return nil
	}))
	time.Sleep(10 * time.Second)
	h.converge()
	time.Sleep(10 * time.Second)
}

// storm mixes work and faults. Each step is about one instance, so that a fault often meets work under way.
func (h *history) storm() {
	for end := time.Now().Add(stormTime); time.Now().Before(end) && !h.isBroken(); {
		i := pick(h.dice, instances...)
		for range 1 + h.IntN(4) {
			h.use(i)
			h.wait(h.upTo(20*time.Millisecond, 500*time.Millisecond))
		}
		if h.oneIn(5) {
			h.breakSomething(i)
		} else if i.Name.App() == fickle && h.oneIn(2) {
			h.waver(i)
		}
		h.wait(h.upTo(100*time.Millisecond, 2*time.Second))
	}
	h.wait(longestFault + userTimeout)
	h.wait(0)
}

// wait restarts the nodes that are due, and lets time pass.
func (h *history) wait(d time.Duration) {
	for _, m := range h.machines {
		if !time.Now().Before(h.restarts[m]) {
			m.start()
		}
	}
	time.Sleep(d)
}

// use starts a visitor's request or a user's command. Any of them may fail, and
// the oracle checks those that succeed.
func (h *history) use(i catalog.Instance) {
	via, to := pick(h.dice, h.machines...), pick(h.dice, h.machines...)
	r, after := randomRelease(h.dice, i.Name.App()), h.upTo(time.Second, latestTimer)
	switch choice := h.IntN(20); {
	case choice < 3:
		h.work.Go(func() { _ = via.move(i, to) })
	case choice < 5:
		h.work.Go(func() { _ = via.ship(r) })
	case choice < 8:
		h.work.Go(func() { _ = via.setTimer(i, after) })
	default:
		h.work.Go(func() { _ = via.post(i) })
	}
}

// waver turns failover off and on again while the owner is paused. The pause ends at about the
// time of a takeover, and the owner may have heard only of the first change.
func (h *history) waver(i catalog.Instance) {
	owner := h.ownerOf(i)
	via := pick(h.dice, h.machines...)
	lasts := leaseTime - time.Second + h.upTo(leaseTime/2)
	h.work.Go(func() {
		_ = via.ship(release{app: fickle})
		h.locked(func() {
			h.logf("FAULT for %s: %s is paused", lasts, owner.name)
			owner.paused.cast(lasts)
		})
		_ = via.ship(soundRelease(fickle))
	})
	for end := time.Now().Add(lasts + 2*time.Second); time.Now().Before(end); h.wait(time.Second) {
		h.work.Go(func() { _ = owner.post(i) })
	}
}

// breakSomething injects a fault, most often at the instance's owner.
func (h *history) breakSomething(i catalog.Instance) {
	m, lasts := pick(h.dice, h.machines...), h.upTo(leaseTime, longestFault, longestFault)
	if !h.oneIn(4) {
		h.locked(func() { m = h.machine(h.ledgers[i.ID].owner()) })
	}
	cast := func(what string, spells ...*spell) {
		h.locked(func() {
			h.logf("FAULT for %s: %s", lasts, what)
			for _, s := range spells {
				s.cast(lasts)
			}
		})
	}
	who, choice := string(m.name), h.IntN(14)
	switch {
	case choice < 3:
		m.crash(pick(h.dice, processDies, processDies, reboots, losesPower, losesPower, losesData))
		h.restarts[m] = time.Now().Add(lasts)
	case choice < 6:
		cast(who+" is paused", &m.paused)
	case choice < 8:
		cast(who+" is cut off from etcd", &m.noEtcd)
	case choice == 8:
		cast(who+" is cut off from the bucket", &m.noBucket)
	case choice == 9:
		cast(who+" is cut off from both", &m.noEtcd, &m.noBucket)
	case choice == 10:
		cast("writes to etcd have unknown outcomes", &h.etcd.doubtful)
	case choice == 11:
		cast("etcd is down", &h.etcd.down)
	default:
		cast("etcd has revoked the lease of "+who+", which cannot hear of that", &m.noEtcd)
		h.locked(func() { h.etcd.revoke(m.id) })
		h.reach(leaseRevoked)
		for range 6 {
			h.work.Go(func() { _ = m.post(i) })
			h.wait(leaseWait / 8)
		}
	}
}
