package accounting_test

import (
	"encoding/csv"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

// report runs `torpor usage`, and returns its rows by instance.
func report(t *testing.T, c fakenode.Caller, args ...string) map[name.Instance]types.InstanceUsage {
	t.Helper()
	rows := make(map[name.Instance]types.InstanceUsage)
	for _, row := range check.Decode[types.Usage](t, c.Run(append([]string{"usage", "--json"}, args...)...)).Instances {
		rows[row.Instance] = row
	}
	return rows
}

func now() string { return time.Now().Format(time.RFC3339) }

func TestEachInstanceIsChargedForItsOwnTraffic(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		blog := n.Deploy("blog")
		acme := blog.Add("acme")
		for range 3 {
			fakenode.Served(t, acme.Post("/", "12345"))
		}
		acme.Order("stop")
		check.Equal(t, "torpor's own answer is the app's", acme.Get("/").IsServed(), false)
		rows := report(t, n.Caller)
		got := rows["blog/acme"]
		check.Equal(t, "requests and bytes", []int64{got.Requests, got.BytesIn, got.BytesOut}, []int64{3, 15, 3 * int64(len("blog/acme"))})
		check.Equal(t, "requests of the instance that was only probed", rows["blog"].Requests, 0)
	})
}

func TestConsecutivePeriodsShareNothing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Visit("/")
		time.Sleep(90 * time.Second)
		a.Visit("/")
		a.Visit("/")
		boundary := now()
		before := report(t, n.Caller, "--until", boundary)["blog"].Requests
		time.Sleep(time.Hour)
		a.Visit("/")
		check.Equal(t, "requests", []int64{before, report(t, n.Caller, "--since", boundary)["blog"].Requests}, []int64{1, 3})
	})
}

func TestFiguresOutlastARestartACrashAndTheInstance(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog", `sleep.idle = "10m"`).Add("acme")
		a.Visit("/")
		n.Stop()
		n.Start()
		a.Visit("/")
		time.Sleep(2 * time.Minute)
		n.Kill()
		n.Start()
		a.Order("sleep")
		time.Sleep(time.Hour)
		n.Run("rm", a.Name)
		got := report(t, n.Caller, "blog")["blog/acme"]
		check.Equal(t, "requests", got.Requests, 2)
		if got.AwakeSeconds < 60 || got.AwakeSeconds > 125 {
			t.Errorf("it was awake for %v seconds; want two minutes, less what the crash lost of the last", got.AwakeSeconds)
		}
		time.Sleep(time.Minute)
		check.Equal(t, "rows of a later period", len(report(t, n.Caller, "--since", now())), 1)
	})
}

func TestSizeIsThatAtTheEndOfThePeriod(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog")
		time.Sleep(25 * time.Hour)
		earlier := now()
		time.Sleep(24 * time.Hour)
		const word = 5000
		a.Visit("/append?file=words&word=" + strings.Repeat("x", word))
		then := *report(t, n.Caller, "--until", earlier)["blog"].DiskBytes
		if grown := *report(t, n.Caller)["blog"].DiskBytes - then; grown < word || grown > 2*word {
			t.Errorf("it has grown by %d bytes; want about %d", grown, word)
		}
	})
}

func TestRemovedInstanceHasItsStorageOnlyInThePeriodsBeforeItsRemoval(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog").Add("acme")
		a.Visit("/append?file=words&word=hello")
		time.Sleep(24 * time.Hour)
		sleptFrom := now()
		time.Sleep(24 * time.Hour)
		slept := []string{"--since", sleptFrom, "--until", now()}
		before := report(t, n.Caller, slept...)
		check.Equal(t, "it has storage", *before["blog/acme"].DiskBytes > 0, true)

		n.Run("rm", a.Name, "--delete-data", "--yes")
		time.Sleep(2 * time.Hour)
		check.Equal(t, "the period that it slept through", report(t, n.Caller, slept...), before)
		check.Equal(t, "its storage at the end of the month", *report(t, n.Caller, "--until", now())["blog/acme"].DiskBytes, 0)
	})
}

func TestCSVHasTheFiguresOfTheJSON(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		fakenode.Served(t, a.Post("/", "1234567"))
		a.Order("sleep")
		want := report(t, n.Caller)["blog"]
		records, err := csv.NewReader(strings.NewReader(n.Run("usage", "--csv"))).ReadAll()
		check.OK(t, err)
		check.Equal(t, "records", records, [][]string{
			{"instance", "since", "until", "requests", "bytes_in", "bytes_out", "awake_seconds", "cpu_seconds", "memory_gib_hours", "disk_bytes", "bucket_bytes"},
			{
				"blog", "2000-01-01T00:00:00Z", "2000-01-01T00:01:00Z", "1", "7", "4",
				strconv.FormatFloat(want.AwakeSeconds, 'f', -1, 64), "0", "0", strconv.FormatInt(*want.DiskBytes, 10), "0",
			},
		})
		check.Contains(t, n.Run("usage"), "GIB-HOURS", "blog", "7 B")
	})
}

func TestTokenSeesOnlyTheUsageOfItsApps(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Deploy("blog")
		n.Deploy("shop")
		team := n.Bearer("team", "--app", "blog")
		check.Lacks(t, team.Run("usage"), "shop")
		check.Contains(t, team.Run("usage"), "blog")
		check.Contains(t, team.Exits(1, "usage", "shop"), "does not cover")
	})
}

func TestBadQueryIsRefusedWithItsCause(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		check.Contains(t, n.Exits(1, "usage", "absent"), "absent")
		check.Contains(t, n.Exits(2, "usage", "--since", "1d", "--until", "2d"), "before it begins")
		check.Contains(t, n.Exits(2, "usage", "--json", "--csv"), "json", "csv")
		check.Contains(t, n.Bearer("owner").Expect(http.StatusBadRequest, http.MethodGet, "/v1/usage?since=yesterday", ""), "yesterday", "give a time")
	})
}
