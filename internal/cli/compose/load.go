// Package compose turns a Compose project into torpor apps. Only [Load] and
// [FindVolumes] do any I/O.
package compose

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"

	"github.com/torpor-host/torpor/internal/cli/detect"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Project is a Compose project, with its files merged and its variables filled in.
type Project struct {
	spec     *types.Project
	warnings []string // warnings from the loader
}

// Load reads a project as `docker compose` does. Given no file, or one directory, it looks for the usual file
// names, including an override file. An empty projectName leaves the name to Compose's rules.
//
// Calls must not overlap, since the loader warns through a global logger.
func Load(ctx context.Context, files []string, projectName string) (*Project, error) {
	dir := ""
	if len(files) == 1 {
		if info, err := os.Stat(files[0]); err == nil && info.IsDir() {
			dir, files = files[0], nil
		}
	}
	var heard listener
	logrus.SetOutput(io.Discard)
	logrus.StandardLogger().ReplaceHooks(logrus.LevelHooks{logrus.WarnLevel: {&heard}})

	opts, err := cli.NewProjectOptions(files,
		cli.WithWorkingDirectory(dir), cli.WithOsEnv,
		cli.WithEnvFiles(), cli.WithDotEnv, // The .env file may set COMPOSE_FILE.
		cli.WithConfigFileEnv, cli.WithDefaultConfigPath,
		cli.WithEnvFiles(), cli.WithDotEnv, // Read .env again, since the Compose file may have been found in a parent directory.
		cli.WithDefaultProfiles(), cli.WithName(projectName))
	if err != nil {
		return nil, fault.Invalid.Errorf("read the Compose project: %w", err)
	}
	if len(opts.ConfigPaths) == 0 {
		return nil, fault.Invalid.Errorf("there is no compose.yaml or docker-compose.yml in that directory or above it: name the file, as in `torpor compose stack.yaml`")
	}
	spec, err := opts.LoadProject(ctx)
	if err != nil {
		return nil, fault.Invalid.Errorf("read %s: %w", strings.Join(opts.ConfigPaths, " and "), err)
	}
	return &Project{spec: spec, warnings: heard.warnings}, nil
}

// Apps names the app of each service.
func (p *Project) Apps() (apps []name.App) {
	for _, service := range p.spec.ServiceNames() {
		apps = append(apps, p.app(service))
	}
	return apps
}

func (p *Project) app(service string) name.App { return detect.Name(p.spec.Name + "-" + service) }

// listener collects the loader's warnings, for example about a variable with no value.
type listener struct{ warnings []string }

func (*listener) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

func (l *listener) Fire(e *logrus.Entry) error {
	if !slices.Contains(l.warnings, e.Message) {
		l.warnings = append(l.warnings, e.Message)
	}
	return nil
}
