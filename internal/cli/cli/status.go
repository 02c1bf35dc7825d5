package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func timeLeft(at *time.Time) string {
	if at == nil {
		return "-"
	}
	return human.Duration(max(time.Until(*at), 0))
}

func (c *cli) status() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "status NAME", Short: "Show one instance",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			s, err := node.Status(cmd.Context(), n)
			if err != nil {
				return err
			}
			return show(c, s, func() { c.printStatus(s) })
		}),
	}))
}

func (c *cli) printStatus(s types.Status) {
	rows := [][]string{
		{"instance", string(s.Instance)},
		{"phase", string(s.Phase)},
		{"node", s.Node},
		{"url", orDash(s.URL)},
		{"hosts", join(s.Hosts)},
		{"release", fmt.Sprintf("installed %s (%s), serving %s, good %s", s.Installed, s.Channel, releaseOrDash(s.Serving), releaseOrDash(s.Good))},
		{"requests", fmt.Sprintf("%s in flight, %s waiting", countOrDash(s.InFlight), countOrDash(s.Waiting))},
		{"data", orDash(s.DataDir)},
	}
	if d := s.Replication; d != nil {
		rows = append(rows, []string{"copy", d.Summary()})
		if d.Durable {
			rows = append(rows, []string{"durable", "each response waits until the app's earlier writes are in the bucket"})
		}
		if d.Error != nil {
			rows = append(rows, []string{"copy error", human.Colourless(*d.Error)})
		}
	}
	for _, u := range s.Uncopied {
		rows = append(rows, []string{"only here", human.Colourless(fmt.Sprintf("the %s %s has no copy elsewhere: %s", u.Kind, u.Name, u.Reason))})
	}
	if f := s.Failover; f != nil && f.Armed {
		rows = append(rows, []string{"failover", "armed: another node would take it over"})
	} else if f != nil {
		rows = append(rows, []string{"failover", "disarmed, as " + orDash(f.Reason)})
	}
	if f := s.Failover; f != nil && f.Paused != nil {
		rows = append(rows, []string{"paused", *f.Paused})
	}
	if swap := s.Swap; swap != nil && swap.Declined != nil {
		rows = append(rows, []string{"swap", fmt.Sprintf("%s (%s): %s", swap.Mode, swap.Declined.Code, swap.Declined.Detail)})
	} else if swap != nil {
		rows = append(rows, []string{"swap", string(swap.Mode)})
	}
	if s.Replicas != nil && *s.Replicas > 1 {
		rows = append(rows, []string{"replicas", strconv.Itoa(*s.Replicas)})
	}
	if s.ExpiresAt != nil {
		rows = append(rows, []string{"preview", "it expires in " + timeLeft(s.ExpiresAt)})
	}
	if s.Marker != 0 {
		rows = append(rows, []string{"marker", s.Marker.String() + " may have migrated the data, and has not settled"})
	}
	for _, h := range s.AwakeBecause {
		rows = append(rows, []string{"why awake", h.Detail})
	}
	if summary := s.Hibernation.Summary(); summary != "" {
		rows = append(rows, []string{"hibernation", summary})
	}
	if s.HibernatesAt != nil {
		rows = append(rows, []string{"hibernates in", timeLeft(s.HibernatesAt)})
	}
	if s.SleepsAt != nil {
		rows = append(rows, []string{"sleeps in", timeLeft(s.SleepsAt)})
	}
	if s.NextWakeAt != nil {
		rows = append(rows, []string{"next timer", "in " + timeLeft(s.NextWakeAt)})
	}
	c.out.table(rows)
	c.printStatusNotes(s)
}

// printStatusNotes prints what needs the user's attention, below the table.
func (c *cli) printStatusNotes(s types.Status) {
	if s.Incomplete != nil {
		c.out.linef("\nThis is incomplete: %s.", *s.Incomplete)
	}
	if s.Replication != nil && s.Replication.OnNode {
		c.out.linef("\nwarning: its copy is on the node's own disk, and would be lost with that disk: give the node a --bucket elsewhere.")
	}
	if warning := s.BypassWarning(); warning != "" {
		c.out.linef("\nwarning: %s.", warning)
	}
	c.printCertificateFailures(s.CertificateFailures)
	if f := s.Failure; f != nil {
		c.out.linef("\nAt %s, %s.%s", f.At.Local().Format(time.DateTime), f.Summary(), human.Colourless(types.QuoteOutput(f.Output)))
	}
	if s.Pinned != nil {
		c.out.linef("\n%s", s.Pinned.Summary())
	}
	if s.Down != nil {
		c.out.linef("\n%s", *s.Down)
	} else if s.Halt != nil {
		c.out.linef("\nIt stays on what last worked: %s.\n%s", s.Halt.Summary(), s.Halt.Remedy)
	}
}

func (c *cli) why() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "why NAME", Short: "Say why an instance is awake or asleep, and what comes next",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			why, err := node.Why(cmd.Context(), n)
			if err != nil {
				return err
			}
			return show(c, why, func() {
				for _, sentence := range why.Sentences {
					c.out.linef("%s", human.Colourless(sentence))
				}
			})
		}),
	}))
}
