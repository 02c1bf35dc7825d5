package status

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func TestPagesCoverEveryNameOnceInEitherDirection(t *testing.T) {
	for _, count := range []int{0, 1, types.PageSize, 2 * types.PageSize, 1234} {
		var sorted []name.Instance
		for n := range count {
			sorted = append(sorted, name.Instance(fmt.Sprintf("blog/%05d", n)))
		}
		check := func(p pageFinder, from, to int) {
			for _, at := range rand.New(rand.NewPCG(uint64(count), uint64(from))).Perm(count) {
				p.offer(sorted[at])
			}
			if page, skipped := p.result(); !slices.Equal(page, sorted[from:to]) || skipped != from {
				t.Fatalf("of %d, after %q and before %q: got %v, with %d skipped", count, p.after, p.before, page, skipped)
			}
		}
		check(pageFinder{}, 0, min(count, types.PageSize))
		for at := 0; at < count; at += 7 {
			check(pageFinder{after: sorted[at]}, at+1, min(count, at+1+types.PageSize))
			check(pageFinder{before: sorted[at]}, max(0, at-types.PageSize), at)
		}
	}
}
