package nodes

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// fullSeeds is how many seeds it takes to reach every situation. A shorter run does not check that it did.
const fullSeeds = 40

// shownTrace is how many of its last lines a failed history prints, since its seed may not fail again.
const shownTrace = 100

var (
	seeds = flag.Uint64("seeds", require.Seeds(6, fullSeeds), "run `n` seeds")
	skip  = flag.Uint64("skip", 0, "begin after seed `n`")
	only  = flag.Uint64("seed", 0, "run only seed `n`, and print its trace")

	maxFailures = flag.Int("failures", 3, "stop once `n` seeds have failed")
)

// situation is something that the seeds must reach between them. Otherwise an
// invariant could pass only because nothing tested it.
type situation string

const (
	writeAcknowledged situation = "write acknowledged"
	forwarded         situation = "request passed to another node"
	writeFenced       situation = "answer withheld by the fence"
	writeLost         situation = "write lost in a failover"
	moved             situation = "move"
	movedMarker       situation = "move with a marker"
	moveFailed        situation = "move that failed"
	failedOver        situation = "failover"
	failedOverMarker  situation = "failover with a marker"
	timerTravelled    situation = "timer delivered in a later epoch"
	setAside          situation = "data set aside"
	handedOver        situation = "data handed over"
	writeNotDurable   situation = "answer withheld as not durable"
	writeUnsynced     situation = "write lost from a disk"
	leaseRevoked      situation = "live lease revoked"
	outcomeUnknown    situation = "write to etcd with an unknown outcome"
	adopted           situation = "launch found after a crash"
	servedAlone       situation = "pinned instance woken without etcd"
)

var situations = []situation{
	writeAcknowledged, forwarded, writeFenced, writeLost, moved, movedMarker, moveFailed, failedOver, failedOverMarker,
	timerTravelled, setAside, handedOver, writeNotDurable, writeUnsynced, leaseRevoked, outcomeUnknown, adopted, servedAlone,
}

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // The heap is tiny, and would be collected all the time.
	defer watches.NewTree().Close()
	m.Run()
}

// makeCompressors has package snapshot make what it shares among all of its callers.
// A channel that one history had made could not be used in the next.
func makeCompressors(t *testing.T) {
	repo, err := snapshot.Open(t.Context(), bucket.Dir(t.TempDir()), 1)
	check.OK(t, err)
	c, err := repo.Take(t.Context(), snapshot.CopyRequest{Dir: t.TempDir(), Kind: snapshot.Manual})
	check.OK(t, err)
	check.OK(t, repo.Verify(t.Context(), c))
}

func TestSeedsKeepEveryInvariant(t *testing.T) {
	makeCompressors(t)
	if *only != 0 {
		w := simulate(t, *only)
		fmt.Println(strings.Join(w.trace, "\n"))
		if w.violation != "" {
			t.Errorf("seed %d: %s", *only, w.violation)
		}
		return
	}
	s := &search{last: *skip, violations: make(map[uint64]string), reached: make(map[situation]int)}
	t.Run("lanes", func(t *testing.T) {
		for lane := range runtime.GOMAXPROCS(0) {
			t.Run(strconv.Itoa(lane), s.run)
		}
	})
	for _, seed := range slices.Sorted(maps.Keys(s.violations)) {
		t.Errorf("seed %d: %s\n\trun it again: go test ./internal/testkit/sim/nodes -seed %[1]d", seed, s.violations[seed])
	}
	if t.Failed() || *seeds < fullSeeds {
		return
	}
	for _, each := range situations {
		t.Logf("%6d %s", s.reached[each], each)
		if s.reached[each] == 0 {
			t.Errorf("%q never came up in %d seeds", each, *seeds)
		}
	}
}

// search shares the seeds out among parallel tests.
type search struct {
	mu         sync.Mutex // guards the rest
	last       uint64     // the seed last given out
	violations map[uint64]string
	reached    map[situation]int
}

func (s *search) run(t *testing.T) {
	t.Parallel()
	for seed, ok := s.next(); ok; seed, ok = s.next() {
		w := simulate(t, seed)
		s.mu.Lock()
		if w.violation != "" {
			s.violations[seed] = w.violation + "\n" + strings.Join(w.trace[max(0, len(w.trace)-shownTrace):], "\n")
		}
		for each, n := range w.reached {
			s.reached[each] += n
		}
		s.mu.Unlock()
	}
}

func (s *search) next() (seed uint64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	return s.last, s.last <= *skip+*seeds && len(s.violations) < *maxFailures
}

func simulate(t *testing.T, seed uint64) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed)
		defer w.end()
		w.run()
	})
	return w
}
