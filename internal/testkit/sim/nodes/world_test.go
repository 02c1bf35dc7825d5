package nodes

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// world is everything outside the nodes' processes.
type world struct {
	t     *testing.T
	seed  uint64
	began time.Time
	dir   string // has the machines' directories
	keys  *keys.Keys
	logs  *logs.Store
	work  sync.WaitGroup // every goroutine of the simulation's

	machines []*machine

	// mu guards the rest, the machines and the fakes. Production code calls the fakes with its
	// own locks held, so nothing that takes such a lock may be called under mu.
	mu        sync.Mutex
	etcd      etcd
	bucket    objects
	ledgers   map[name.ID]*ledger
	numbers   int // numbers is the last number that a write, a timer or a directory was given.
	trace     []string
	violation string // violation is the first broken invariant, which ends the history.
	reached   map[situation]int
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, seed: seed, began: time.Now(), etcd: newEtcd(),
		bucket: objects{byKey: make(map[string]object)}, dir: scratchDir(t),
		ledgers: make(map[name.ID]*ledger), reached: make(map[situation]int),
	}
	text, err := keys.Generate()
	check.OK(t, err)
	w.keys, err = keys.Parse(text)
	check.OK(t, err)
	w.logs, err = logs.Open(t.TempDir(), logs.Limits{Instance: 1 << 20, Node: 1 << 30})
	check.OK(t, err)
	for n, called := range []name.Node{"a", "b", "c"} {
		w.machines = append(w.machines, newMachine(w, name.ID(n+1), called))
	}
	for _, i := range instances {
		w.ledgers[i.ID] = newLedger(i)
	}
	return w
}

// scratchDir returns a directory in memory if the machine has such, because the data service syncs often.
func scratchDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "torpor-sim-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { check.OK(t, os.RemoveAll(dir)) })
	return dir
}

// end leaves no goroutine.
func (w *world) end() {
	for _, m := range w.machines {
		m.crash(reboots)
	}
	w.work.Wait()
	time.Sleep(time.Minute) // Let the production code's remaining timers fire.
	check.OK(w.t, w.logs.Close())
}

func (w *world) machine(id name.ID) *machine { return w.machines[id-1] }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) note(format string, args ...any) { w.locked(func() { w.logf(format, args...) }) }

func (w *world) reach(s situation) { w.locked(func() { w.reached[s]++ }) }

// insist is require for a caller that does not hold the lock.
func (w *world) insist(holds bool, broken invariant, format string, args ...any) {
	w.locked(func() { w.require(holds, broken, format, args...) })
}

func (w *world) isBroken() (broken bool) {
	w.locked(func() { broken = w.violation != "" })
	return broken
}

// logf needs the lock held.
func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%11.6f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

// require ends the history unless an invariant holds. It needs the lock held.
func (w *world) require(holds bool, broken invariant, format string, args ...any) {
	if !holds && w.violation == "" {
		w.violation = fmt.Sprintf("[%s] %s", broken, fmt.Sprintf(format, args...))
		w.logf("BROKEN %s", w.violation)
	}
}

// dice draws a history's choices.
type dice struct{ *rand.Rand }

// diceFor returns dice that depend on the seed, the time and what is asked, and
// not on which goroutine asks first.
func (w *world) diceFor(what string) dice {
	h := fnv.New64a()
	_, _ = h.Write([]byte(what)) // It cannot fail.
	return dice{rand.New(rand.NewPCG(w.seed<<40^uint64(time.Since(w.began)), h.Sum64()))}
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// upTo returns a time below one of the limits.
func (d dice) upTo(limits ...time.Duration) time.Duration {
	return time.Duration(1 + d.Int64N(int64(pick(d, limits...))))
}

// moment returns how long a message travels: next to no time, but now and then it is late.
func (d dice) moment() time.Duration {
	if d.oneIn(12) {
		return d.upTo(400 * time.Millisecond)
	}
	return d.upTo(5 * time.Millisecond)
}

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

// sleep reports whether the time has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
