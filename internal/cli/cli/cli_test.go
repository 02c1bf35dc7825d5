package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/cli/cli"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

// ends runs a command with no node, and returns what it printed. It must end with the status.
func ends(t *testing.T, status int, args []string) (stdout, stderr string) {
	t.Helper()
	var out, progress strings.Builder
	noNode := client.New(statedir.Dir(t.TempDir()))
	if got := cli.Call(t.Context(), noNode, args, strings.NewReader(""), &out, &progress); got != status {
		t.Fatalf("torpor %s: got exit status %d, want %d\n%s%s", strings.Join(args, " "), got, status, &out, &progress)
	}
	return out.String(), progress.String()
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	stdout, _ := ends(t, 0, args)
	return stdout
}

func exits(t *testing.T, status int, args ...string) string {
	t.Helper()
	_, stderr := ends(t, status, args)
	return stderr
}

func TestCommandSaysHowToStartANodeIfNoneIsRunning(t *testing.T) {
	t.Parallel()
	check.Contains(t, exits(t, 1, "ls"), "no node is running", "torpor serve")
}

func TestExitStatusTellsFailureFromBadUsage(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		for command, status := range map[string]int{
			"version": 0, "--help": 0, "ls": 0, "events": 0, "autosleep": 0,
			"status nope": 1, "why nope": 1, "logs nope": 1, "wake nope": 1, "ls nope": 1, "instance add nope/acme": 1,
			"frobnicate": 2, "ls --frobnicate": 2, "status": 2, "status Not_A_Name": 2, "env": 2, "env set blog KEY": 2,
			"autosleep maybe": 2, "deploy " + n.Dir: 2, "deploy --timeout soon": 2, "instance set blog": 2,
		} {
			r := n.Try("", strings.Fields(command)...)
			check.Equal(t, "exit status of "+command, r.Status, status)
			if status != 0 && (r.Stdout != "" || !strings.HasPrefix(r.Stderr, "torpor: ")) {
				t.Errorf("%s: got stdout %q and stderr %q, want only an error", command, r.Stdout, r.Stderr)
			}
		}
	})
}

func TestWrongNumberOfArgumentsIsExplainedWithTheUsage(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		"status":          "an argument is missing\nUsage: torpor status [NAME]",
		"data pull blog":  "an argument is missing\nUsage: torpor data pull [NAME] DIR",
		"status blog too": "there are too many arguments\nUsage: torpor status [NAME]",
		"node ls all":     "there are too many arguments\nUsage: torpor node ls",
		"autosleep of":    `invalid argument "of"`,
		"data frobnicate": `unknown command "frobnicate"`,
	} {
		check.Contains(t, exits(t, 2, strings.Fields(command)...), want)
	}
}

func TestCompletionOffersInstances(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		for _, shell := range []string{"bash", "zsh", "fish"} {
			check.Contains(t, n.Run("completion", shell), "__complete")
		}
		n.Deploy("blog").Add("acme")
		check.Contains(t, n.Run("__complete", "wake", "blog/"), "blog/acme")
	})
}

func TestCheckNeedsNoNodeAndNamesTheLineAndTheNearestKey(t *testing.T) {
	t.Parallel()
	const clean = "name = \"blog\"\ncommand = \"./server\"\n"
	want := run(t, "check", "--json", check.Write(t, t.TempDir(), "clean/torpor.toml", clean))
	check.Contains(t, want, `"idle": "15m"`)
	check.Equal(t, "from Windows", run(t, "check", "--json", check.Write(t, t.TempDir(), "windows/torpor.toml", "\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n"))), want)
	check.Contains(t, exits(t, 2, "check", check.Write(t, t.TempDir(), "typo/torpor.toml", clean+"[sleep]\nidel = \"1m\"\n")), "torpor.toml:4", "idle")
}

func TestScheduleNextFollowsTheClocksOfItsTimeZone(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ cron, zone, from, want string }{
		{"30 2 * * *", "America/Los_Angeles", "2025-03-09T00:00:00-08:00", "2025-03-09T03:00:00-07:00 2025-03-10T02:30:00-07:00"},
		{"30 1 * * *", "America/New_York", "2025-11-02T00:00:00-04:00", "2025-11-02T01:30:00-04:00 2025-11-03T01:30:00-05:00"},
		{"*/15 * * * *", "America/New_York", "2025-11-02T01:30:00-04:00", "2025-11-02T01:45:00-04:00 2025-11-02T01:00:00-05:00"},
		{"0 0 29 2 *", "UTC", "2025-01-01T00:00:00Z", "2028-02-29T00:00:00Z 2032-02-29T00:00:00Z"},
	} {
		got := run(t, "schedule", "next", "cron "+test.cron, "--timezone", test.zone, "--from", test.from, "--count", "2")
		check.Equal(t, test.cron, strings.Fields(got), strings.Fields(test.want))
	}
	check.Contains(t, exits(t, 2, "schedule", "next", "cron 0 0 30 2 *"), "never")
	check.Contains(t, exits(t, 2, "schedule", "next", "cron TZ=0"), "TZ")
	check.Contains(t, exits(t, 2, "schedule", "next", "cron @daily", "--timezone", "Mars/Olympus"), "Mars/Olympus")
	check.Contains(t, exits(t, 2, "schedule", "next", "every 1s"), "1m")
}

func TestLogsAreFollowedAcrossSleep(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Visit("/say?text=earlier")
		follow := n.Begin("logs", "blog", "-f", "--json")
		awaitLines := func(want ...string) {
			t.Helper()
			fakenode.Eventually(t, fmt.Sprint("the app's lines are ", want), func() bool {
				var got []string
				for text := range strings.Lines(follow.Printed()) {
					if line := check.Decode[logs.Line](t, text); line.Source == logs.App && !line.At.IsZero() {
						got = append(got, line.Text)
					}
				}
				return slices.Equal(got, want)
			})
		}
		awaitLines("earlier")
		a.Order("sleep")
		a.Visit("/say?text=later")
		awaitLines("earlier", "later")
	})
}

func TestLogsSinceLeavesOutOlderLines(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Visit("/say?text=earlier")
		time.Sleep(time.Hour)
		between := time.Now().Format(time.RFC3339)
		a.Visit("/say?text=later")
		for _, since := range []string{"10m", between} {
			printed := n.Run("logs", "blog", "--since", since)
			check.Contains(t, printed, "later")
			check.Lacks(t, printed, "earlier")
		}
		check.Contains(t, n.Run("logs", "blog", "--since", "1d"), "earlier", "later")
		check.Contains(t, n.Exits(2, "logs", "blog", "--since", "lately"), "such as 10m")
		check.Contains(t, n.Expect(400, "GET", "/v1/apps/blog/instances/-/logs?since=10m", ""), "RFC 3339")
	})
}
