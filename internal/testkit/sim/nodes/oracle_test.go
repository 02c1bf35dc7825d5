package nodes

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// invariant is what a violation names.
type invariant string

const (
	oneOwner          invariant = "an instance has one owner in each epoch"
	epochsRise        invariant = "epochs only rise"
	oneVoice          invariant = "a launch that was taken over acknowledges nothing"
	writesKept        invariant = "an acknowledged write is kept"
	durablesKept      invariant = "a write that was acknowledged as durable survives the loss of its node"
	instanceStateKept invariant = "a move keeps the good release and the marker"
	timersKept        invariant = "an acknowledged timer is delivered"
	markersBind       invariant = "no older release runs on migrated data"
	migrationsRun     invariant = "a release serves only data that it has migrated"
	pinnedStays       invariant = "a pinned instance is not taken over"
	behindStays       invariant = "an instance whose copy is far behind is not taken over"
	pinnedServes      invariant = "a pinned instance wakes and ticks without etcd"
	nothingDeleted    invariant = "only data that was sent is deleted"
	converges         invariant = "once faults end, one owner serves"
)

// ledger is what the oracle knows of an instance: what was committed, executed and acknowledged.
type ledger struct {
	name     name.Instance
	terms    []term // by epoch
	releases map[name.Release]*catalog.Release
	durable  []int // durable lists the writes that a durable release acknowledged. The data must have them, whatever happens.
	owed     []int // owed lists the other writes that were acknowledged since the last failover. The data must have them too.
	unsure   []int // unsure lists the rest, which may have been set aside.
	timers   map[string]*promise
	// ranDurable says that a durable release has run in the present epoch.
	ranDurable bool
}

// term is one epoch of an instance.
type term struct {
	owner     name.ID
	sent      rollout.DataVersion // sent is the data version when the instance was last sent for a move.
	takenOver bool                // takenOver means that the epoch ended with a failover.
}

// promise is a once timer.
type promise struct {
	epoch                   uint64 // the epoch in which the timer was set
	acknowledged, delivered bool
}

// transferRecord is what the oracle reads of an instance's record in etcd.
type transferRecord struct {
	Epoch          uint64
	Fenced, Sealed bool
}

func newLedger(i catalog.Instance) *ledger {
	return &ledger{
		name: i.Name, terms: []term{{owner: i.Node}},
		releases: make(map[name.Release]*catalog.Release), timers: make(map[string]*promise),
	}
}

func (l *ledger) epoch() uint64 { return uint64(len(l.terms) - 1) }

func (l *ledger) owner() name.ID { return l.terms[l.epoch()].owner }

func (l *ledger) installed() *catalog.Release { return l.releases[name.Release(len(l.releases))] }

// missing returns the writes that some data lacks.
func missing(writes, from []int) []int {
	return slices.DeleteFunc(slices.Clone(writes), func(n int) bool { return slices.Contains(from, n) })
}

// isFenceRefusal recognizes the fence's errors by their text, as a visitor would.
func isFenceRefusal(err error) bool {
	return strings.Contains(err.Error(), "another node has taken") || strings.Contains(err.Error(), "has no lease")
}

func decode[T any](w *world, text []byte) (record T) {
	if err := json.Unmarshal(text, &record); err != nil {
		w.t.Errorf("decode %q: %v", text, err)
	}
	return record
}

// The methods below need the world's lock held.

func (w *world) judgeCommit(by *machine, writes []catalog.Write, takeover bool) {
	for _, write := range writes {
		switch kind, _, _ := strings.Cut(write.Key, "/"); kind {
		case "release":
			w.noteRelease(decode[struct{ Record *catalog.Release }](w, write.Value).Record)
		case "instance":
			if i := decode[catalog.Instance](w, write.Value); i.Epoch > 0 || w.ledgers[i.ID].epoch() > 0 {
				w.judgeNewOwner(by, i, takeover)
			}
		}
	}
}

func (w *world) noteRelease(r *catalog.Release) {
	m := r.Manifest
	w.logf("etcd: %s %s is installed: failover %t, durable %t, command %v, migrate %v", r.App, r.Number, m.Data.Failover, m.Data.IsDurable(), m.Command.Args, m.Deploy.Migrate.Args)
	for _, l := range w.ledgers {
		if l.name.App() == r.App {
			l.releases[r.Number] = r
		}
	}
}

func (w *world) judgeNewOwner(by *machine, i catalog.Instance, takeover bool) {
	l := w.ledgers[i.ID]
	w.logf("etcd: %s gives %s to %s in epoch %d; takeover: %t", by.name, l.name, w.machine(i.Node).name, i.Epoch, takeover)
	w.require(i.Epoch == l.epoch()+1, epochsRise, "%s goes from epoch %d to %d", l.name, l.epoch(), i.Epoch)
	if takeover {
		w.require(l.installed().Manifest.Data.Failover, pinnedStays, "%s takes %s over", by.name, l.name)
		l.unsure, l.owed = append(l.unsure, l.owed...), nil
		w.reached[failedOver]++
	} else {
		w.require(by.id == l.owner(), oneOwner, "%s moves %s, which is not its own", by.name, l.name)
		w.reached[moved]++
	}
	l.ranDurable = false
	l.terms[l.epoch()].takenOver = takeover
	l.terms = append(l.terms, term{owner: i.Node})
}

func (w *world) judgeTransferRecord(by *machine, key string, before, after []byte) {
	next := decode[transferRecord](w, after)
	w.logf("etcd: %s writes %s: %+v", by.name, key, next)
	if before != nil {
		last := decode[transferRecord](w, before).Epoch
		w.require(next.Epoch >= last, epochsRise, "%s writes %s in epoch %d, over one of epoch %d", by.name, key, next.Epoch, last)
	}
}

func (w *world) judgeHolding(m *machine, r catalog.Resolved) {
	owner := w.machine(w.ledgers[r.ID].terms[r.Epoch].owner)
	w.require(owner == m, oneOwner, "%s holds %s in epoch %d, which is %s's", m.name, r.Name, r.Epoch, owner.name)
}

func (w *world) judgeSpawn(p *process) {
	l := w.ledgers[p.label.InstanceID]
	release := p.label.Version.Release
	has := readContents(p.dir())
	newest := name.Release(slices.Max(append(has[touched], 0)))
	w.logf("%s: %s: a %s of %s starts in epoch %d", p.name, l.name, p.label.Role, release, p.epoch)
	t := l.terms[p.epoch]
	w.require(t.owner == p.id && (t.takenOver || p.epoch == l.epoch()), oneOwner, "%s starts %s in epoch %d, having moved it", p.name, l.name, p.epoch)
	w.require(release >= newest, markersBind, "%s starts %s of %s after the migration of %s", p.name, release, l.name, newest)
	if p.label.Role == lifecycle.RoleServer && !l.releases[release].Manifest.Deploy.Migrate.IsZero() {
		w.require(slices.Contains(has[migrated], int(release)), migrationsRun, "%s starts %s of %s", p.name, release, l.name)
	}
	if !t.takenOver {
		l.ranDurable = l.ranDurable || l.releases[release].Manifest.Data.IsDurable()
		w.judgeData(l, has, string(p.name)+" starts")
	}
}

// noteReboot allows for a node that prefers the bucket to its disk, which may lack durable writes. If a release
// that is not durable has followed a durable one, its latest writes are then set aside.
func (w *world) noteReboot(m *machine) {
	for _, l := range w.ledgers {
		if l.owner() == m.id && l.ranDurable {
			l.unsure, l.owed = append(l.unsure, l.owed...), nil
		}
	}
}

func (w *world) judgeData(l *ledger, has contents, when string) {
	lacks := missing(l.durable, has[wrote])
	w.require(len(lacks) == 0, durablesKept, "%s %s without the writes %v", when, l.name, lacks)
	lacks = missing(l.owed, has[wrote])
	w.require(len(lacks) == 0, writesKept, "%s %s without the writes %v", when, l.name, lacks)
}

// judgeAcknowledgement checks an acknowledged write. An answer may come after a
// move, because the move has taken the write along.
func (w *world) judgeAcknowledgement(m *machine, id name.ID, epoch uint64, release name.Release, number int) {
	l := w.ledgers[id]
	w.logf("%s: %s: write %d is acknowledged in epoch %d", m.name, l.name, number, epoch)
	w.require(!l.terms[epoch].takenOver, oneVoice, "%s acknowledges write %d of %s in epoch %d", m.name, number, l.name, epoch)
	if l.releases[release].Manifest.Data.IsDurable() {
		l.durable = append(l.durable, number)
	} else {
		l.owed = append(l.owed, number)
	}
	w.reached[writeAcknowledged]++
}

// judgeTick notes a delivered tick. A tick that a launch gets after a takeover does not count.
func (w *world) judgeTick(p *process, timer string) {
	l := w.ledgers[p.label.InstanceID]
	w.logf("%s: %s: gets timer %s in epoch %d", p.name, l.name, timer, p.epoch)
	if t := l.timers[timer]; !t.delivered && !l.terms[p.epoch].takenOver {
		t.delivered = true
		if p.epoch > t.epoch {
			w.reached[timerTravelled]++
		}
	}
}

func (w *world) judgeSending(m *machine, r catalog.Resolved, instanceState rollout.InstanceState) {
	w.ledgers[r.ID].terms[r.Epoch].sent = instanceState.PendingDataVersion()
	for _, p := range m.processes {
		w.require(p.label.InstanceID != r.ID || p.life.Err() != nil || m.running == nil, writesKept, "%s sends %s while its %s runs", m.name, r.Name, p.label.Role)
	}
}

func (w *world) judgeArrival(m *machine, r catalog.Resolved, instanceState rollout.InstanceState) {
	before, has := w.ledgers[r.ID].terms[r.Epoch-1], instanceState.DataVersion()
	w.logf("%s: %s arrives in epoch %d with %+v", m.name, r.Name, r.Epoch, has)
	w.require(before.takenOver || has == before.sent, instanceStateKept, "%s left with %+v, and arrives at %s with %+v", r.Name, before.sent, m.name, has)
	if has.Marker != 0 && before.takenOver {
		w.reached[failedOverMarker]++
	} else if has.Marker != 0 {
		w.reached[movedMarker]++
	}
}
