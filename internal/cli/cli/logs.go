package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/logs"
)

const stampFormat = "2006-01-02T15:04:05.000Z07:00"

// window says how much of a stream to print.
type window struct {
	last   int
	follow bool
}

func (w *window) addFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&w.follow, "follow", "f", false, "go on printing new ones")
	cmd.Flags().IntVarP(&w.last, "tail", "n", -1, "begin with only this `number` of the latest; -1 for all")
	return cmd
}

func (c *cli) logs() *cobra.Command {
	var w window
	var since time.Time
	cmd := w.addFlags(c.withJSON(&cobra.Command{
		Use: "logs NAME", Short: "Print what an instance has printed",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			q := types.LogQuery{Last: w.last, Follow: w.follow, Since: since}
			return node.Logs(cmd.Context(), n, q, func(line logs.Line) error { return showLine(c, line, describeLine) })
		}),
	}))
	cmd.Flags().Var(timeFlag(&since), "since", `leave out what is older: 10m for so long ago, 2030-01-31T18:00:00Z, or "2030-01-31 18:00" in this machine's zone`)
	return c.nameOptional(cmd)
}

func describeLine(line logs.Line) string {
	text := human.Colourless(line.Text)
	if line.Source == logs.Node {
		text = "torpor: " + text
	}
	return line.At.Local().Format(stampFormat) + " " + text
}

func (c *cli) events() *cobra.Command {
	var w window
	return w.addFlags(c.withJSON(&cobra.Command{
		Use: "events [NAME]", Short: "Print wakes, sleeps, swaps, failures, and who changed what",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			return node.Events(cmd.Context(), journal.Query{Instance: n, Last: w.last, Follow: w.follow}, func(e journal.Event) error {
				return showLine(c, e, func(e journal.Event) string {
					return strings.TrimSpace(e.At.Local().Format(stampFormat)+"  "+e.Node) + "  " + describeEvent(e)
				})
			})
		}),
	}))
}

func describeEvent(e journal.Event) string {
	var took, in string
	if e.TookMS != nil {
		took = human.Milliseconds(*e.TookMS)
		in = " in " + took
	}
	text := e.Detail
	switch e.Kind {
	case lifecycle.Woke:
		text = fmt.Sprintf("woke in %s %s", took, e.Reason())
	case lifecycle.Slept:
		text = fmt.Sprintf("is asleep %s", e.Reason())
	case lifecycle.Napped:
		text = "is napping"
		if e.Cause == lifecycle.ByFailure {
			text = "is only napping now, as " + e.Detail
		}
	case lifecycle.Hibernated:
		text = fmt.Sprintf("is hibernating %s", e.Reason())
		if e.Cause == lifecycle.ByRestart {
			text = "goes on hibernating"
		}
	case lifecycle.Thawed:
		text = fmt.Sprintf("thawed%s %s", in, e.Reason())
	case lifecycle.PagedIn:
		text = fmt.Sprintf("resumed%s %s", in, e.Reason())
	case lifecycle.Swapped:
		text = fmt.Sprintf("started %s in %s %s, by %s", e.Release, took, e.Reason(), e.Detail)
		if took == "" {
			text = fmt.Sprintf("switched back to %s", e.Release)
		}
	case lifecycle.Rescaled:
		text = "went " + e.Detail
	case lifecycle.Migrated:
		text = fmt.Sprintf("migrated to %s in %s", e.Release, took)
	case lifecycle.Halted:
		text = fmt.Sprintf("halted the rollout, after %s failed on it: %s", e.Release, e.Detail)
	case lifecycle.Stopped:
		text = fmt.Sprintf("stopped %s", e.Reason())
	case lifecycle.NotWoken:
		text = fmt.Sprintf("did not start %s: %s", e.Release, e.Detail)
	case lifecycle.Crashed:
		text = "crashed: " + e.Detail
	case lifecycle.Ticked:
		text = fmt.Sprintf("%s %s, in %s", e.Cause, e.Detail, took)
	case lifecycle.Changed:
		return fmt.Sprintf("%-6s %s: %s %s", e.Kind, cmp.Or(e.Instance, "the node"), orDash(e.By), e.Detail)
	case lifecycle.Incomplete:
		return "warning: " + e.Detail
	case lifecycle.WentDown:
		text = "is down: " + e.Detail
	case lifecycle.Restored, lifecycle.Troubled, lifecycle.Parked, lifecycle.Unparked, lifecycle.SetAside, lifecycle.Warned:
		return fmt.Sprintf("%-6s %s: %s", e.Kind, e.Instance, e.Detail)
	case lifecycle.Adopted:
		text = "was still running when " + e.Detail
	case lifecycle.Moved: // The detail is the whole text.
	}
	return fmt.Sprintf("%-6s %s %s", e.Kind, e.Instance, text)
}
