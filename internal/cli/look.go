package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/api/client"
	"github.com/torpor-host/torpor/internal/control"
	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/name"
)

func (c *cli) ls() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "ls [APP]", Short: "List instances",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: c.completeApps,
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, _ []string) error {
			statuses := []control.Status{}
			err := node.List(cmd.Context(), app, func(s control.Status) error {
				statuses = append(statuses, s)
				return nil
			})
			if err != nil {
				return err
			}
			return show(c, statuses, func() { c.printList(statuses) })
		}),
	})
}

func (c *cli) printList(statuses []control.Status) {
	if len(statuses) == 0 {
		c.progress.linef("There are no instances. `torpor deploy` makes one.")
		return
	}
	rows := [][]string{{"INSTANCE", "PHASE", "RELEASE", "IN FLIGHT", "SLEEPS IN", "URL"}}
	for _, s := range statuses {
		phase := string(s.Phase)
		if s.Failure != nil {
			phase += " (failed)"
		}
		rows = append(rows, []string{string(s.Instance), phase, s.Installed.String(), strconv.Itoa(s.InFlight), timeLeft(s.SleepsAt), orDash(s.URL)})
	}
	c.out.table(rows)
}

func timeLeft(at *time.Time) string {
	if at == nil {
		return "-"
	}
	return human.Duration(max(time.Until(*at), 0))
}

func (c *cli) status() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "status NAME", Short: "Show one instance",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			s, err := node.Status(cmd.Context(), n)
			if err != nil {
				return err
			}
			return show(c, s, func() { c.printStatus(s) })
		}),
	})
}

func (c *cli) printStatus(s control.Status) {
	rows := [][]string{
		{"instance", string(s.Instance)},
		{"phase", string(s.Phase)},
		{"url", orDash(s.URL)},
		{"hosts", join(s.Hosts)},
		{"release", fmt.Sprintf("installed %s (%s), serving %s, good %s", s.Installed, s.Channel, releaseOrDash(s.Serving), releaseOrDash(s.Good))},
		{"requests", fmt.Sprintf("%d in flight, %d waiting", s.InFlight, s.Waiting)},
		{"data", s.DataDir},
	}
	for _, h := range s.AwakeBecause {
		rows = append(rows, []string{"awake as", h.Detail})
	}
	if s.SleepsAt != nil {
		rows = append(rows, []string{"sleeps in", timeLeft(s.SleepsAt)})
	}
	if s.NextWakeAt != nil {
		rows = append(rows, []string{"next timer", "in " + timeLeft(s.NextWakeAt)})
	}
	c.out.table(rows)
	if f := s.Failure; f != nil {
		c.out.linef("\nAt %s, %s.%s", f.At.Local().Format(time.DateTime), f.Summary(), plain(control.QuoteOutput(f.Output)))
	}
}

func (c *cli) why() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "why NAME", Short: "Say why an instance is awake or asleep, and what comes next",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			why, err := node.Why(cmd.Context(), n)
			if err != nil {
				return err
			}
			return show(c, why, func() {
				for _, sentence := range why.Sentences {
					c.out.linef("%s", plain(sentence))
				}
			})
		}),
	})
}
