package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
)

// exitStatus is an error that only sets the exit status. The command has printed everything already.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func (c *cli) exec() *cobra.Command {
	return &cobra.Command{
		Use: "exec NAME -- COMMAND...", Short: "Run a command with an instance's release, environment and data",
		Long: "Run a command with an instance's release, environment and data, and keep the instance awake meanwhile.\n" +
			"Its input, output and exit status are passed through as they are. It gets no terminal.",
		Example: "  torpor exec blog -- sh -c 'sqlite3 $DATA_DIR/blog.db .dump' > blog.sql",
		Args:    cobra.MinimumNArgs(2), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) error {
			status, err := node.Exec(cmd.Context(), n, args, c.stdin, c.out, c.progress)
			if err == nil && status != 0 {
				return exitStatus(status)
			}
			return err
		}),
	}
}
