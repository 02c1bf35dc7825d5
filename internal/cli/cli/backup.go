package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/data/recovery"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

func (c *cli) backup() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Save the node's own state, keys and releases, but not instances' data",
		Long: "Save the node's own state, keys and releases, but not instances' data, while it runs. FILE may be - for standard output.\n" +
			"Whoever has the file has every secret.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			node, err := c.client()
			switch out, _ := c.out.w.(io.Reader); {
			case err != nil:
				return err
			case args[0] != "-":
				return c.backUpTo(cmd.Context(), node, args[0])
			case isTerminal(out):
				return fault.Invalid.Errorf("a backup is not text: give a file, or a pipe")
			}
			return node.Backup(cmd.Context(), c.out)
		},
	}
}

// backUpTo writes a backup to a file. It replaces an existing file only once the backup is complete.
func (c *cli) backUpTo(ctx context.Context, node *client.Client, path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("%s is not a file: name one, or give - and redirect the output", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.new")
	if err != nil {
		return fault.Invalid.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(draft.Name()) }() // After a success the draft has been renamed.
	err = node.Backup(ctx, draft)
	size, _ := draft.Seek(0, io.SeekCurrent) // The size is only for the message.
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err == nil {
		c.progress.linef("saved %s, %s. It holds every key and secret, and no instance's data", path, human.Bytes(size))
	}
	return err
}

func (c *cli) restore() *cobra.Command {
	var cfg node.Config
	var request recovery.Request
	var keyFile string
	cmd := &cobra.Command{
		Use: "restore {FILE | --bucket URL --key FILE}", Short: "Bring a node back from a backup or from its bucket, in a state directory that has none",
		Long: "Bring a node back from a backup or from its bucket, in a state directory that has no node's state.\n\n" +
			"A restore from the bucket shuts the old node out of it. To try one out while that node serves, add --drill.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cfg.State, err = c.ownStateDir(); err != nil {
				return err
			}
			switch {
			case len(args) == 1 && cfg.Bucket == "" && keyFile == "" && !request.Drill:
				return c.restoreBackup(cfg.State, args[0], request.OverData)
			case len(args) == 1:
				return fault.Invalid.Errorf("--bucket, --key and --drill are for a restore from the bucket: leave either them or the backup out")
			case cfg.Bucket == "" || keyFile == "":
				return fault.Invalid.Errorf("give a backup's file, or both --bucket URL and --key FILE with what `torpor keys export-recovery` printed")
			}
			return c.restoreFromBucket(cmd.Context(), cfg, keyFile, request)
		},
	}
	cmd.Flags().StringVar(&cfg.Bucket, "bucket", "", "the node's bucket: a directory, or s3://BUCKET/PREFIX")
	cmd.Flags().StringVar(&keyFile, "key", "", "a `file` with the recovery key, or - for standard input")
	cmd.Flags().BoolVar(&request.Drill, "drill", false, "make a node that only reads the bucket and fires no timers, and leave the old node as it is")
	cmd.Flags().BoolVar(&request.OverData, "over-data", false, "restore even though instances' data is there; you confirm that no later release has migrated it")
	return cmd
}

func (c *cli) restoreBackup(dir statedir.Dir, path string, overData bool) error {
	backup, err := c.openInput(path)
	if err != nil {
		return err
	}
	defer func() { _ = backup.Close() }()
	releases, err := statedir.Restore(dir, backup, overData)
	if err == nil {
		c.out.linef("restored the node's state and %s to %s\nPut each instance's data back in apps/APP/data there, and then start the node.",
			human.Count(releases, "release", "releases"), dir)
	}
	return err
}
