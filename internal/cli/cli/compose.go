package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/cli/compose"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// composing is the state of one run of `torpor compose`.
type composing struct {
	*cli
	opts      compose.Options
	following following
	reuseData bool
}

// composed is what `torpor compose --json` prints.
type composed struct {
	Project  string           `json:"project"`
	Apps     []types.Promoted `json:"apps"`
	Warnings []string         `json:"warnings"`
}

func (c *cli) compose() *cobra.Command {
	var (
		projectName             string
		onlyPrint, adopt, fresh bool
	)
	r := composing{cli: c, following: following{channel: name.Stable, timeout: defaultWatchTimeout}}
	cmd := c.withJSON(&cobra.Command{Use: "compose [FILE...]", Short: "Deploy each service of a Compose project as an app"})
	flags := cmd.Flags()
	flags.BoolVar(&onlyPrint, "print", false, "print the manifests, and deploy nothing")
	flags.StringVar(&projectName, "name", "", "the project's `name` (default: as Compose chooses)")
	flags.BoolVar(&adopt, "adopt-volumes", false, "use the data in the project's Docker volumes, where it is")
	flags.BoolVar(&fresh, "fresh", false, "leave the project's Docker volumes alone, and start empty")
	flags.BoolVar(&r.reuseData, "reuse-data", false, "give new apps the data kept from earlier ones")
	flags.Var(durationFlag(&r.opts.Idle), "idle", "how long each app that can sleep stays awake unused (default: 15m)")
	flags.Lookup("idle").DefValue = ""
	flags.Var(durationFlag(&r.following.timeout), "timeout", "how long to watch each app")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		switch {
		case adopt && fresh:
			return fault.Invalid.Errorf("give --adopt-volumes or --fresh, not both")
		case adopt:
			r.opts.Data = compose.Adopt
		case fresh:
			r.opts.Data = compose.Fresh
		}
		project, err := compose.Load(cmd.Context(), files, projectName)
		if err != nil {
			return err
		}
		if adopt || !fresh && !onlyPrint {
			if r.opts.Volumes, err = compose.FindVolumes(cmd.Context(), project); err != nil {
				return err
			}
		}
		if onlyPrint {
			return r.print(project)
		}
		return r.deployAll(cmd.Context(), project)
	}
	return cmd
}

func (r *composing) print(project *compose.Project) error {
	plan, err := project.Convert(r.opts)
	if err != nil {
		return err
	}
	r.warn(plan.Warnings)
	return show(r.cli, plan, func() {
		for _, app := range plan.Apps {
			r.out.linef("# The service %s", app.Service)
			if app.Context != "" {
				r.out.linef("# Built from %q", app.Context)
			}
			if len(app.Variables) > 0 {
				r.out.linef("# Secrets: %s", join(app.Variables))
			}
			r.out.linef("%s", app.Text)
		}
	})
}

func (r *composing) deployAll(ctx context.Context, project *compose.Project) error {
	node, err := r.client()
	if err != nil {
		return err
	}
	if r.opts.Records, err = readRecords(ctx, node, project.Apps()); err != nil {
		return err
	}
	plan, err := project.Convert(r.opts)
	if err == nil {
		r.warn(plan.Warnings)
		err = checkPaths(plan)
	}
	if err != nil {
		return fmt.Errorf("%w\nNothing was deployed", err)
	}
	var deployed []types.Promoted
	for i, app := range plan.Apps {
		promoted, err := r.deployOne(ctx, node, app)
		if err != nil {
			return fmt.Errorf("service %s: %w\n%s", app.Service, err, describeStop(plan, i))
		}
		deployed = append(deployed, promoted)
	}
	return show(r.cli, composed{Project: plan.Project, Apps: deployed, Warnings: plan.Warnings}, func() {})
}

func (r *composing) deployOne(ctx context.Context, node *client.Client, app compose.App) (none types.Promoted, err error) {
	s := source{dir: app.Context, manifest: app.Manifest, generated: []byte(app.Text)}
	if s.dir == "" {
		if s.dir, err = os.MkdirTemp("", "torpor-compose-"); err != nil {
			return none, err
		}
		defer func() { _ = os.Remove(s.dir) }()
	}
	release, err := r.upload(ctx, node, s, types.Shipment{Channel: name.Stable})
	if err != nil {
		return none, err
	}
	if _, err := node.ChangeEnv(ctx, app.Name.Default(), types.EnvChange{Set: app.Set, Unset: app.Unset, Stage: true}); err != nil {
		return none, err
	}
	promoted, err := node.Promote(ctx, app.Name, name.Stable, types.Promotion{Release: release.Release, IfNewest: true, ReuseData: r.reuseData})
	if err != nil {
		return none, err
	}
	teller := *r.cli
	if r.json { // With --json, standard output gets only the one document at the end.
		teller.json, teller.out = false, r.progress
	}
	return promoted, teller.follow(ctx, node, promoted, &r.following)
}

// readRecords returns the record that an earlier `torpor compose` stored with each app. It refuses
// an app that exists but has no record, because that app was made in another way.
func readRecords(ctx context.Context, node *client.Client, apps []name.App) (map[name.App]compose.Record, error) {
	records := make(map[name.App]compose.Record)
	for _, app := range apps {
		if _, err := node.Status(ctx, app.Default()); fault.KindOf(err) == fault.NotFound {
			continue
		} else if err != nil {
			return nil, err
		}
		variables, err := node.Env(ctx, app.Default(), true)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(variables, func(v types.Variable) bool { return v.Name == compose.RecordVariable })
		if i < 0 {
			return nil, fault.Conflict.Errorf("there is an app %s that `torpor compose` did not make: remove it, or give the project another --name", app)
		}
		if records[app], err = compose.ParseRecord(*variables[i].Value); err != nil {
			return nil, fmt.Errorf("read the secret %s of %s: %w", compose.RecordVariable, app, err)
		}
	}
	return records, nil
}

// checkPaths finds mounts that are missing and images that cannot be built, before the first
// app is deployed. Only the node can say whether a path may be mounted.
func checkPaths(plan compose.Plan) error {
	for _, app := range plan.Apps {
		if app.Context != "" {
			if err := docker.CheckDockerfile(app.Context, app.Manifest.Dockerfile.Path()); err != nil {
				return fault.Invalid.Errorf("service %s: build: %w", app.Service, err)
			}
		}
		for _, m := range app.Manifest.Mounts {
			if _, err := os.Stat(m.Source); m.IsOutside() && errors.Is(err, fs.ErrNotExist) {
				return fault.Invalid.Errorf("service %s mounts %s, which does not exist: restore it, or make it with `mkdir -p %s`",
					app.Service, m.Source, manifest.Quote(m.Source))
			}
		}
	}
	return nil
}

// describeStop says which of a project's apps were deployed before one failed, and which were not tried.
func describeStop(plan compose.Plan, failed int) string {
	var parts []string
	for i, app := range plan.Apps {
		if i < failed {
			parts = append(parts, string(app.Name)+" is deployed")
		} else if i > failed {
			parts = append(parts, string(app.Name)+" was not tried")
		}
	}
	return strings.Join(append(parts, "run `torpor compose` again when that is fixed"), "; ")
}
