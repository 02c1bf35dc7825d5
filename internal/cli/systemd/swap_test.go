package systemd

import (
	"fmt"
	"testing"

	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestSwapFileIsReplacedOnlyIfItsContentsFitInMemory(t *testing.T) {
	const gib = 1 << 30
	check.OK(t, checkEmptying(memory.Machine{Available: 4 * gib, Swap: 8 * gib, FreeSwap: 5 * gib}))
	refusal := checkEmptying(memory.Machine{Available: 4 * gib, Swap: 8 * gib, FreeSwap: 4 * gib})
	check.Contains(t, fmt.Sprint(refusal), "back to memory", "systemctl stop torpor")
}
