package cli

import "github.com/spf13/cobra"

// Commands returns every command, to be described and not to be run.
func Commands() *cobra.Command { return new(cli).root() }
