package cli

import "github.com/spf13/cobra"

// Commands returns the tree of commands, from which the man pages and shell completions are made.
func Commands() *cobra.Command { return new(cli).root() }
