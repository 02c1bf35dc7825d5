package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
)

// exitStatus is an error that only sets the exit status. The command has printed everything already.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func (c *cli) exec() *cobra.Command {
	var onTerminal bool
	cmd := &cobra.Command{
		Use: "exec NAME -- COMMAND...", Short: "Run a command with an instance's release, environment and data",
		Long: "Run a command with an instance's release, environment and data, and keep the instance awake meanwhile.\n" +
			"Its input, output and exit status are passed through as they are. With -it, it gets a terminal.",
		Example: "  torpor exec -it blog -- bash\n  torpor exec blog -- sh -c 'sqlite3 $DATA_DIR/blog.db .dump' > blog.sql",
		Args:    cobra.MinimumNArgs(2), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) error {
			return c.runOnInstance(cmd.Context(), node, n, args, onTerminal)
		}),
	}
	cmd.Flags().BoolVarP(&onTerminal, "tty", "t", false, "give the command a terminal, as a shell or an editor needs")
	cmd.Flags().BoolP("interactive", "i", false, "accepted as in Docker; standard input is always passed on")
	return c.nameOptionalIf(cmd, beginsWithCommand)
}

// runOnInstance runs a command beside an instance, with this program's standard files. Without a terminal, every
// byte passes through unchanged. A terminal needs isTerminal(c.stdin). If the command fails, the error is an [exitStatus].
func (c *cli) runOnInstance(ctx context.Context, node *client.Client, n name.Instance, args []string, onTerminal bool) (err error) {
	var status int
	if onTerminal {
		status, err = c.execOnTerminal(ctx, node, n, args)
	} else {
		status, err = node.Exec(ctx, n, args, c.stdin, c.out, c.progress)
	}
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}
