package cli

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
)

// Beside a torpor.toml, a command's first argument may be left out, and is then that manifest's app.
// Commands that remove an app or an instance always need its name.

// lacksName reports whether a command's arguments begin after the name.
type lacksName func(cmd *cobra.Command, args []string) bool

// nameOptional lets the name be left out of a command that takes a fixed number of arguments.
func (c *cli) nameOptional(cmd *cobra.Command) *cobra.Command {
	accepts := cmd.Args
	return c.nameOptionalIf(cmd, func(cmd *cobra.Command, args []string) bool { return accepts(cmd, args) != nil })
}

// nameOptionalIf lets the name be left out of a command, which must have its Use, Args and RunE already.
func (c *cli) nameOptionalIf(cmd *cobra.Command, lacks lacksName) *cobra.Command {
	words := strings.Fields(cmd.Use)
	words[1] = "[" + words[1] + "]"
	cmd.Use = strings.Join(words, " ")
	accepts, run := cmd.Args, cmd.RunE
	isImplied := func(cmd *cobra.Command, args []string) bool { return hasManifestHere() && lacks(cmd, args) }
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if isImplied(cmd, args) {
			args = append([]string{"the name"}, args...) // Only the number of arguments is checked here.
		}
		return accepts(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !isImplied(cmd, args) {
			return run(cmd, args)
		}
		app, err := c.appHere()
		if err != nil {
			return err
		}
		// In `torpor data push blog`, the directory has been forgotten, even if there is one of that name.
		if len(args) > 0 && args[0] == string(app) && cmd.ArgsLenAtDash() != 0 {
			return fault.Invalid.Errorf("an argument is missing after %s\nUsage: %s", app, cmd.UseLine())
		}
		return run(cmd, append([]string{string(app)}, args...))
	}
	return cmd
}

func hasManifestHere() bool {
	_, err := os.Stat(manifest.File)
	return err == nil
}

// appHere returns the app that the working directory's manifest names.
func (c *cli) appHere() (name.App, error) {
	data, err := c.readInput(manifest.File, manifest.MaxSize)
	if err != nil {
		return "", err
	}
	m, err := manifest.Parse(manifest.File, data)
	if err != nil {
		return "", fmt.Errorf("%w\nMend that, or give the app's name", err)
	}
	return m.Name, nil
}

// beginsWith returns a [lacksName] for a command whose next argument cannot be taken for a name.
func beginsWith(isNext func(arg string) bool) lacksName {
	return func(_ *cobra.Command, args []string) bool { return len(args) == 0 || isNext(args[0]) }
}

var (
	// isVariable accepts KEY in capitals, and any KEY=VALUE.
	isVariable = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$|=`).MatchString
	isRelease  = regexp.MustCompile(`^v\d+$`).MatchString
)

func isSnapshot(arg string) bool {
	id, err := datadir.ParseSnapshot(arg)
	return err == nil && id.String() == arg
}

// beginsWithCommand is the [lacksName] of exec. A single word can only be the command.
func beginsWithCommand(cmd *cobra.Command, args []string) bool {
	dash := cmd.ArgsLenAtDash()
	return dash == 0 || dash < 0 && len(args) == 1
}
