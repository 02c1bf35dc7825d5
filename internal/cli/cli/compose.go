package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/cli/compose"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// composing is the state of one run of `torpor compose`.
type composing struct {
	*cli
	node *client.Client
	opts compose.Options

	preview         string // empty for the project itself
	ttl, timeout    time.Duration
	reuseData, pull bool

	deployed map[name.App]deployedApp
}

// deployedApp is what the node has of one of a project's apps.
type deployedApp struct {
	status    *types.Status // nil if there is no such instance
	variables []types.Variable
}

func (c *cli) compose() *cobra.Command {
	var (
		projectName                          string
		onlyPrint, adopt, fresh, publicPorts bool
	)
	r := composing{cli: c, timeout: defaultWatchTimeout, ttl: types.DefaultTTL}
	cmd := c.withJSON(&cobra.Command{Use: "compose [FILE...]", Short: "Deploy a Compose project, with each service as an app", Args: cobra.ArbitraryArgs})
	flags := cmd.Flags()
	flags.BoolVar(&onlyPrint, "print", false, "print the manifests, and deploy nothing")
	flags.StringVar(&projectName, "name", "", "the project's `name` (default: as Compose chooses)")
	flags.StringArrayVar(&r.opts.Ignore, "ignore", nil, "deploy without this `key`, or SERVICE.KEY, if it cannot be honoured; may be repeated")
	flags.StringVar(&r.preview, "preview", "", "make or update a copy of the project, whose instances have this `name`")
	flags.Var(durationFlag(&r.ttl), "ttl", "how long the preview lasts after this deploy")
	flags.BoolVar(&r.pull, "pull", false, "pull and build every image again, and deploy those that have changed")
	flags.BoolVar(&publicPorts, "public-ports", false, "publish ports that name no address on every address, as Docker does; later runs keep the choice")
	flags.BoolVar(&adopt, "adopt-volumes", false, "use the data in the project's Docker volumes, where it is")
	flags.BoolVar(&fresh, "fresh", false, "leave the project's Docker volumes alone, and start empty")
	flags.BoolVar(&r.reuseData, "reuse-data", true, "give new apps the data kept from earlier ones")
	flags.Var(durationFlag(&r.opts.Idle), "idle", "how long the project stays awake unused; later runs keep the choice (default: 15m)")
	flags.Lookup("idle").DefValue = ""
	flags.Var(durationFlag(&r.timeout), "timeout", "how long to watch each app")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		r.opts.IsPreview, r.opts.IsRemote = r.preview != "", isRemote()
		switch {
		case adopt && fresh:
			return fault.Invalid.Errorf("give --adopt-volumes or --fresh, not both")
		case !r.opts.IsPreview && (flags.Changed("preview") || flags.Changed("ttl")):
			return fault.Invalid.Errorf("give the preview a name, as in --preview pr-42; nothing was deployed")
		case adopt && (r.opts.IsPreview || isRemote()):
			return fault.Invalid.Errorf("only the project itself can adopt volumes, and only on the node's own machine: leave out --adopt-volumes")
		case adopt:
			r.opts.Data = compose.Adopt
		case fresh:
			r.opts.Data = compose.Fresh
		}
		if flags.Changed("public-ports") {
			r.opts.PublicPorts = &publicPorts
		}
		project, err := compose.Load(cmd.Context(), files, projectName)
		if err != nil {
			return err
		}
		if state, err := c.stateDir(); err == nil {
			r.opts.Skip = string(state)
		}
		if adopt || !fresh && !onlyPrint && !r.opts.IsPreview && !isRemote() {
			if r.opts.Engine, err = compose.AskEngine(cmd.Context(), project); err != nil {
				return err
			}
		}
		if onlyPrint {
			return r.print(project)
		}
		return r.deployProject(cmd.Context(), project)
	}
	cmd.AddCommand(c.composeDown())
	return cmd
}

// isRemote reports whether commands go to a node by its URL. That node's Docker may not be this machine's.
func isRemote() bool { return os.Getenv("TORPOR_URL") != "" }

func (r *composing) print(project *compose.Project) error {
	plan := project.Convert(r.opts)
	r.warn(plan.Warnings)
	checkDockerfiles(plan)
	if err := plan.Err(); err != nil {
		return err
	}
	return show(r.cli, plan, func() {
		r.out.linef("# The project\n%s", plan.Own.Text)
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

// instance returns the instance of an app that this run is about.
func (r *composing) instance(app name.App) (name.Instance, error) {
	if r.preview == "" {
		return app.Default(), nil
	}
	return app.Instance(r.preview)
}

// readRecords reads what earlier runs have stored with a project and with its services, including those that have left its file.
func (r *composing) readRecords(ctx context.Context, project name.App, services []name.App) (err error) {
	if r.node, err = r.client(); err != nil {
		return err
	}
	r.opts.Records, r.deployed = make(map[name.App]compose.Record), make(map[name.App]deployedApp)
	if err := r.readRecord(ctx, project, project); err != nil {
		return err
	}
	for _, app := range slices.Concat(services, r.opts.Records[project].Services) {
		if _, isRead := r.deployed[app]; !isRead {
			if err := r.readRecord(ctx, app, project); err != nil {
				return err
			}
		}
	}
	return nil
}

// readRecord refuses an app that exists but has no record of this project's, because that app was made in another way.
func (r *composing) readRecord(ctx context.Context, app, project name.App) error {
	n, err := r.instance(app)
	if err != nil {
		return err
	}
	var found deployedApp
	if status, err := r.node.Status(ctx, n); err == nil {
		found.status = &status
	} else if fault.KindOf(err) != fault.NotFound {
		return err
	}
	if found.status != nil || app == project { // A project's record may outlast it; see [compose.Record.Remains].
		if found.variables, err = r.node.Env(ctx, n, true); err != nil && fault.KindOf(err) != fault.NotFound {
			return err
		}
	}
	r.deployed[app] = found
	record, hasRecord := compose.Record{}, false
	if at := slices.IndexFunc(found.variables, func(v types.Variable) bool { return v.Name == compose.RecordVariable }); at >= 0 {
		if record, err = compose.ParseRecord(*found.variables[at].Value); err != nil {
			return fmt.Errorf("read the secret %s of %s: %w", compose.RecordVariable, n, err)
		}
		hasRecord = record.Project == project || record.Project == "" && app != project
	}
	if app == project && found.status != nil && found.status.Project != project {
		hasRecord = false // Another app has taken the name of a removed project, and with it the record.
	}
	if hasRecord {
		r.opts.Records[app] = record
	} else if found.status != nil {
		return fault.Conflict.Errorf("there is an app %s that `torpor compose` did not make for this project: "+
			"remove it, or choose another name with `x-torpor: {name: NAME}`", n)
	}
	return nil
}
