package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	runsShown      = 10
	maxOccurrences = 100_000
)

func (c *cli) schedule() *cobra.Command {
	return family("schedule", "See and run an instance's timers", c.scheduleList(), c.scheduleRun(), c.scheduleNext())
}

func (c *cli) warn(warnings []string) {
	for _, w := range warnings {
		c.progress.linef("warning: %s", w)
	}
}

func (c *cli) scheduleList() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "ls NAME", Short: "List an instance's timers and their recent runs",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			list, err := node.Timers(cmd.Context(), n)
			if err != nil {
				return err
			}
			defer c.warn(list.Warnings)
			return show(c, list.Timers, func() { c.printTimers(n, list.Timers) })
		}),
	}))
}

func (c *cli) printTimers(n name.Instance, timers []types.Timer) {
	if len(timers) == 0 {
		c.progress.linef("%s has no timers.", n)
		return
	}
	rows := [][]string{{"NAME", "WHEN", "RUNS", "NEXT"}}
	var runs []journal.Run
	for _, t := range timers {
		when := strings.TrimSpace(*cmp.Or(t.Spec, new(string(t.Kind))) + " " + *cmp.Or(t.Timezone, new("")))
		next := fmt.Sprintf("%s (in %s)", t.NextAt.Local().Format(time.DateTime), timeLeft(&t.NextAt))
		if t.Attempts > 0 {
			next += fmt.Sprintf(", attempt %d", t.Attempts+1)
		}
		rows, runs = append(rows, []string{t.Name, when, orDash(cmp.Or(t.Path, t.Command)), next}), append(runs, t.Runs...)
	}
	c.out.table(rows)
	if len(runs) == 0 {
		return
	}
	slices.SortFunc(runs, func(a, b journal.Run) int { return b.At.Compare(a.At) })
	rows = [][]string{{"RAN", "NAME", "OUTCOME", "TOOK", "DETAIL"}}
	for _, r := range runs[:min(len(runs), runsShown)] {
		rows = append(rows, []string{r.At.Local().Format(time.DateTime), r.Name, string(r.Outcome), took(r), r.Detail})
	}
	c.out.linef("")
	c.out.table(rows)
}

func took(r journal.Run) string { return human.Duration(time.Duration(r.MS) * time.Millisecond) }

func (c *cli) scheduleRun() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "run NAME SCHEDULE", Short: "Run a schedule once now, besides its own times",
		Args: cobra.ExactArgs(2), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) error {
			if err := manifest.CheckTimerName(args[0]); err != nil {
				return err
			}
			run, err := node.RunSchedule(cmd.Context(), n, args[0])
			if err != nil {
				return err
			}
			if run.Outcome != journal.Done {
				err = fmt.Errorf("schedule %s %s: %s", run.Name, run.Outcome, run.Detail)
			}
			return cmp.Or(show(c, run, func() { c.out.linef("%s: %s, in %s", run.Name, run.Detail, took(run)) }), err)
		}),
	}))
}

func (c *cli) scheduleNext() *cobra.Command {
	var from, zone string
	count := 5
	cmd := c.withJSON(&cobra.Command{
		Use: "next SPEC", Short: "Print when a spec occurs; needs no node",
		Long: "Print when a spec occurs; needs no node. An `every` is counted from --from here, whereas a node\n" +
			"gives each instance an offset of its own.",
		Example: "  torpor schedule next 'cron 30 2 * * *' --timezone Europe/Dublin\n  torpor schedule next every 5m --count 3",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			spec, err := manifest.ParseSpec(strings.Join(args, " "), zone)
			if err != nil {
				return err
			}
			at, err := time.Parse(time.RFC3339, cmp.Or(from, time.Now().Format(time.RFC3339)))
			if err != nil || at.Unix() < 0 || count > maxOccurrences {
				return fault.Invalid.Errorf("give --from as a time like 2027-01-05T08:00:00Z, and a --count of at most %d", maxOccurrences)
			}
			seed, times := uint64(at.Unix()), make([]string, count)
			for n := range times {
				at = spec.Next(at, seed)
				times[n] = at.In(spec.Location()).Format(time.RFC3339)
			}
			return show(c, times, func() { c.out.linef("%s", strings.Join(times, "\n")) })
		},
	})
	cmd.Flags().StringVar(&from, "from", "", "begin after this RFC 3339 `time` (default: now)")
	cmd.Flags().StringVar(&zone, "timezone", "", "the cron's `zone` (default: UTC)")
	cmd.Flags().Var(countFlag(&count), "count", "how many to print")
	return cmd
}
