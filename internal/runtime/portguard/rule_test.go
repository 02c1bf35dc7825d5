package portguard

import (
	"fmt"
	"net/netip"
	"syscall"
	"testing"
	"unsafe"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// These tests need no kernel. Package runnertest checks what the kernel does with a rule.

func ruleOn(t *testing.T, node string, r runner.Reach) rule {
	t.Helper()
	made, err := (&Guard{scope: node}).ruleFor(r, netip.Addr{})
	check.OK(t, err)
	return made
}

func numberOn(t *testing.T, node string, instance name.Instance) uint64 {
	t.Helper()
	return ruleOn(t, node, runner.Reach{Instance: instance}).Admission.Instance
}

func TestLaunchReachesOnlyItsOwnInstanceAndThoseThatItNeeds(t *testing.T) {
	got := ruleOn(t, "a", runner.Reach{Instance: "blog", Needs: []name.Instance{"db", "cache"}}).Reachable
	check.Equal(t, "reachable instances", got, reachable{numberOn(t, "a", "blog"), numberOn(t, "a", "db"), numberOn(t, "a", "cache")})
}

func TestRuleHoldsAsManyNeedsAsAManifestAndRefusesMore(t *testing.T) {
	needs := make([]name.Instance, manifest.MaxNeeds)
	needs[len(needs)-1] = "last"
	check.Equal(t, "last entry", ruleOn(t, "a", runner.Reach{Needs: needs}).Reachable[len(needs)], numberOn(t, "a", "last"))
	_, err := new(Guard).ruleFor(runner.Reach{Needs: append(needs, "extra")}, netip.Addr{})
	check.Contains(t, fmt.Sprint(err), "a rule holds")
}

func TestTenantsNodesAndBuildsNeverShareANumber(t *testing.T) {
	numbers := map[uint64]bool{0: true} // Zero stands for an unused entry.
	for _, each := range []struct {
		node     string
		instance name.Instance
	}{{"a", "blog"}, {"a", "blog/acme"}, {"b", "blog"}, {"ab", "log"}, {"a", ""}, {"a", ""}} {
		number := numberOn(t, each.node, each.instance)
		check.Equal(t, fmt.Sprintf("the number of %+v is taken", each), numbers[number], false)
		numbers[number] = true
	}
}

// Rules stay in the kernel through an upgrade, and nodes of any version share the table of attempts.
func TestWhatOutlastsAnUpgradeKeepsItsForm(t *testing.T) {
	check.Equal(t, "number of blog on node a", numberOn(t, "a", "blog"), 0x5932d0e20703271)
	table := fmt.Sprintf("%s maps %d bytes to %d", attemptsName, attemptKeySize, unsafe.Sizeof(reachable{}))
	check.Equal(t, "table, whose name must change with its layout", table, "torpor_syns_1 maps 8 bytes to 168")
}

func TestProcessAdmitsNoOtherMachineUnlessItIsOpen(t *testing.T) {
	want := admission{Instance: numberOn(t, "a", "blog"), Project: numberOn(t, "a", "blog"), Bridge: [4]byte{255, 255, 255, 255}}
	check.Equal(t, "closed admission", ruleOn(t, "a", runner.Reach{Instance: "blog"}).Admission, want)
	want.Open = 1
	check.Equal(t, "open admission", ruleOn(t, "a", runner.Reach{Instance: "blog", Open: true}).Admission, want)
}

func TestContainerAdmitsTheIPv4NetworkOfItsGateway(t *testing.T) {
	made, err := new(Guard).ruleFor(runner.Reach{}, netip.MustParseAddr("127.0.0.1"))
	check.OK(t, err)
	check.Equal(t, "network", made.Admission.Bridge, [4]byte{127, 0, 0, 0})
	check.Equal(t, "mask", made.Admission.Mask, [4]byte{255, 0, 0, 0})
	for _, gateway := range []string{"255.255.255.255", "::1"} {
		_, err := new(Guard).ruleFor(runner.Reach{}, netip.MustParseAddr(gateway))
		check.Contains(t, fmt.Sprint(err), "no interface of this machine is on the network of "+gateway)
	}
}

func TestRefusalGivesTheKernelsErrorWithoutTheLibrarysGuess(t *testing.T) {
	err := refusal(fmt.Errorf("map create: %w (MEMLOCK may be too low)", syscall.EPERM))
	check.Equal(t, "message", err.Error(), "the kernel refuses BPF programs for cgroups: operation not permitted")
}
