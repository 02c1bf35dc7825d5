package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

func (c *cli) data() *cobra.Command {
	return family("data", "Snapshot, restore and copy an instance's data",
		c.dataSnapshot(), c.dataList(), c.dataRestore(), c.dataPull(), c.dataPush(), c.dataRemove(), c.dataReset(), c.dataVerify())
}

func addMomentFlags(cmd *cobra.Command, m *types.Moment) {
	cmd.Flags().Var(parsed[name.ID]{value: &m.Snapshot, kind: "id", parse: datadir.ParseSnapshot, format: func(name.ID) string { return "" }},
		"snapshot", "the snapshot to take the data from")
	cmd.Flags().Var(timeFlag(&m.At),
		"at", `the time to take the data from: 2030-01-31T18:00:00Z, "2030-01-31 18:00:00" in this machine's zone, 10m for so long ago, or now`)
}

func timeFlag(value *time.Time) parsed[time.Time] {
	return parsed[time.Time]{value: value, kind: "time", parse: parseMoment, format: func(time.Time) string { return "" }}
}

func parseMoment(text string) (time.Time, error) {
	if text == "now" {
		return time.Now(), nil
	}
	if ago, err := manifest.ParseDuration(strings.TrimSuffix(text, " ago")); err == nil && ago != manifest.Never {
		return time.Now().Add(-ago.Std().Abs()), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("give a time such as 2030-01-31T18:00:00Z, or how long ago it was, such as 10m")
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func sizeOf(files int, bytes int64) string {
	return human.Count(files, "file", "files") + ", " + human.Bytes(bytes)
}

func (c *cli) note(text string) {
	if text != "" {
		c.progress.linef("note: %s", text)
	}
}

func (c *cli) dataSnapshot() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "snapshot NAME", Short: "Copy an instance's data as it is now",
		Long: "Copy an instance's data as it is now. An awake instance is stopped for the end of the copy and started again. Requests wait meanwhile.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			s, err := node.TakeSnapshot(cmd.Context(), n)
			c.note(s.Notice)
			if err != nil {
				return err
			}
			c.progress.linef("%s: copied %s", n, sizeOf(s.Files, s.Bytes))
			return show(c, s, func() { c.out.linef("%s", s.ID) })
		}),
	}))
}

func (c *cli) dataList() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "ls NAME", Short: "List an instance's snapshots",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			list, err := node.Snapshots(cmd.Context(), n)
			if err != nil {
				return err
			}
			if list.Incomplete != nil {
				c.progress.linef("warning: the snapshots in the bucket are not listed: %s", *list.Incomplete)
			}
			return show(c, list, func() { c.printSnapshots(n, list) })
		}),
	}))
}

func (c *cli) printSnapshots(n name.Instance, list types.Snapshots) {
	rows := [][]string{{"SNAPSHOT", "TIME", "KIND", "RELEASE", "FILES", "SIZE", "WHERE"}}
	for _, s := range list.Snapshots {
		// Such a copy has no databases, so its size would mislead. The user can still reach it with --at.
		if !snapshot.Kind(s.Kind).IsWhole() {
			continue
		}
		where := "bucket"
		if s.OnNode && s.InBucket {
			where = "node, bucket"
		} else if s.OnNode {
			where = "node"
		}
		rows = append(rows, []string{
			s.ID.String(), localTime(s.At), s.Kind, releaseOrDash(s.Release), strconv.Itoa(s.Files), human.Bytes(s.Bytes), where,
		})
	}
	if len(rows) > 1 {
		c.out.table(rows)
	} else {
		c.progress.linef("%s has no snapshots. `torpor data snapshot %[1]s` takes one.", n)
	}
	if list.DatabasesFrom != nil {
		c.out.linef("\nWith --at, its data can be restored to a time since %s.", localTime(*list.DatabasesFrom))
	}
}

func (c *cli) dataRemove() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "rm NAME SNAPSHOT", Short: "Delete a snapshot",
		Args: cobra.ExactArgs(2), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) error {
			id, err := datadir.ParseSnapshot(args[0])
			if err != nil {
				return err
			}
			s, err := node.RemoveSnapshot(cmd.Context(), n, id)
			if err != nil {
				return err
			}
			return show(c, s, func() { c.out.linef("deleted %s of %s, from %s", id, n, localTime(s.At)) })
		}),
	}))
}

func (c *cli) dataRestore() *cobra.Command {
	var asked types.Restore
	cmd := c.withJSON(&cobra.Command{
		Use: "restore NAME [SNAPSHOT]", Short: "Put an instance's data back as it was, keeping a snapshot of the old data",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) (err error) {
			if len(args) > 0 {
				if asked.Snapshot, err = datadir.ParseSnapshot(args[0]); err != nil {
					return err
				}
			}
			restored, err := node.RestoreData(cmd.Context(), n, asked)
			c.note(restored.Notice)
			if err != nil {
				return err
			}
			return show(c, restored, func() { c.out.linef("%s", describeRestored(restored)) })
		}),
	})
	addMomentFlags(cmd, &asked.Moment)
	cmd.Flags().BoolVar(&asked.Partial, "partial", false, "restore even if a dependency or a mount has no copy from that moment; those are left as they are")
	return c.nameOptionalIf(cmd, beginsWith(isSnapshot))
}

func (c *cli) dataReset() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "reset NAME", Short: "Start an instance afresh on an empty directory, keeping a snapshot of the old data",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			restored, err := node.ResetData(cmd.Context(), n)
			if err != nil {
				return err
			}
			return show(c, restored, func() { c.out.linef("%s has an empty data directory%s", n, describeKept(restored)) })
		}),
	}))
}

func describeKept(r types.Restored) string {
	if r.Kept == nil {
		return ""
	}
	return fmt.Sprintf("\n  `torpor data restore %s %s` brings back what was replaced", r.Instance, r.Kept)
}

func describeRestored(r types.Restored) string {
	text := fmt.Sprintf("%s has the new data", r.Instance)
	if r.At != nil {
		text = fmt.Sprintf("%s has its data of %s: every write in the %s since is undone", r.Instance, localTime(*r.At), human.Duration(max(time.Since(*r.At), 0)))
	}
	if r.FilesAt != nil && !r.FilesAt.Equal(*r.At) {
		text += "\n  files other than databases are those of " + localTime(*r.FilesAt)
	}
	if r.Changed != nil && *r.Changed > 0 {
		text += "\n  changed: " + human.Colourless(join(r.Examples))
		if *r.Changed > len(r.Examples) {
			text += fmt.Sprintf(", and %d more", *r.Changed-len(r.Examples))
		}
	}
	if len(r.Dependencies) > 0 {
		text += "\n  restored with it: " + join(r.Dependencies)
	}
	return text + describeKept(r)
}

func (c *cli) dataPull() *cobra.Command {
	var moment types.Moment
	cmd := &cobra.Command{
		Use: "pull NAME DIR", Short: "Copy an instance's data into a new directory",
		Long: "Copy an instance's data into a directory that is new or empty. A DIR of - writes a gzipped tar to standard output.\n" +
			"Without --snapshot or --at, an awake instance is stopped for the end of the copy and started again. Requests wait meanwhile.",
		Args: cobra.ExactArgs(2), ValidArgsFunction: thenFile(c.completeInstances),
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) error {
			pull := func(w io.Writer) error { return node.PullData(cmd.Context(), n, moment, w) }
			if out, _ := c.out.w.(io.Reader); args[0] == "-" && isTerminal(out) {
				return fault.Invalid.Errorf("the data is not text: give a directory, or a pipe")
			}
			if args[0] == "-" {
				return pull(c.out)
			}
			summary, err := extractTo(args[0], pull)
			if err == nil {
				c.progress.linef("%s: copied %s to %s", n, sizeOf(summary.Files, summary.Bytes), args[0])
			}
			return err
		}),
	}
	addMomentFlags(cmd, &moment)
	return c.nameOptional(cmd)
}

// extractTo extracts an archive into a directory that is absent or empty. If
// that fails, it leaves the directory as it was.
func extractTo(dir string, pull func(io.Writer) error) (summary bundle.Summary, err error) {
	entries, absent := os.ReadDir(dir)
	if len(entries) > 0 {
		return summary, fault.Invalid.Errorf("%s is not empty: give a new directory", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return summary, fault.Invalid.Errorf("%w", err)
	}
	err = pipe(pull, func(r io.Reader) (err error) {
		summary, err = bundle.Extract(r, dir)
		return err
	})
	if err != nil {
		entries, _ = os.ReadDir(dir) // The extraction's error is the one to report.
		for _, e := range entries {
			_ = fstree.Remove(filepath.Join(dir, e.Name()))
		}
		if absent != nil {
			_ = os.Remove(dir)
		}
	}
	return summary, err
}

func (c *cli) dataPush() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "push NAME DIR", Short: "Replace an instance's data with a directory, keeping a snapshot of the old data",
		Long: "Replace an instance's data with a directory, keeping a snapshot of the old data. A DIR of - reads a gzipped tar from standard input.",
		Args: cobra.ExactArgs(2), ValidArgsFunction: thenFile(c.completeInstances),
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) error {
			restored, err := c.push(cmd.Context(), node, n, args[0])
			if err != nil {
				return err
			}
			return show(c, restored, func() { c.out.linef("%s", describeRestored(restored)) })
		}),
	}))
}

func (c *cli) push(ctx context.Context, node *client.Client, n name.Instance, dir string) (restored types.Restored, err error) {
	if dir == "-" {
		return node.PushData(ctx, n, c.stdin)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return restored, fault.Invalid.Errorf("%s is not a directory: give a directory with the files that the instance should have", dir)
	}
	state, err := c.stateDir()
	if err != nil {
		return restored, err
	}
	err = pipe(func(w io.Writer) error {
		progress, erase := c.uploadProgress(n.App())
		defer erase()
		return bundle.Repack(w, dir, bundle.PackOptions{Skip: []string{string(state)}, Progress: progress})
	}, func(r io.Reader) (err error) {
		restored, err = node.PushData(ctx, n, r)
		return err
	})
	return restored, err
}
