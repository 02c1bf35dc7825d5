package cli

import (
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) usage() *cobra.Command {
	var q types.UsageQuery
	var asCSV bool
	cmd := c.withJSON(&cobra.Command{
		Use: "usage [APP]", Short: "Show what each instance has used, for billing", Args: cobra.MaximumNArgs(1),
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, _ []string) error {
			q.App = app
			report, err := node.Usage(cmd.Context(), q)
			if err != nil {
				return err
			}
			if asCSV {
				err = csv.NewWriter(c.out.w).WriteAll(usageRecords(report))
			} else {
				err = show(c, report, func() { c.printUsage(report) })
			}
			if err == nil && len(report.Incomplete) > 0 { // A script must not bill from part of the figures.
				err = fmt.Errorf("the figures are incomplete: %s", strings.Join(report.Incomplete, "; "))
			}
			return err
		}),
	})
	cmd.Flags().Var(timeFlag(&q.Since), "since", "the start of the period: 2030-01-31, 2030-01-31T18:00:00Z, or 7d for so long ago (default: the start of this month in UTC)")
	cmd.Flags().Var(timeFlag(&q.Until), "until", "the end of the period, which is not included (default: now)")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	return cmd
}

func (c *cli) printUsage(report types.Usage) {
	if len(report.Instances) == 0 {
		c.progress.linef("No instance existed from %s until %s.", localTime(report.Since), localTime(report.Until))
		return
	}
	seconds := func(s float64) string { return human.Duration(time.Duration(s * float64(time.Second))) }
	rows := [][]string{{"INSTANCE", "REQUESTS", "IN", "OUT", "AWAKE", "CPU", "GIB-HOURS", "DISK", "BUCKET"}}
	for _, u := range report.Instances {
		rows = append(rows, []string{
			string(u.Instance), strconv.FormatInt(u.Requests, 10), human.Bytes(u.BytesIn), human.Bytes(u.BytesOut), seconds(u.AwakeSeconds),
			seconds(u.CPUSeconds), fmt.Sprintf("%.3f", u.MemoryGiBHours), bytesOrDash(u.DiskBytes), bytesOrDash(u.BucketBytes),
		})
	}
	c.out.table(rows)
	c.progress.linef("From %s until %s.", localTime(report.Since), localTime(report.Until))
}

// usageRecords returns a report's rows, below the names that its JSON has. No cell
// can be taken for a formula, because an instance's name begins with a letter or a digit.
func usageRecords(report types.Usage) [][]string {
	whole := func(n *int64) string {
		if n == nil {
			return ""
		}
		return strconv.FormatInt(*n, 10)
	}
	decimal := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	records := [][]string{{"instance", "since", "until", "requests", "bytes_in", "bytes_out", "awake_seconds", "cpu_seconds", "memory_gib_hours", "disk_bytes", "bucket_bytes"}}
	for _, u := range report.Instances {
		records = append(records, []string{
			string(u.Instance), report.Since.Format(time.RFC3339), report.Until.Format(time.RFC3339), whole(&u.Requests), whole(&u.BytesIn), whole(&u.BytesOut),
			decimal(u.AwakeSeconds), decimal(u.CPUSeconds), decimal(u.MemoryGiBHours), whole(u.DiskBytes), whole(u.BucketBytes),
		})
	}
	return records
}
