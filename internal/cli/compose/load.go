// Package compose turns a Compose project into torpor apps: one for each service, and one for the project, which
// makes them wake and sleep together. Read plan.go first. Only load.go, syntax.go, engine.go and archive.go do any I/O.
package compose

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"

	"github.com/torpor-host/torpor/internal/cli/detect"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// ErrNoFile says that no Compose file was named or found.
var ErrNoFile = fault.Invalid.Errorf("there is no compose.yaml or docker-compose.yml in that directory or above it: name the file, as in `torpor compose stack.yaml`")

// Project is a Compose project, with its files merged and its variables filled in.
type Project struct {
	spec     *types.Project
	warnings []string // warnings from the loader
	// machinePaths has the paths that the files give as absolute, or from the home directory. The loader makes all paths absolute.
	machinePaths []string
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
		cli.WithDefaultProfiles(), cli.WithName(projectName),
		cli.WithConsistency(false)) // Its search for cycles takes exponential time. The conversion checks every reference itself.
	if err != nil {
		return nil, fault.Invalid.Errorf("read the Compose project: %w", err)
	}
	if len(opts.ConfigPaths) == 0 {
		return nil, ErrNoFile
	}
	p := new(Project)
	if p.spec, err = opts.LoadProject(ctx); err == nil {
		p.machinePaths, err = findMachinePaths(ctx, p.spec)
	}
	if err != nil {
		return nil, explain(opts.ConfigPaths, err)
	}
	p.warnings = slices.DeleteFunc(heard.warnings, func(warning string) bool { return strings.Contains(warning, "`version` is obsolete") })
	return p, nil
}

// findMachinePaths reads the project again with its paths as they were written, and returns those that are not relative.
func findMachinePaths(ctx context.Context, spec *types.Project) (paths []string, _ error) {
	files := types.ConfigDetails{WorkingDir: spec.WorkingDir, ConfigFiles: types.ToConfigFiles(spec.ComposeFiles), Environment: spec.Environment}
	model, err := loader.LoadModelWithContext(ctx, files, func(o *loader.Options) {
		o.ResolvePaths = false
		o.SetProjectName(spec.Name, true)
	})
	home, _ := os.UserHomeDir() // The loader has left a ~ as it is, if there is no home.
	add := func(item any, key string) {
		keys, _ := item.(table)
		path, _ := lookUp[string](keys, key)
		if rest, isFromHome := strings.CutPrefix(path, "~"); isFromHome {
			path = filepath.Join(cmp.Or(home, "~"), rest)
		}
		if filepath.IsAbs(path) {
			paths = append(paths, filepath.Clean(path))
		}
	}
	services, _ := lookUp[table](model, "services")
	for service := range services {
		volumes, _ := lookUp[[]any](services, service, "volumes")
		for _, volume := range volumes {
			add(volume, "source")
		}
	}
	for _, kind := range []string{"secrets", "configs"} {
		all, _ := lookUp[table](model, kind)
		for _, item := range all {
			add(item, "file")
		}
	}
	return paths, err
}

// App returns the app that stands for the whole project.
func (p *Project) App() name.App { return appName(p.spec.Extensions, p.spec.Name) }

// Apps names the app of each service.
func (p *Project) Apps() (apps []name.App) {
	for _, service := range p.spec.ServiceNames() {
		apps = append(apps, p.app(service))
	}
	return apps
}

func (p *Project) app(service string) name.App {
	return appName(p.spec.Services[service].Extensions, p.spec.Name+"-"+service)
}

// appName returns the name that x-torpor gives, or else the usual one, made valid.
func appName(extensions types.Extensions, usual string) name.App {
	own, _ := lookUp[string](extensions, extensionKey, "name")
	return detect.Name(cmp.Or(own, usual))
}

// listener collects the loader's warnings, for example about a variable with no value.
type listener struct{ warnings []string }

func (*listener) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

func (l *listener) Fire(e *logrus.Entry) error {
	if !slices.Contains(l.warnings, e.Message) {
		l.warnings = append(l.warnings, e.Message)
	}
	return nil
}
