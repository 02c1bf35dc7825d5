package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) rm() *cobra.Command {
	return removal(c, &cobra.Command{
		Use: "rm NAME", Short: "Remove one instance, keeping its data", ValidArgsFunction: c.completeInstances,
	}, name.ParseInstance, (*client.Client).RemoveInstance)
}

func (c *cli) app() *cobra.Command {
	return family("app", "Remove a whole app", removal(c, &cobra.Command{
		Use: "rm APP", Short: "Remove an app with its instances, releases and secrets, keeping its data", ValidArgsFunction: c.completeApps,
	}, name.ParseApp, (*client.Client).RemoveApp))
}

// removal adds the flags and the RunE of a command that removes an instance or an app.
func removal[S ~string](c *cli, cmd *cobra.Command, parse func(string) (S, error),
	remove func(*client.Client, context.Context, S, bool) (types.Removed, error),
) *cobra.Command {
	var deleteData, yes, ifExists bool
	cmd.Args = cobra.ExactArgs(1)
	cmd.Flags().BoolVar(&deleteData, "delete-data", false, "delete the data too; after an earlier removal, delete the data that was kept")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before deleting data")
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is nothing to remove")
	cmd.RunE = calling(c, parse, func(cmd *cobra.Command, node *client.Client, subject S, _ []string) error {
		if deleteData && !yes {
			if err := c.confirm("Delete the data of " + string(subject) + " for good?"); err != nil {
				return err
			}
		}
		removed, err := remove(node, cmd.Context(), subject, deleteData)
		if ifExists && fault.KindOf(err) == fault.NotFound {
			return show(c, types.Removed{KeptData: []string{}}, func() { c.out.linef("there was no %s", subject) })
		}
		if err != nil {
			return err
		}
		return show(c, removed, func() {
			c.out.linef("removed %s", subject)
			for _, dir := range removed.KeptData {
				c.out.linef("kept its data in %s", dir)
			}
			if removed.Notice != "" {
				c.progress.linef("note: %s", removed.Notice)
			}
		})
	})
	return c.withJSON(cmd)
}

// confirm asks a question on the terminal, and returns an error unless the user types yes.
func (c *cli) confirm(question string) error {
	if !isTerminal(c.stdin) {
		return fault.Invalid.Errorf("%s There is no terminal to ask on: add --yes. Nothing was removed", question)
	}
	_, _ = io.WriteString(c.progress, question+" [y/N] ")
	answer, _ := bufio.NewReader(c.stdin).ReadString('\n') // A failed read counts as no.
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was removed")
	}
	return nil
}

func isTerminal(r io.Reader) bool {
	f, ok := r.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
