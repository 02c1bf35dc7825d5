package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) savings() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "savings", Short: "Compare the memory in use with what keeping every instance awake would take", Args: cobra.NoArgs,
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, _ name.App, _ []string) error {
			s, err := node.Savings(cmd.Context())
			if err != nil {
				return err
			}
			return show(c, s, func() { c.printSavings(s) })
		}),
	})
}

func (c *cli) printSavings(s types.Savings) {
	if len(s.Apps) == 0 {
		c.progress.linef("%s", noInstances)
		return
	}
	rows := [][]string{{"APP", "INSTANCES", "RUNNING", "HIBERNATING", "EACH", "IN USE", "ALWAYS ON", "START", "RESUME", "THAW"}}
	for _, a := range s.Apps {
		rows = append(rows, []string{
			string(a.App), strconv.Itoa(a.Instances), strconv.Itoa(a.Running), strconv.Itoa(a.Hibernating),
			bytesOrDash(a.EachBytes), human.Bytes(a.InUseBytes), bytesOrDash(a.AlwaysOnBytes),
			millisecondsOrDash(a.StartMS), millisecondsOrDash(a.ResumeMS), millisecondsOrDash(a.ThawMS),
		})
	}
	c.out.table(rows)
	if s.AlwaysOnBytes > 0 {
		c.out.linef("\nSleep saves %s of %s (%d%%).", human.Bytes(s.Saved()), human.Bytes(s.AlwaysOnBytes), s.SavedPercent())
	}
	if s.Unmeasured > 0 {
		c.progress.linef("note: %s left out, as no instance of the app has run for long enough to be measured", human.Count(s.Unmeasured, "instance is", "instances are"))
	}
	for _, why := range s.Incomplete {
		c.progress.linef("warning: this is incomplete: %s", why)
	}
}

func bytesOrDash(bytes *int64) string {
	if bytes == nil {
		return "-"
	}
	return human.Bytes(*bytes)
}

func millisecondsOrDash(ms *float64) string {
	if ms == nil {
		return "-"
	}
	return human.Milliseconds(*ms)
}
