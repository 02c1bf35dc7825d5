package cli

import (
	"fmt"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/api/client"
	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/logs"
	"github.com/torpor-host/torpor/internal/name"
)

const stampFormat = "2006-01-02T15:04:05.000Z07:00"

// window is how much of a stream to print.
type window struct {
	last   int
	follow bool
}

func (w *window) addFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&w.follow, "follow", "f", false, "go on printing new ones")
	cmd.Flags().IntVarP(&w.last, "tail", "n", -1, "begin with only this `many` of the latest; -1 for all")
	return cmd
}

func (c *cli) logs() *cobra.Command {
	var w window
	return w.addFlags(c.withJSON(&cobra.Command{
		Use: "logs NAME", Short: "Print what an instance has printed",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			return node.Logs(cmd.Context(), n, w.last, w.follow, func(line logs.Line) error { return showLine(c, line, describeLine) })
		}),
	}))
}

func describeLine(line logs.Line) string {
	text := plain(line.Text)
	if line.Source == logs.Node {
		text = "torpor: " + text
	}
	return line.At.Local().Format(stampFormat) + " " + text
}

var colours = regexp.MustCompile("\x1b\\[[0-9;]*m")

// plain drops the colours from an app's output, which would be shown escaped.
func plain(text string) string { return colours.ReplaceAllString(text, "") }

func (c *cli) events() *cobra.Command {
	var w window
	return w.addFlags(c.withJSON(&cobra.Command{
		Use: "events [NAME]", Short: "Print wakes, sleeps, swaps and failures",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			return node.Events(cmd.Context(), journal.Query{Instance: n, Last: w.last, Follow: w.follow}, func(e journal.Event) error {
				return showLine(c, e, func(e journal.Event) string { return e.At.Local().Format(stampFormat) + "  " + describeEvent(e) })
			})
		}),
	}))
}

func describeEvent(e journal.Event) string {
	var took string
	if e.TookMS != nil {
		took = human.Duration(time.Duration(*e.TookMS * float64(time.Millisecond)))
	}
	text := e.Detail
	switch e.Kind {
	case lifecycle.Woke:
		text = fmt.Sprintf("woke in %s %s", took, e.Reason())
	case lifecycle.Slept:
		text = fmt.Sprintf("is asleep %s", e.Reason())
	case lifecycle.Swapped:
		text = fmt.Sprintf("started %s in %s %s", e.Release, took, e.Reason())
	case lifecycle.Halted:
		text = fmt.Sprintf("stopped %s", e.Reason())
	case lifecycle.NotWoken:
		text = fmt.Sprintf("did not start %s: %s", e.Release, e.Detail)
	case lifecycle.Crashed:
		text = "crashed: " + e.Detail
	case lifecycle.Ticked:
		text = fmt.Sprintf("%s %s, in %s", e.Cause, e.Detail, took)
	case lifecycle.TakenOver:
		text = "was still running when " + e.Detail
	}
	return fmt.Sprintf("%-5s  %s %s", e.Kind, e.Instance, text)
}
