package memory_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/sys/memory"
)

func TestMachineIsShortWhenLittleIsLeftOrTasksWait(t *testing.T) {
	const roomy, tight = "MemTotal: 1000 kB\nMemAvailable:  50 kB\nSwapFree: 7 kB\n", "MemTotal: 1000 kB\nMemAvailable: 49 kB\n"
	for _, c := range []struct {
		info, pressure string
		short          bool
	}{
		{"", "", false}, {roomy, "", false}, {tight, "", true},
		{roomy, "some avg10=9.99 avg60=50.00\nfull avg10=0.00", false}, {roomy, "some avg10=10.00 avg60=0.00\n", true},
		{"MemTotal: 1000 kB\nMemAvailable: 250 kB\n", "some avg10=90.00", false},
	} {
		if m := memory.Parse(c.info, c.pressure); m.IsShort() != c.short {
			t.Errorf("%+v: want short to be %t", m, c.short)
		}
	}
	if got := memory.Parse(roomy, "").FreeSwap; got != 7<<10 {
		t.Errorf("free swap: got %d", got)
	}
}
