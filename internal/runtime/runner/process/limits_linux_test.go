package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/testkit/qemu"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func init() { qemu.Init() }

// hog doubles its memory, up to 256 MiB.
const hog = `s=0123456789abcdef; i=0; while [ $((i += 1)) -le 24 ]; do s=$s$s; done`

var allLimits = manifest.Limits{Memory: "16MiB", CPU: 0.5, PIDs: 8}

func TestLimitsOnHybridCgroups(t *testing.T) {
	require.Root(t)
	if own, err := cgroup.Own(); err == nil && len(own.V1) == 0 {
		t.Skip("this machine has only version 2, which the guest covers")
	}
	testLimits(t)
}

func TestLimitsOnPureVersion2(t *testing.T) {
	t.Parallel()
	if !qemu.Enter(t, "sh", "sleep", "mkswap", "swapon") {
		return
	}
	testLimits(t)
	t.Run("other processes beside the node refuse the start", refusesSharedCgroup)
	t.Run("a successor that starts in the leaf finds the same root", findsRootFromLeaf)
	t.Run("a service manager can start a successor, which restores the limits", restoresLimits)
	t.Run("ports are guarded", TestPortsAreGuarded)
	t.Run("so are those of another node", TestAnotherNodesAppsAreKeptOutWhileNoNodeRuns)
	t.Run("an older Landlock confines", TestLaunchOpensOnlyItsOwnPartOfWhatIsHidden)
	t.Run("a launch hibernates", func(t *testing.T) {
		if output, err := exec.CommandContext(t.Context(), "sh", "-c", `mkswap "$0" && swapon "$0"`, qemu.BlankDisk).CombinedOutput(); err != nil {
			t.Fatalf("turn on the guest's swap: %v\n%s", err, output)
		}
		testHibernation(t)
	})

	own, err := cgroup.Own()
	left, _ := own.Group.Children()
	if enabled := readFile(own.Group, "cgroup.subtree_control"); err != nil || own.Group != qemu.Home || left != nil || enabled != "" {
		t.Errorf("the test ends in %s (%v), with %v and the controllers %q", own.Group, err, left, enabled)
	}
}

func testLimits(t *testing.T) {
	for what, test := range map[string]func(*runnertest.Suite){
		"they are in place before the command runs": limitsComeFirst,
		"running out of memory is reported":         reportsMemory,
		"a child out of memory ends the launch":     endsWithChild,
		"a successor reports it too":                successorReportsMemory,
		"forks stop at the limit":                   limitsForks,
		"the kernel has the quota of time":          setsQuota,
		"another kill is not taken for one":         tellsKillsApart,
	} {
		t.Run(what, func(t *testing.T) { test(movingSuite(t)) })
	}
}

func movingSuite(t *testing.T) *runnertest.Suite {
	return runnertest.New(t, openerWith(Config{MayChangeCgroup: true}))
}

func startLimited(s *runnertest.Suite, limits manifest.Limits, script string) *launch {
	s.Helper()
	spec := s.Spec(script, "")
	spec.Limits = limits
	return s.Start(spec).(*launch)
}

func awaitExitOf(s *runnertest.Suite, l runner.Launch) runner.Exit {
	s.Helper()
	s.Await("the exit", func() bool { return l.Exit() != runner.Exit{} })
	return l.Exit()
}

func readFile(g cgroup.Group, file string) string {
	text, _ := os.ReadFile(filepath.Join(string(g), file))
	return strings.TrimSpace(string(text))
}

func limitsComeFirst(s *runnertest.Suite) {
	spec := s.Spec(`while read -r line; do echo "$line"; done </proc/self/cgroup; [ -e /proc/self/fd/4 ] && exit 4; exit 3`, "")
	spec.Limits, spec.KeepExit = allLimits, true
	var groups string
	exit, err := runner.Run(s.Context(), s.Runner, spec, func(_ time.Time, lines []string) { groups += strings.Join(lines, "\n") + "\n" })
	if err != nil || exit.Status != 3 {
		s.Errorf("it %v: %v", exit, err)
	}
	box, err := s.Runner.(*Runner).boxFor(spec)
	s.Check(err)
	for _, c := range []cgroup.Controller{cgroup.Memory, cgroup.CPU, cgroup.PIDs} {
		group, names := box.Group, "^0:"
		if v1, ok := box.V1[c]; ok {
			group, names = v1, `\b`+string(c)+`\b[^:]*`
		}
		if !regexp.MustCompile("(?m)" + names + ":.*/" + filepath.Base(string(group)) + "$").MatchString(groups) {
			s.Errorf("for %s it did not begin in %s, but in:\n%s", c, group, groups)
		}
		if group.ID() != 0 {
			s.Errorf("%s is left", group)
		}
	}
}

func reportsMemory(s *runnertest.Suite) {
	if exit := awaitExitOf(s, startLimited(s, manifest.Limits{Memory: "8MiB"}, hog)); !exit.OutOfMemory {
		s.Errorf("it %v", exit)
	}
}

func endsWithChild(s *runnertest.Suite) {
	if exit := awaitExitOf(s, startLimited(s, manifest.Limits{Memory: "8MiB"}, "("+hog+"); exec sleep 600")); !exit.OutOfMemory {
		s.Errorf("it %v", exit)
	}
}

func successorReportsMemory(s *runnertest.Suite) {
	awaitExitOf(s, startLimited(s, manifest.Limits{Memory: "8MiB"}, hog))
	if exit := awaitExitOf(s, s.TakeOver()[0]); !exit.OutOfMemory {
		s.Errorf("it %v", exit)
	}
}

func tellsKillsApart(s *runnertest.Suite) {
	if exit := awaitExitOf(s, startLimited(s, allLimits, "kill -KILL $$")); exit.OutOfMemory || exit.OK() {
		s.Errorf("it %v", exit)
	}
}

func limitsForks(s *runnertest.Suite) {
	l := startLimited(s, manifest.Limits{PIDs: 3}, "for i in 1 2 3 4 5 6; do sleep 600 & done")
	awaitExitOf(s, l)
	if pids, err := l.Members(); len(pids) != 2 || err != nil {
		s.Errorf("the shell has left %v (%v), want two processes", pids, err)
	}
}

func setsQuota(s *runnertest.Suite) {
	l := startLimited(s, manifest.Limits{CPU: 0.75}, "exec sleep 600")
	got := readFile(l.Group, "cpu.max")
	if v1, ok := l.V1[cgroup.CPU]; ok {
		got = readFile(v1, "cpu.cfs_quota_us") + " " + readFile(v1, "cpu.cfs_period_us")
	}
	if got != "75000 100000" {
		s.Errorf("the quota and period are %q", got)
	}
}

func refusesSharedCgroup(t *testing.T) {
	for range 2 {
		other := exec.CommandContext(t.Context(), "sleep", "600")
		if err := other.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = other.Wait() })
	}
	s := movingSuite(t)
	spec := s.Spec("true", "")
	spec.Limits.PIDs = 8
	if _, err := s.Runner.Start(t.Context(), spec); !strings.Contains(fmt.Sprint(err), "holds 2 other processes") {
		t.Errorf("got %v", err)
	}
	s.AwaitLine(startLimited(s, manifest.Limits{}, "echo unlimited"), "unlimited")
}

func findsRootFromLeaf(t *testing.T) {
	s := movingSuite(t)
	first := s.Runner.(*Runner)
	// It stands for the predecessor, which drains.
	draining := exec.CommandContext(t.Context(), "sleep", "600")
	s.Check(draining.Start())
	t.Cleanup(func() { _ = draining.Wait() })
	for _, forget := range []bool{false, true} {
		if forget {
			s.Check(os.Remove(filepath.Join(first.dir, rootFile)))
		}
		s.TakeOver()
		if s.Runner.(*Runner).cgroups.Root != first.cgroups.Root {
			t.Errorf("got the root %s, want %s", s.Runner.(*Runner).cgroups.Root, first.cgroups.Root)
		}
		s.AwaitLine(startLimited(s, allLimits, fmt.Sprint("echo ", forget)), fmt.Sprint(forget))
	}
}

// restoresLimits goes where systemd would put each process after a crash.
func restoresLimits(t *testing.T) {
	s := movingSuite(t)
	l := startLimited(s, allLimits, "exec sleep 600")
	const size = 4 << 20
	spec := s.Spec(`x=0123456789abcdef; for n in 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8; do x=$x$x; done; echo ready; sleep 600; :`, "")
	spec.MayHibernate = true
	s.AwaitLine(s.Start(spec), "ready")
	home := cgroup.Group(qemu.Home)
	control := home.Child(".control")
	enter := func(g cgroup.Group) error { return os.WriteFile(string(g.Child("cgroup.procs")), []byte("0"), 0) }
	s.Check(control.Create())
	s.Check(enter(control))
	if enter(home) == nil {
		t.Fatal("a cgroup that limits its children took a process")
	}
	own, err := cgroup.Own()
	s.Check(err)
	s.Check(own.Reopen())
	s.Check(enter(home))
	s.Check(control.Remove())

	adopted := s.TakeOver()
	accounted := adopted[slices.IndexFunc(adopted, func(l runner.Launch) bool { return l.Label().ID == spec.Label.ID })]
	if used, err := accounted.Usage(); err != nil || used.Memory < size {
		t.Errorf("a launch whose account has been made anew uses %+v: %v", used, err)
	}
	got := []string{readFile(l.Group, "memory.max"), readFile(l.Group, "cpu.max"), readFile(l.Group, "pids.max")}
	if fmt.Sprint(got) != "[16777216 50000 100000 8]" || !l.Leader.running() {
		t.Errorf("its limits are %q; it is running: %v", got, l.Leader.running())
	}
}

func TestLimitWithoutCgroupsRefusesTheStart(t *testing.T) {
	s := runnertest.New(t, opener(false))
	spec := s.Spec("true", "")
	spec.Limits.PIDs = 8
	if _, err := s.Runner.Start(t.Context(), spec); !strings.Contains(fmt.Sprint(err), "without cgroups (they are turned off)") {
		t.Errorf("got %v", err)
	}
}
