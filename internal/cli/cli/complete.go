package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// A shell blocks while it waits for completions, so their time and their number are limited.
const (
	completionTimeout = time.Second
	maxCompletions    = 200
)

func completeDirs(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// thenFile completes the first argument with first, and the second argument as a file name.
func thenFile(first cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 1 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return first(cmd, args, typed)
	}
}

func (c *cli) completeApps(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return c.complete(cmd, args, typed, func(n name.Instance) string { return string(n.App()) })
}

func (c *cli) completeInstances(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return c.complete(cmd, args, typed, asText[name.Instance])
}

func (c *cli) complete(cmd *cobra.Command, args []string, typed string, word func(name.Instance) string) (words []string, _ cobra.ShellCompDirective) {
	node, err := c.client()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	// Whatever was found before an error is still worth offering.
	_ = node.List(ctx, "", func(s types.Status) error {
		if w := word(s.Instance); strings.HasPrefix(w, typed) && (len(words) == 0 || words[len(words)-1] != w) {
			words = append(words, w)
		}
		if len(words) == maxCompletions {
			return errors.New("enough")
		}
		return nil
	})
	return words, cobra.ShellCompDirectiveNoFileComp
}
