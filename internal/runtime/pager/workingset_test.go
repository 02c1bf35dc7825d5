package pager

import (
	"os"
	"testing"

	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func pages(numbers ...uint64) (all []memory.Page) {
	for _, n := range numbers {
		all = append(all, memory.Page{Number: n, Kind: memory.Anonymous})
	}
	return all
}

func TestWorkingSetHasWhatTwoOfTheLastEightRecordingsHave(t *testing.T) {
	const process = 1
	sets := store(t.TempDir())
	record := func(what string, mapped bool, resident, want []memory.Page) {
		t.Helper()
		sets.write(process, sets.read(process).with(resident, mapped))
		check.Equal(t, what, sets.workingSet([]memory.Process{process})[process], want)
	}
	record("the first recording", false, pages(2, 4), pages(2, 4))
	record("one sweep", true, pages(1, 2, 3, 4, 5), pages(2, 4))
	record("a page seen twice", true, pages(2, 3, 4), pages(2, 3, 4))
	for range 20 {
		record("pages that were mapped", true, pages(2, 3, 4), pages(2, 3, 4))
	}
	for range 6 {
		record("a page missed lately", false, pages(2, 3), pages(2, 3, 4))
	}
	record("a page missed for long", false, pages(2, 3), pages(2, 3))
	record("its last trace", false, pages(2, 3), pages(2, 3))
	check.Equal(t, "pages in the history", len(sets.read(process)), 2)

	check.OK(t, os.Truncate(sets.file(process), 11))
	check.Equal(t, "a history cut short", sets.workingSet([]memory.Process{process})[process], pages(2))
	sets.keepOnly(nil)
	check.Equal(t, "the history of a process that has ended", check.Exists(sets.file(process)), false)
}

func TestPagesOfFilesThatForksShareAreNotMapped(t *testing.T) {
	common, own, private := memory.Page{Number: 1}, memory.Page{Number: 2}, pages(3)[0]
	got := workingSet{1: {common, private}, 2: {common, own, private}}.unshared()
	check.Equal(t, "mapped", got, workingSet{1: {private}, 2: {own, private}})
}
