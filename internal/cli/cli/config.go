package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) config() *cobra.Command {
	cmd := family("config", "Change settings without a deploy", c.configSet(), c.configUnset(), c.configList())
	cmd.Long = "Change sleep.*, wake.*, access.*, limits.*, data.replicate and database.attached without a deploy. NAME is an app,\n" +
		"for all its instances, or APP/NAME for one. --node in its place is for the defaults of every app. An instance's\n" +
		"value wins over its app's, that over the manifest's, and that over the node's default."
	return cmd
}

// scoped gives a command the --node flag, and a RunE that takes the scope from that flag or else from the first argument.
func (c *cli) scoped(cmd *cobra.Command, run func(cmd *cobra.Command, node *client.Client, scope name.Instance, args []string) error) *cobra.Command {
	forNode := cmd.Flags().Bool("node", false, "for the defaults of every app, in place of NAME")
	cmd.ValidArgsFunction = c.completeInstances
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var scope name.Instance
		isNameless := len(args) == 0 || strings.ContainsAny(args[0], ".=") // No name has either, and every key has a dot.
		switch {
		case *forNode:
		case isNameless && hasManifestHere():
			app, err := c.appHere()
			if err != nil {
				return err
			}
			scope = app.Default()
		case isNameless:
			return fault.Invalid.Errorf("first give an app, an instance, or --node for the defaults of every app")
		default:
			if scope, err = name.ParseInstance(args[0]); err != nil {
				return err
			}
			args = args[1:]
		}
		node, err := c.client()
		if err != nil {
			return err
		}
		return run(cmd, node, scope, args)
	}
	return cmd
}

// changingSettings makes a command that changes settings. read turns the command's arguments into the change.
func (c *cli) changingSettings(cmd *cobra.Command, read func(args []string) (types.SettingsChange, error)) *cobra.Command {
	return c.scoped(c.withJSON(cmd), func(cmd *cobra.Command, node *client.Client, scope name.Instance, args []string) error {
		change, err := read(args)
		if err != nil {
			return err
		}
		result, err := node.ChangeSettings(cmd.Context(), scope, change)
		if err != nil {
			return err
		}
		whose := string(scope)
		if scope == "" {
			whose = "the node"
		}
		return show(c, result, func() {
			for _, warning := range result.Warnings {
				c.progress.linef("warning: %s", warning)
			}
			if result.Changed {
				c.out.linef("changed the settings of %s", whose)
			} else {
				c.out.linef("nothing changed for %s", whose)
			}
		})
	})
}

func (c *cli) configSet() *cobra.Command {
	return c.changingSettings(&cobra.Command{
		Use: "set [NAME] KEY=VALUE...", Short: "Set values",
		Long: "Set values. Each is written as in torpor.toml, though text needs no quotes and a list of texts no brackets.\n" +
			"none lifts a list, a limit or a command. KEY+=VALUE adds to the list that is in force.",
		Example: "  torpor config set blog sleep.idle=5m\n  torpor config set shop/acme limits.memory=2GiB\n" +
			"  torpor config set --node sleep.ignore_sets=scanners,monitors\n  torpor config set blog 'sleep.ignore+={ path = \"/healthz\" }'",
	}, parseSettings)
}

func parseSettings(args []string) (types.SettingsChange, error) {
	change := types.SettingsChange{Set: make(map[manifest.Setting]string), Add: make(map[manifest.Setting]string)}
	for _, arg := range args {
		key, typed, isAddition, err := manifest.CutAssignment(arg)
		if err == nil {
			_, err = key.ParseValue(typed) // Check here as well as on the node. JSON would silently change a value that is not UTF-8.
		}
		switch {
		case err != nil:
			return change, err
		case change.Set[key]+change.Add[key] != "":
			return change, fault.Invalid.Errorf("%s is named twice: keep one", key)
		case isAddition:
			change.Add[key] = typed
		default:
			change.Set[key] = typed
		}
	}
	return change, nil
}

func (c *cli) configUnset() *cobra.Command {
	return c.changingSettings(&cobra.Command{
		Use: "unset [NAME] KEY...", Short: "Remove values, so that the ones below them apply again",
	}, func(keys []string) (change types.SettingsChange, _ error) {
		for _, key := range keys {
			change.Unset = append(change.Unset, manifest.Setting(key))
		}
		return change, nil
	})
}

func (c *cli) configList() *cobra.Command {
	cmd := c.withJSON(&cobra.Command{Use: "ls [NAME]", Short: "List the values in force, and where each comes from"})
	return c.scoped(cmd, func(cmd *cobra.Command, node *client.Client, scope name.Instance, args []string) error {
		if len(args) > 0 {
			return fault.Invalid.Errorf("give one app or instance, or else --node")
		}
		settings, err := node.Settings(cmd.Context(), scope)
		if err != nil {
			return err
		}
		return show(c, settings, func() {
			rows := [][]string{{"KEY", "FROM", "VALUE"}}
			for _, s := range settings {
				rows = append(rows, []string{string(s.Key), string(s.Source), string(s.Value)})
			}
			c.out.table(rows)
			for _, s := range settings {
				if s.Unused != nil {
					c.progress.linef("note: for %s, %s", s.Key, *s.Unused)
				}
			}
		})
	})
}

// initialSettingFlag is the flag that gives a new node its defaults.
type initialSettingFlag struct{ layer *manifest.Layer }

func (initialSettingFlag) repeats()       {}
func (initialSettingFlag) Type() string   { return "KEY=VALUE" }
func (initialSettingFlag) String() string { return "" }

func (f initialSettingFlag) Set(text string) error {
	key, typed, _, err := manifest.CutAssignment(text)
	if err != nil {
		return err
	}
	if *f.layer == nil {
		*f.layer = make(manifest.Layer)
	}
	(*f.layer)[key], err = key.ParseValue(typed)
	return err
}
