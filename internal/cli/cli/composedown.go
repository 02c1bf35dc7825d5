package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/cli/compose"
	"github.com/torpor-host/torpor/internal/cli/detect"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// removedProject is what `torpor compose down --json` prints.
type removedProject struct {
	Removed  []name.Instance `json:"removed"`
	KeptData []string        `json:"kept_data"`
}

func (c *cli) composeDown() *cobra.Command {
	var (
		projectName     string
		deleteData, yes bool
	)
	r := composing{cli: c}
	cmd := c.withJSON(&cobra.Command{Use: "down [FILE...]", Short: "Remove a project and its services, keeping their data"})
	flags := cmd.Flags()
	flags.StringVar(&projectName, "name", "", "the project's `name`; with this, no Compose file is needed")
	flags.StringVar(&r.preview, "preview", "", "remove only the preview of this `name`, with its data")
	flags.BoolVar(&deleteData, "delete-data", false, "delete the data too; after an earlier removal, delete the data that was kept")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask before deleting data")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if r.preview == "" && flags.Changed("preview") {
			return fault.Invalid.Errorf("give the preview's name, as in --preview pr-42; nothing was removed")
		}
		own, services := detect.Name(projectName), []name.App(nil)
		if project, err := compose.Load(cmd.Context(), files, projectName); err == nil {
			own, services = project.App(), project.Apps()
		} else if projectName == "" || !errors.Is(err, compose.ErrNoFile) {
			return err
		}
		if err := r.readRecords(cmd.Context(), own, services); err != nil {
			return err
		}
		if deleteData && !yes && r.preview == "" {
			if err := c.confirm("Delete the data of the project " + string(own) + " for good?"); err != nil {
				return err
			}
		}
		removed, err := r.removeProject(cmd.Context(), own, services, deleteData)
		if err != nil {
			return err
		}
		return show(c, removed, func() {
			if len(removed.Removed) == 0 {
				c.out.linef("nothing of %s is deployed", own)
			}
			for _, n := range removed.Removed {
				c.out.linef("removed %s", n)
			}
			for _, dir := range slices.Compact(slices.Sorted(slices.Values(removed.KeptData))) { // In a cluster, several may name the bucket.
				c.out.linef("kept data in %s", dir)
			}
		})
	}
	return cmd
}

// removeProject removes a project's services, each before what it needs, and then the project.
func (r *composing) removeProject(ctx context.Context, own name.App, inFile []name.App, deleteData bool) (all removedProject, err error) {
	all = removedProject{Removed: []name.Instance{}, KeptData: []string{}}
	left := []name.App{own}
	for _, app := range slices.Concat(r.opts.Records[own].Services, inFile) {
		if !slices.Contains(left, app) {
			left = append(left, app)
		}
	}
	record, hasRecord := r.opts.Records[own]
	left = slices.DeleteFunc(left, func(app name.App) bool { // With no instance and no record, any data under that name is another's.
		hasOwnData := hasRecord && deleteData && r.preview == "" && (app == own || slices.Contains(record.Services, app))
		return r.deployed[app].status == nil && !hasOwnData
	})
	slices.Reverse(left)
	// The order is right unless services mount each other's data, or have left the file. So what is refused gets another turn.
	for before := len(left) + 1; 0 < len(left) && len(left) < before; {
		before, err = len(left), nil
		left = slices.DeleteFunc(left, func(app name.App) bool {
			failure := r.removeApp(ctx, app, deleteData, &all)
			err = errors.Join(err, failure)
			return failure == nil
		})
	}
	if err != nil {
		return all, fmt.Errorf("%w\nStill deployed: %s", err, join(left))
	}
	if hasRecord && !deleteData && r.preview == "" {
		_, err = r.node.ChangeEnv(ctx, own.Default(), types.EnvChange{Set: map[string]string{compose.RecordVariable: record.Remains().String()}})
	}
	return all, err
}

func (r *composing) removeApp(ctx context.Context, app name.App, deleteData bool, all *removedProject) error {
	n, err := r.instance(app)
	if err != nil {
		return err
	}
	var removed types.Removed
	if r.preview != "" {
		removed, err = r.node.RemoveInstance(ctx, n, true)
	} else {
		removed, err = r.node.RemoveApp(ctx, app, deleteData)
	}
	if err == nil {
		all.Removed = append(all.Removed, n)
		all.KeptData = append(all.KeptData, removed.KeptData...)
	}
	if fault.KindOf(err) == fault.NotFound {
		return nil
	}
	return err
}
