package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) dataVerify() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "verify [NAME]", Short: "Restore the bucket's latest copy to scratch, and check it",
		Long: "Restore the bucket's latest copy of an instance, or of every instance, to a scratch directory on its node.\n" +
			"Check every checksum, and have SQLite check each database. It stops nothing, and exits 1 if a copy is missing or damaged.",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			if n == "" {
				return c.verifyAll(cmd.Context(), node)
			}
			return c.verify(cmd.Context(), node, n)
		}),
	})
}

func (c *cli) verify(ctx context.Context, node *client.Client, n name.Instance) error {
	verified, err := node.VerifyData(ctx, n)
	if err != nil {
		return err
	}
	return showLine(c, verified, describeVerified)
}

// verifyAll verifies every instance's copy. It carries on after a failure, so
// that one run names every damaged copy.
func (c *cli) verifyAll(ctx context.Context, node *client.Client) error {
	var copied []name.Instance
	uncopied, failed := 0, 0
	err := node.List(ctx, "", func(s types.Status) error {
		if s.Replication != nil || s.Incomplete != nil { // An instance whose node does not answer must count as a failure.
			copied = append(copied, s.Instance)
		} else {
			uncopied++
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, n := range copied {
		err := c.verify(ctx, node, n)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			failed++
			c.progress.linef("%s: %s", n, human.Colourless(err.Error()))
		}
	}
	if uncopied > 0 {
		c.note(human.Count(uncopied, "instance has", "instances have") + " no data.replicate, and so no copy to verify")
	}
	if failed > 0 {
		return fault.Failed.Errorf("%d of %s could not be verified", failed, human.Count(len(copied), "copy", "copies"))
	}
	return nil
}

func describeVerified(v types.Verified) string {
	if v.At == nil {
		return fmt.Sprintf("%s has no data yet, and so no copy", v.Instance)
	}
	text := fmt.Sprintf("%s: its copy of %s is sound: %s; %s SQLite's integrity check",
		v.Instance, localTime(*v.At), sizeOf(v.Files, v.Bytes), human.Count(v.Databases, "database passes", "databases pass"))
	if v.Unchecked > 0 {
		text += fmt.Sprintf(", and %d more can be checked only by the app's own SQLite", v.Unchecked)
	}
	return text
}
