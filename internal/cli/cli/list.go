package cli

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	noInstances = "There are no instances. `torpor deploy` makes one."
	// A watched list is fetched again after listPause. If fetching is slow, the
	// pause is listRest times as long as the fetch took.
	listPause = 500 * time.Millisecond
	listRest  = 4
)

func (c *cli) ls() *cobra.Command {
	var watch bool
	cmd := c.withJSON(&cobra.Command{
		Use: "ls [APP]", Short: "List instances",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: c.completeApps,
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, _ []string) error {
			if watch {
				return c.watchList(cmd.Context(), node, app)
			}
			statuses, err := list(cmd.Context(), node, app)
			if err != nil {
				return err
			}
			return show(c, statuses, func() { c.printList(statuses) })
		}),
	})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep it current on a terminal; elsewhere, print each instance again when it changes")
	return cmd
}

func list(ctx context.Context, node *client.Client, app name.App) ([]types.Status, error) {
	statuses := []types.Status{}
	err := node.List(ctx, app, func(s types.Status) error {
		statuses = append(statuses, s)
		return nil
	})
	return statuses, err
}

// watchList keeps a list current until the user interrupts it. Once the node
// has answered, it also waits out a restart of the node.
func (c *cli) watchList(ctx context.Context, node *client.Client, app name.App) error {
	ctx, stop := c.interruptible(ctx)
	defer stop()
	screen, seen := newBoard(c.out), make(map[name.Instance]string)
	for answered, away := false, false; ; {
		began := time.Now()
		statuses, err := list(ctx, node, app)
		switch {
		case ctx.Err() != nil:
			return nil
		case answered && client.IsAway(err):
			if !away {
				screen.erase()
				c.progress.linef("the node has gone away; waiting for it to come back")
			}
		case err != nil:
			return err
		case screen.width > 0 && !c.json:
			c.redrawList(screen, statuses)
		default:
			if seen, err = c.printChanges(statuses, seen); err != nil {
				return err
			}
		}
		pause := listPause
		if !away && err == nil { // Otherwise the time was spent waiting for the node, and says nothing of what the list costs.
			pause = max(pause, listRest*time.Since(began))
		}
		answered, away = true, err != nil
		_ = wait.For(ctx, pause) // The next round checks ctx.
	}
}

// redrawList draws the list on a terminal. If not every instance fits, those that are not at rest come first.
func (c *cli) redrawList(screen *board, statuses []types.Status) {
	screen.measure()
	if len(statuses) > screen.height-3 {
		slices.SortStableFunc(statuses, func(a, b types.Status) int { return restRank(a) - restRank(b) })
	}
	var text bytes.Buffer
	drawing, shown := &cli{out: &printer{w: &text}, progress: &printer{w: &text}}, statuses[:min(len(statuses), max(screen.height-3, 1))]
	drawing.printList(shown)
	lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
	screen.erase()
	screen.draw(lines, len(lines)+len(statuses)-len(shown))
}

func restRank(s types.Status) int {
	if s.Phase == lifecycle.PhaseAsleep || s.Phase == lifecycle.PhaseParked || s.Phase == lifecycle.PhaseStopped {
		return 1
	}
	return 0
}

// printChanges prints each instance whose line has changed, and returns the present lines of all instances.
func (c *cli) printChanges(statuses []types.Status, before map[name.Instance]string) (map[name.Instance]string, error) {
	now := make(map[name.Instance]string, len(statuses))
	for _, s := range statuses {
		phase, release := summarize(s)
		now[s.Instance] = fmt.Sprintf("%s is %s, at %s, on %s", s.Instance, phase, release, s.Node)
		if now[s.Instance] != before[s.Instance] {
			if err := showLine(c, s, func(types.Status) string { return now[s.Instance] }); err != nil {
				return nil, err
			}
		}
	}
	for _, n := range slices.Sorted(maps.Keys(before)) {
		if now[n] == "" {
			c.progress.linef("%s has been removed", n)
		}
	}
	return now, nil
}

func summarize(s types.Status) (phase string, release name.Release) {
	switch {
	case s.Down != nil:
	case s.Pinned != nil:
		return string(s.Phase) + " (pinned)", s.Pinned.Release
	case s.Halt != nil:
		return string(s.Phase) + " (halted)", s.Good
	case s.Failure != nil:
		return string(s.Phase) + " (failed)", s.Installed
	}
	return string(s.Phase), s.Installed
}

func (c *cli) printList(statuses []types.Status) {
	if len(statuses) == 0 {
		c.progress.linef("%s", noInstances)
		return
	}
	rows := [][]string{{"INSTANCE", "PHASE", "RELEASE", "IN FLIGHT", "SLEEPS IN", "NODE", "URL"}}
	unknown, spread := make(map[string]bool), false
	for _, s := range statuses {
		phase, release := summarize(s)
		rows = append(rows, []string{string(s.Instance), phase, release.String(), countOrDash(s.InFlight), timeLeft(s.SleepsAt), s.Node, orDash(s.URL)})
		spread = spread || s.Node != statuses[0].Node
		if s.Incomplete != nil {
			unknown[*s.Incomplete] = true
		}
	}
	for n := 0; n < len(rows) && !spread; n++ {
		rows[n] = slices.Delete(rows[n], nodeColumn, nodeColumn+1)
	}
	c.out.table(rows)
	for _, why := range slices.Sorted(maps.Keys(unknown)) {
		c.progress.linef("warning: this list is incomplete: %s", why)
	}
}

// nodeColumn is the column that is left out if every instance is on the same node.
const nodeColumn = 5

func countOrDash(count *int) string {
	if count == nil {
		return "-"
	}
	return strconv.Itoa(*count)
}
