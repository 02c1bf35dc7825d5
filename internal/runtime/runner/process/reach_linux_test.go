package process

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func guarded(t *testing.T) *runnertest.Suite {
	require.Root(t)
	s := runnertest.New(t, opener(true))
	require.Part(t, s.Runner.(*Runner).guard != nil, fmt.Sprintf("BPF programs for cgroups (%v)", s.Runner.(*Runner).noGuard))
	return s
}

func TestPortsAreGuarded(t *testing.T) {
	for _, listen := range []manifest.Listen{manifest.ListenPort, manifest.ListenFD} {
		t.Run(string(listen), func(t *testing.T) { runnertest.GuardsPorts(guarded(t), listen) })
	}
}

func TestLaunchOfANodeWithNoGuardGetsOneWhenAdopted(t *testing.T) {
	s := guarded(t)
	r := s.Runner.(*Runner)
	s.Check(r.guard.Close())
	r.guard = nil
	runnertest.GuardsWhatItAdopts(s)
}

func TestAnotherNodesAppsAreKeptOutWhileNoNodeRuns(t *testing.T) {
	s, other := guarded(t), guarded(t)
	l, address := s.Serve(runner.Reach{Instance: "db"}, manifest.ListenPort)
	s.Check(s.Runner.(*Runner).Close())
	other.ExpectReach(runner.Reach{Instance: "db", Needs: []name.Instance{"db"}}, address, false)
	s.Check(s.Greet(l))
	s.TakeOver()
}

func TestNeighbourIsKeptOutOverIPv6(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	require.Part(t, err == nil && probe.Close() == nil, "IPv6 on loopback")
	s := guarded(t)
	_, address := s.Serve(runner.Reach{Instance: "db"}, manifest.ListenPort)
	address.IP = net.IPv6loopback
	s.ExpectReach(runner.Reach{Instance: "db"}, address, true)
	s.ExpectReach(runner.Reach{Instance: "web"}, address, false)
}

func TestGuardEndsWithItsLaunches(t *testing.T) {
	s := guarded(t)
	l, _ := s.Serve(runner.Reach{Instance: "db"}, manifest.ListenPort)
	group, err := os.Open(string(l.(*launch).Group))
	s.Check(err)
	attached, err := link.QueryPrograms(link.QueryOptions{Target: int(group.Fd()), Attach: ebpf.AttachCGroupInetIngress})
	s.Check(err)
	s.Check(group.Close())
	s.Check(l.Stop(t.Context(), "KILL", 0))
	s.Check(l.Remove())
	s.Check(s.Runner.(*Runner).Close())
	s.Await("the kernel to free the program", func() bool {
		next, err := ebpf.ProgramGetNextID(attached.Programs[0].ID - 1)
		return err != nil || next != attached.Programs[0].ID
	})
}

// otherMachine makes a network namespace at the far end of a pair of interfaces. It returns the
// namespace's name and this machine's addresses on that link.
func otherMachine(s *runnertest.Suite) (namespace string, here []string) {
	_, missing := exec.LookPath("ip")
	require.Part(s, missing == nil, "the ip command")
	var random [2]byte
	_, _ = rand.Read(random[:]) // It never fails.
	namespace = fmt.Sprintf("torpor%x", random)
	v4, v6 := fmt.Sprintf("198.19.%d.", random[0]), fmt.Sprintf("fd74:6f72:%x::", random)
	low := int(random[1]) &^ 3
	ip := func(format string, args ...any) {
		s.Helper()
		if said, err := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput(); err != nil {
			s.Fatalf("ip %s: %v: %s", format, err, said)
		}
	}
	ip("netns add %s", namespace)
	s.Cleanup(func() { ip("netns delete %s", namespace) })
	ip("link add %s type veth peer name far netns %[1]s", namespace)
	s.Cleanup(func() { ip("link delete %s", namespace) })
	ip("address add %s%d/30 dev %s", v4, low+1, namespace)
	ip("-n %s address add %s%d/30 dev far", namespace, v4, low+2)
	here = []string{fmt.Sprint(v4, low+1)}
	if off, err := os.ReadFile("/proc/sys/net/ipv6/conf/" + namespace + "/disable_ipv6"); err == nil && off[0] == '0' {
		ip("address add %s1/64 dev %s nodad", v6, namespace)
		ip("-n %s address add %s2/64 dev far nodad", namespace, v6)
		here = append(here, v6+"1")
	}
	ip("link set %s up", namespace)
	ip("-n %s link set far up", namespace)
	return namespace, here
}

func TestOtherMachinesReachOnlyALaunchThatIsOpen(t *testing.T) {
	s := guarded(t)
	namespace, here := otherMachine(s)
	self, err := os.Executable()
	s.Check(err)
	for _, open := range []bool{true, false} {
		l, address := s.Serve(runner.Reach{Instance: "web", Open: open}, manifest.ListenPort)
		for _, host := range here {
			address.IP = net.ParseIP(host)
			args, want := runnertest.DialCommand(address.String(), open)
			visitor := exec.CommandContext(t.Context(), "ip", append([]string{"netns", "exec", namespace, self}, args...)...)
			visitor.Env = s.Spec("", "").Env
			if said, err := visitor.CombinedOutput(); strings.TrimSpace(string(said)) != want {
				t.Errorf("with open = %v, a visitor to %s said %q (%v), want %q", open, address, said, err, want)
			}
			local, err := net.DialTimeout("tcp", address.String(), runnertest.Timeout)
			s.Check(err)
			s.Check(local.Close())
		}
		s.Check(l.Stop(t.Context(), "KILL", 0))
	}
}

func TestOnlyALaunchThatIsOpenCountsAsListeningPublicly(t *testing.T) {
	s := guarded(t)
	for _, open := range []bool{false, true} {
		s.Serve(runner.Reach{Instance: "web", Open: open}, manifest.ListenPort)
		if found, err := s.Runner.(*Runner).PublicListeners(); err != nil || (len(found) > 0) != open {
			t.Errorf("with open = %v, the public listeners are %v (%v)", open, found, err)
		}
	}
}
