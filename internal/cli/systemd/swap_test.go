package systemd

import (
	"fmt"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestSwapFileIsReplacedOnlyIfItsContentsFitInMemory(t *testing.T) {
	const table = "Filename Type Size Used Priority\n/dev/sda2 partition 9000 9000 -2\n"
	const own = SwapPath + "    file\t\t8000\t\t3000\t\t-3\n"
	check.OK(t, checkEmptying(table, 1000<<10))
	check.OK(t, checkEmptying(table+own, 4000<<10))
	refusal := checkEmptying(table+own, 3000<<10)
	check.Contains(t, fmt.Sprint(refusal), "back to memory", "systemctl stop torpor")
}
