package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// addRehearseFlag adds --rehearse to a command. The flags in others make sense only for a real promotion.
func addRehearseFlag(cmd *cobra.Command, rehearse *bool, others ...string) {
	cmd.Flags().BoolVar(rehearse, "rehearse", false, "only run the migration on a copy of each instance's data, and report every failure")
	for _, other := range append(others, "eager", "no-wake", "detach", "timeout", "reuse-data") {
		cmd.MarkFlagsMutuallyExclusive("rehearse", other)
	}
}

func (c *cli) shipAndRehearse(ctx context.Context, node *client.Client, s source, channel name.Channel) error {
	if err := s.manifest.CheckRehearsable(); err != nil { // The node would refuse too, but only after the build.
		return err
	}
	release, err := c.upload(ctx, node, s, types.Shipment{Channel: channel, Commit: s.commit(ctx)})
	if err != nil {
		return err
	}
	return c.rehearse(ctx, node, release.App, channel, release.Release)
}

// rehearse prints each failure of a rehearsal as it comes, or with --json every outcome. It fails unless all have passed.
func (c *cli) rehearse(ctx context.Context, node *client.Client, app name.App, channel name.Channel, release name.Release) error {
	ctx, stop := c.interruptible(ctx)
	defer stop()
	board := newBoard(c.progress)
	var tally rehearsalTally
	err := node.Rehearse(ctx, app, channel, types.Rehearsal{Release: release}, func(r types.Rehearsed) error {
		board.erase()
		tally.add(r)
		var err error
		if c.json || r.Detail != "" {
			err = showLine(c, r, describeRehearsed)
		}
		board.drawBar(tally.seen, tally.total, tally.failed, tally.seen == tally.total)
		return err
	})
	board.erase()
	switch {
	case ctx.Err() != nil || err == nil && (tally.seen == 0 || tally.seen < tally.total):
		return fmt.Errorf("the rehearsal of %s %s was cut short, and changed nothing: so far, %s", app, release, tally)
	case err != nil:
		return err
	case tally.failed+tally.untried > 0:
		return fmt.Errorf("%s %s was rehearsed, and nothing was changed: %s", app, release, tally)
	case !c.json:
		c.out.linef("%s %s was rehearsed, and nothing was changed: %s. `torpor promote %[1]s %[2]s%[4]s` deploys it.", app, release, tally, channelSuffix(channel))
	}
	return nil
}

func describeRehearsed(r types.Rehearsed) string {
	if r.Outcome == types.RehearsalUntried {
		return fmt.Sprintf("%s: it was not tried: %s", r.Instance, r.Detail)
	}
	return fmt.Sprintf("%s: its migration failed: %s%s", r.Instance, r.Detail, human.Colourless(types.QuoteOutput(r.Output)))
}

// rehearsalTally counts the outcomes of a rehearsal.
type rehearsalTally struct {
	total, seen                      int
	passed, failed, skipped, untried int
	slowest                          types.Rehearsed // of those that passed
}

func (t *rehearsalTally) add(r types.Rehearsed) {
	t.total = r.Total
	t.seen++
	switch r.Outcome {
	case types.RehearsalPassed:
		t.passed++
		if r.TookMS >= t.slowest.TookMS {
			t.slowest = r
		}
	case types.RehearsalFailed:
		t.failed++
	case types.RehearsalSkipped:
		t.skipped++
	case types.RehearsalUntried:
		t.untried++
	}
}

func (t rehearsalTally) String() string {
	text := fmt.Sprintf("its migration passed on %d of %s", t.passed, human.Count(t.total, "instance", "instances"))
	if t.failed > 0 {
		text += fmt.Sprintf(", failed on %d", t.failed)
	}
	if t.untried > 0 {
		text += fmt.Sprintf(", could not be tried on %d", t.untried)
	}
	if t.skipped > 0 {
		text += fmt.Sprintf(", had already run on %d", t.skipped)
	}
	if t.passed > 0 {
		text += fmt.Sprintf("; the slowest, %s, took %s", t.slowest.Instance, human.Duration(time.Duration(t.slowest.TookMS)*time.Millisecond))
	}
	return text
}
