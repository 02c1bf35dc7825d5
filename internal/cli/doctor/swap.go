package doctor

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

// A resume makes a few thousand small reads, so below slowReads a second it would take too long.
const slowReads = 10_000

func checkSwap(ctx context.Context) []Finding {
	machine, noPaging := memory.Read(), memory.CheckPaging()
	findings := []Finding{judgeSwap(machine, noPaging)}
	if machine.Swap == 0 || noPaging != nil {
		return findings
	}
	table, _ := os.ReadFile("/proc/swaps") // The machine has just said that it has swap.
	for _, path := range swapAreas(string(table)) {
		rate, err := readRate(ctx, path)
		findings = append(findings, judgeSwapDisk(path, rate, err))
	}
	return findings
}

func judgeSwap(machine memory.Machine, noPaging error) Finding {
	const instead = "an app with sleep.hibernate only naps, and keeps its memory"
	free := fmt.Sprintf("%s of %s is free", human.Bytes(machine.FreeSwap), human.Bytes(machine.Swap))
	switch {
	case noPaging != nil:
		return warn(fmt.Sprintf("%s, as %v", instead, noPaging), "run the node as root, as `torpor install` does, on Linux 5.10 or later")
	case machine.Swap == 0:
		return warn("there is none, so "+instead, "run `torpor install --swap 4GiB`, with about the memory that the apps would take if all were awake")
	case machine.IsSwapShort():
		return warn("only "+free+", so the apps that have hibernated longest are put to sleep", "run `torpor install --swap SIZE` with a larger size")
	}
	return ok(free)
}

// swapAreas returns the paths in the text of /proc/swaps, which writes a space as an octal escape.
func swapAreas(table string) (paths []string) {
	for line := range strings.Lines(table) {
		if escaped, _, _ := strings.Cut(line, " "); strings.HasPrefix(escaped, "/") {
			path, err := strconv.Unquote(`"` + escaped + `"`)
			if err != nil {
				path = escaped
			}
			paths = append(paths, path)
		}
	}
	return paths
}

func judgeSwapDisk(path string, readsPerSecond float64, err error) Finding {
	speed := fmt.Sprintf("the disk of %s makes %.0f small reads a second", path, readsPerSecond)
	switch {
	case strings.HasPrefix(path, "/dev/zram"):
		return warn(path+" is compressed memory, so apps that hibernate there give back only a part of theirs", "turn it off, and run `torpor install --swap 4GiB`")
	case err != nil:
		return warn(fmt.Sprintf("the disk of %s cannot be timed: %v", path, err), "`torpor savings` shows how long resumes take")
	case readsPerSecond < slowReads:
		return warn(speed+", so a hibernating app may keep the memory that its requests use", "put swap on a local SSD")
	}
	return ok(speed)
}
