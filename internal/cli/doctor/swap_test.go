package doctor

import (
	"errors"
	"testing"

	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestSwapIsJudgedByRightsRoomAndSpeed(t *testing.T) {
	roomy := memory.Machine{Swap: 4 << 30, FreeSwap: 1 << 30}
	expect(t, []Finding{
		judgeSwap(roomy, nil), judgeSwap(roomy, errors.New("it is not root")), judgeSwap(memory.Machine{}, nil),
		judgeSwap(memory.Machine{Swap: 4 << 30, FreeSwap: 1 << 20}, nil),
		judgeSwapDisk("/swap", 50_000, nil), judgeSwapDisk("/swap", 3000, nil), judgeSwapDisk("/dev/zram0", 500_000, nil),
	},
		"ok 1", "warn an app with sleep.hibernate only naps", "warn there is none", "warn only 1",
		"ok the disk of /swap makes 50000", "warn the disk of /swap makes 3000", "warn /dev/zram0 is compressed")
	check.Equal(t, "areas", swapAreas("Filename\tType\n/my\\040swap   file\t10\t0\t-2\n/dev/sda2 partition\t1\t0\t-3\n"), []string{"/my swap", "/dev/sda2"})
}
