package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/textfile"
	"github.com/torpor-host/torpor/internal/data/recovery"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/store/keys"
)

const (
	maxKeyFile = 64 << 10
	// maxListed is how many instances or releases a restore names in one warning.
	maxListed = 20
)

func (c *cli) exportRecovery() *cobra.Command {
	var asked types.KeyRequest
	cmd := c.withJSON(&cobra.Command{
		Use: "export-recovery", Short: "Print the key with which the bucket brings this node back", Args: cobra.NoArgs,
		Long: "Print the key with which `torpor restore --bucket URL --key FILE` brings this node back. Keep it off this machine.\n" +
			"Whoever has it and can read the bucket has every secret.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := c.client()
			if err != nil {
				return err
			}
			key, err := node.ExportRecoveryKey(cmd.Context(), asked)
			if err != nil {
				return err
			}
			if key.Error != nil {
				c.progress.linef("warning: the bucket does not have the node's present state: %s", *key.Error)
			}
			return show(c, key, func() {
				c.out.linef("# torpor restore --bucket '%s' --key THIS-FILE\n%s", key.Bucket, key.Key)
			})
		},
	})
	cmd.Flags().BoolVar(&asked.New, "new", false, "replace the key first, after which the old one opens nothing")
	return cmd
}

func (c *cli) readRecoveryKey(path string) (keys.RecoveryKey, error) {
	// The user gave the key itself, so the error must not quote it.
	if strings.HasPrefix(strings.ToUpper(path), "TORPOR-RECOVERY-") && len(path) > 60 {
		return keys.RecoveryKey{}, fault.Invalid.Errorf("--key takes a file, and not the key itself: put it in one, or give - and paste it")
	}
	file, err := c.openInput(path)
	if err != nil {
		return keys.RecoveryKey{}, fmt.Errorf("--key: %w", err)
	}
	defer func() { _ = file.Close() }()
	text, err := textfile.Read(path, file, maxKeyFile)
	if err != nil {
		return keys.RecoveryKey{}, fmt.Errorf("--key: %w", err)
	}
	key, err := keys.ParseRecoveryKey(text)
	if err != nil {
		return key, fault.Invalid.Errorf("--key: %s: %w", path, err)
	}
	return key, nil
}

func (c *cli) restoreFromBucket(ctx context.Context, cfg node.Config, keyFile string, r recovery.Request) (err error) {
	if r.Key, err = c.readRecoveryKey(keyFile); err != nil {
		return err
	}
	done, err := cfg.Restore(ctx, r)
	if err != nil {
		return err
	}
	c.out.linef("restored %s and %s to %s, as they were last changed at %s", human.Count(done.Apps, "app", "apps"),
		human.Count(done.Instances, "instance", "instances"), cfg.State, done.At.Local().Format(time.DateTime))
	if r.Drill {
		c.out.linef("This is a drill: the node will only read the bucket, and fire no timers. Its apps have their real secrets.")
	} else {
		c.out.linef("The old node is shut out of the bucket. Stop it, if it still runs.")
	}
	c.out.linef("Now run `torpor serve`, with the settings that the node had. Each instance gets its data at its first wake.")

	var instances, releases []string
	for _, instance := range done.WithoutData {
		instances = append(instances, string(instance))
	}
	for _, release := range done.Lacking {
		releases = append(releases, fmt.Sprintf("%s %s", release.App, release.Number))
	}
	c.warnOf("the bucket has no current data of these instances, which will not wake until `torpor data restore` or `torpor data push` gives them some, or `torpor data reset` starts them afresh", instances)
	c.warnOf("the bucket lacks these releases, so deploy their apps again if they are in use", releases)
	return nil
}

// warnOf prints a warning that lists the first few names. It prints nothing if there are none.
func (c *cli) warnOf(what string, names []string) {
	if len(names) > maxListed {
		names = append(names[:maxListed:maxListed], fmt.Sprintf("and %d more", len(names)-maxListed))
	}
	if len(names) > 0 {
		c.progress.linef("warning: %s: %s", what, strings.Join(names, ", "))
	}
}
