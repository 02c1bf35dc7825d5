package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// forFlag gives a command the --for flag, and returns a function that reads it.
func (c *cli) forFlag(cmd *cobra.Command) func() (name.App, error) {
	typed := cmd.Flags().String("for", "", "the `app` that uses the database (default: the one in ./torpor.toml)")
	return func() (name.App, error) {
		if cmd.Flags().Changed("for") {
			return name.ParseApp(*typed)
		}
		if _, err := os.Stat(manifest.File); err != nil {
			return "", fault.Invalid.Errorf("name the app that uses the database, as in --for blog")
		}
		s, err := c.readSource(".")
		if err != nil {
			return "", err
		}
		return s.manifest.Name, nil
	}
}

// attachDatabase adds a database to an app's settings. The app's manifest stays as it is, so that no later deploy
// or rollback can leave the app without its database.
func (c *cli) attachDatabase(ctx context.Context, node *client.Client, db newDatabase) error {
	app := db.app
	change := types.SettingsChange{Add: map[manifest.Setting]string{manifest.AttachedDatabases: fmt.Sprintf("[%q]", db.name)}}
	changed, err := node.ChangeSettings(ctx, app.Default(), change)
	if err != nil {
		return fmt.Errorf("%s is ready, but was not attached to %s: %w\nRun this command again when that is fixed", db.name, app, err)
	}
	variable := changed.DatabaseVariables[db.name]
	secrets, err := node.Env(ctx, app.Default(), false)
	if err == nil && slices.ContainsFunc(secrets, func(v types.Variable) bool { return v.Name == variable }) {
		c.warn([]string{fmt.Sprintf("%s has a secret %s, which it goes on using until `torpor env unset %[1]s %[2]s`", app, variable)})
	}
	instances, err := instancesOf(ctx, node, app)
	if err == nil && changed.Changed {
		err = c.restartAwake(ctx, node, instances)
	}
	if err != nil {
		return fmt.Errorf("%s is attached to %s, but %w", db.name, app, err)
	}
	return show(c, attachedDatabase{Database: db.name, Engine: db.Engine, App: app, Variable: variable}, func() {
		if len(instances) == 0 {
			c.out.linef("%s has not been deployed yet. It will get $%s for %s, with no change to its %s.", app, variable, db.name, manifest.File)
			return
		}
		c.out.linef("%s gets $%s for %s, with no change to its %s. A deploy.migrate runs at the next deploy.", app, variable, db.name, manifest.File)
	})
}

// attachedTo returns the databases in an app's settings.
func attachedTo(ctx context.Context, node *client.Client, app name.App) ([]name.App, error) {
	settings, err := node.Settings(ctx, app.Default())
	layer := make(manifest.Layer)
	for _, s := range settings {
		if s.Source == manifest.FromApp {
			layer[s.Key] = s.Value
		}
	}
	return layer.Attached(), err
}

// instancesOf returns none for an app that has not been deployed.
func instancesOf(ctx context.Context, node *client.Client, app name.App) (instances []types.Status, _ error) {
	err := node.List(ctx, app, func(s types.Status) error {
		instances = append(instances, s)
		return nil
	})
	if fault.KindOf(err) == fault.NotFound {
		return nil, nil
	}
	return instances, err
}

// restartAwake gives the instances that are running their new variables. The others get them when they wake.
func (c *cli) restartAwake(ctx context.Context, node *client.Client, instances []types.Status) (failures error) {
	for _, s := range instances {
		if s.Serving == 0 {
			continue
		}
		c.progress.linef("%s: restarting", s.Instance)
		if _, err := node.Do(ctx, s.Instance, types.Restart); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s did not restart: %w", s.Instance, err))
		}
	}
	return failures
}

func (c *cli) dbDetach() *cobra.Command {
	cmd := &cobra.Command{
		Use: "detach NAME", Short: "Take a database away from an app, and keep its data",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
	}
	chosenApp := c.forFlag(cmd)
	cmd.RunE = calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, db name.App, _ []string) error {
		app, err := chosenApp()
		if err != nil {
			return err
		}
		if err := c.detachDatabase(cmd.Context(), node, db, app); err != nil {
			return err
		}
		c.out.linef("%s is detached from %s, and keeps its data; `torpor app rm %[1]s` removes it", db, app)
		return nil
	})
	return cmd
}

func (c *cli) detachDatabase(ctx context.Context, node *client.Client, db, app name.App) error {
	attached, err := attachedTo(ctx, node, app)
	if err != nil {
		return err
	}
	if !slices.Contains(attached, db) {
		return fault.NotFound.Errorf("%s is not attached to %s; if the app's %s names it, remove it there and deploy", db, app, manifest.File)
	}
	change := types.SettingsChange{Unset: []manifest.Setting{manifest.AttachedDatabases}}
	if rest := slices.DeleteFunc(attached, func(each name.App) bool { return each == db }); len(rest) > 0 {
		value := (&manifest.Manifest{Database: manifest.Database{Attached: rest}}).Value(manifest.AttachedDatabases)
		change = types.SettingsChange{Set: map[manifest.Setting]string{manifest.AttachedDatabases: string(value)}}
	}
	if _, err := node.ChangeSettings(ctx, app.Default(), change); err != nil {
		return err
	}
	instances, err := instancesOf(ctx, node, app)
	if err != nil {
		return err
	}
	return c.restartAwake(ctx, node, instances)
}
