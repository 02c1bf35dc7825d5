package journal

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const oneDay = 24 * time.Hour

var newYear = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func record(t *testing.T, j *Journal, used ...Usage) {
	t.Helper()
	check.OK(t, j.AddUsage(t.Context(), used, nil))
}

// requestsIn returns each instance's requests in a period.
func requestsIn(t *testing.T, j *Journal, p Period) map[name.Instance]int64 {
	t.Helper()
	all, err := j.UseIn(t.Context(), p)
	check.OK(t, err)
	requests := make(map[name.Instance]int64)
	for n, u := range all {
		requests[n] = u.Requests
	}
	return requests
}

func TestPeriodHasItsStartButNotItsEndAndOnlyItsApp(t *testing.T) {
	j := openNew(t, 10)
	var used []Usage
	for minute, requests := range []int64{1, 10, 100, 1000} {
		for _, n := range []name.Instance{"blog", "blog/acme", "blog-two"} {
			used = append(used, Usage{At: newYear.Add(time.Duration(minute) * time.Minute), Instance: n, Use: usage.Use{Requests: requests}})
		}
	}
	record(t, j, used...)
	record(t, j, used...)
	p := Period{App: "blog", Since: newYear.Add(time.Minute), Until: newYear.Add(3 * time.Minute)}
	check.Equal(t, "requests", requestsIn(t, j, p), map[name.Instance]int64{"blog": 220, "blog/acme": 220})
}

func TestThinningKeepsEverySumInFewerRows(t *testing.T) {
	j := openNew(t, 10)
	each := usage.Use{Requests: 1, BytesIn: 2, BytesOut: 3, Awake: time.Second, CPU: time.Millisecond, Memory: 0.5}
	var used []Usage
	var want usage.Use
	for _, age := range []time.Duration{oneDay, 10 * oneDay, 100 * oneDay, 401 * oneDay} {
		for _, offset := range []time.Duration{0, time.Minute, time.Hour + time.Minute} {
			used = append(used, Usage{At: newYear.Add(offset - age), Instance: "blog", Use: each})
			if age < keptUsage {
				want.Add(each)
			}
		}
	}
	record(t, j, used...)
	for range 2 {
		check.OK(t, j.ThinUsage(t.Context(), newYear))
		sums, err := j.UseIn(t.Context(), Period{Until: newYear})
		check.OK(t, err)
		check.Equal(t, "sum", sums["blog"], want)
		rows, err := j.UsageIn(t.Context(), Period{Until: newYear})
		check.OK(t, err)
		check.Equal(t, "rows: three minutes, two hours and a day", len(rows), 6)
	}
}

func TestFiguresFromAnotherNodeCountOnlyOnceItHasLeft(t *testing.T) {
	const other name.ID = 7
	j := openNew(t, 10)
	record(t, j, []Usage{
		{At: newYear, Instance: "blog", Use: usage.Use{Requests: 1}},
		{At: newYear, Instance: "blog", Use: usage.Use{Requests: 10}, Origin: other},
	}...)
	ever := Period{Until: newYear.Add(oneDay)}
	check.Equal(t, "while it is a member", requestsIn(t, j, Period{Until: ever.Until, Members: []name.ID{other}})["blog"], 1)
	check.Equal(t, "afterwards", requestsIn(t, j, ever)["blog"], 11)
	check.OK(t, j.ForgetUsageFrom(t.Context(), other))
	check.Equal(t, "once forgotten", requestsIn(t, j, ever)["blog"], 1)
}

func TestSizesAreThinnedToEachDaysLastUntilTheyAreTooOld(t *testing.T) {
	j := openNew(t, 10)
	for n, after := range []time.Duration{time.Hour, 2 * time.Hour, oneDay + time.Hour} {
		check.OK(t, j.AddUsage(t.Context(), nil, []Size{{Instance: "blog", At: newYear.Add(after), Disk: int64(n + 1)}}))
	}
	diskAt := func(after time.Duration) int64 {
		sizes, err := j.SizesAt(t.Context(), Period{Until: newYear.Add(after)})
		check.OK(t, err)
		return sizes["blog"].Disk
	}
	check.OK(t, j.ThinUsage(t.Context(), newYear.Add(keptHourly)))
	check.Equal(t, "sizes by the hour", []int64{diskAt(90 * time.Minute), diskAt(oneDay), diskAt(2 * oneDay)}, []int64{1, 2, 3})
	check.OK(t, j.ThinUsage(t.Context(), newYear.Add(keptHourly+2*oneDay)))
	check.Equal(t, "sizes by the day", []int64{diskAt(90 * time.Minute), diskAt(oneDay), diskAt(2 * oneDay)}, []int64{0, 2, 3})
	check.OK(t, j.ThinUsage(t.Context(), newYear.Add(keptUsage+oneDay)))
	check.Equal(t, "sizes after thinning", []int64{diskAt(oneDay), diskAt(2 * oneDay)}, []int64{0, 3})
}

func TestInstanceThatHasRunIsUnmeasuredUntilItsSizeHasSettled(t *testing.T) {
	j := openNew(t, 10)
	unmeasuredAfter := func(used []Usage, sizes ...Size) []name.Instance {
		check.OK(t, j.AddUsage(t.Context(), used, sizes))
		all, err := j.Unmeasured(t.Context(), "")
		check.OK(t, err)
		return all
	}
	ran := Usage{At: newYear, Instance: "blog", Use: usage.Use{Awake: time.Second}}
	check.Equal(t, "after a run", unmeasuredAfter([]Usage{ran}), []name.Instance{"blog"})
	check.Equal(t, "while it runs", unmeasuredAfter(nil, Size{Instance: "blog", At: newYear}), []name.Instance{"blog"})
	check.Equal(t, "once asleep", unmeasuredAfter(nil, Size{Instance: "blog", At: newYear, Settled: true}), nil)
}
