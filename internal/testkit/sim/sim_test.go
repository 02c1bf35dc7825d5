package sim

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

	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// fullSeeds is how many seeds it takes to reach every situation. A shorter run does not check that it did.
const fullSeeds = 300

var (
	seeds  = flag.Uint64("seeds", require.Seeds(30, fullSeeds), "run `n` seeds")
	skip   = flag.Uint64("skip", 0, "begin after seed `n`")
	replay = flag.Uint64("seed", 0, "run only seed `n`, and print its trace")

	maxFailures = flag.Int("failures", 3, "stop once `n` seeds have failed")
)

// situations lists what the seeds must reach between them. Otherwise an
// invariant could pass only because nothing tested it.
var situations = []string{
	"first run by overlap", "first run by hold", "overlap", "hold for a skipped release", "migrate event", "migration that timed out",
	"nap", "hibernate event", "resume event", "catch-up", "adopted hibernator",
	"halt event", "fallback", "failure of secrets", "overtaken failure", "retry", "run under a retry",
	"undo", "wait for runs", "work found", "marker", "marker lifted by a rollback", "marker cleared by a release that settled", "request refused as down",
	"pin", "instance left behind", "pin ended by another release", "marker lifted by a pin", "run past a tolerated failure", "one failure too many", "eager run",
	"uncertain start", "refused exec", "failed write", "failure that was not durable", "intent found at start-up", "presumed failure",
	"upgrade", "attempt handed over between launches", "node crash", "reboot", "graceful shutdown", "adopted server", "adopted worker", "adopted job", "adopted migration",
	"request answered", "request hung up", "ended stream", "request that outlasted a drain",
	"sleep event", "tick or job", "sleep straight after a tick", "change after a pruning",
}

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // The heap is tiny, and would be collected all the time.
	m.Run()
}

func TestSeedsKeepEveryInvariant(t *testing.T) {
	k := newKit(t)
	if *replay != 0 {
		w := k.simulate(t, *replay)
		fmt.Println(strings.Join(w.trace, "\n"))
		if w.violation != "" {
			t.Errorf("seed %d: %s", *replay, w.violation)
		}
		return
	}
	s := &search{kit: k, last: *skip, violations: make(map[uint64]string), reached: make(map[string]int)}
	t.Run("lanes", func(t *testing.T) {
		for lane := range runtime.GOMAXPROCS(0) {
			t.Run(strconv.Itoa(lane), s.run)
		}
	})
	for _, seed := range slices.Sorted(maps.Keys(s.violations)) {
		t.Errorf("seed %d: %s\n\treplay it: go test ./internal/testkit/sim -run Seeds -seed %[1]d", seed, s.violations[seed])
	}
	if t.Failed() || *seeds < fullSeeds {
		return
	}
	for _, situation := range situations {
		if n := s.reached[situation]; n < 5 {
			t.Errorf("%q came up %d times in %d seeds", situation, n, *seeds)
		} else {
			t.Logf("%6d %s", n, situation)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	k := newKit(t)
	for n := range *seeds / 10 {
		seed := *skip + n + 1
		first, second := k.simulate(t, seed).trace, k.simulate(t, seed).trace
		if slices.Equal(first, second) {
			continue
		}
		at := 0
		for at < min(len(first), len(second))-1 && first[at] == second[at] {
			at++
		}
		t.Errorf("seed %d parts at line %d:\n%s\n%s", seed, at+1, first[at], second[at])
	}
}

// search shares the seeds out among parallel tests.
type search struct {
	kit *kit

	mu         sync.Mutex // guards the rest
	last       uint64     // the seed last given out
	violations map[uint64]string
	reached    map[string]int
}

func (s *search) run(t *testing.T) {
	t.Parallel()
	for seed, ok := s.next(); ok; seed, ok = s.next() {
		w := s.kit.simulate(t, seed)
		s.mu.Lock()
		if w.violation != "" {
			s.violations[seed] = w.violation
		}
		for situation, n := range w.reached {
			s.reached[situation] += n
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

// kit has the parts that commands need and that no run changes. Its directories stay empty.
type kit struct {
	root      *keys.Root
	keys      *keys.Keys
	logs      *logs.Store
	workspace *workspace.Workspace
}

func newKit(t *testing.T) *kit {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	k := new(kit)
	text, err := keys.Generate()
	check(err)
	k.keys, err = keys.Parse(text)
	check(err)
	k.root, err = keys.NewRoot()
	check(err)
	k.workspace, err = workspace.Open(workspace.Config{Dir: t.TempDir()})
	check(err)
	k.logs, err = logs.Open(t.TempDir(), logs.Limits{Instance: 1 << 20, Node: 1 << 20})
	check(err)
	t.Cleanup(func() { check(k.logs.Close()) })
	return k
}

func (k *kit) simulate(t *testing.T, seed uint64) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		finished := false
		defer func() {
			if !finished {
				fmt.Printf("seed %d: the run was cut short\n", seed)
			}
		}()
		w = newWorld(t, k, seed)
		w.run()
		finished = true
	})
	return w
}
