package compose

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/pelletier/go-toml/v2"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
)

// conversion turns one service into an app.
type conversion struct {
	project *Project
	service types.ServiceConfig
	opts    Options
	earlier Record

	doc      document
	record   Record
	warnings []string
}

func (c *conversion) convert() (App, error) {
	app := App{Name: c.project.app(c.service.Name), Service: c.service.Name}
	c.doc.Name = string(app.Name)
	var err error
	if app.Context, err = c.setSource(); err != nil {
		return App{}, err
	}
	if err := c.setMounts(); err != nil {
		return App{}, err
	}
	if err := c.setProcess(); err != nil {
		return App{}, err
	}
	c.setLimits()
	c.setReady()
	c.setPorts()
	c.setNeeds()
	c.setIdle()
	app.Set = c.variables()
	if err := c.nameOtherKeys(); err != nil {
		return App{}, err
	}

	app.Variables = append([]string{}, slices.Sorted(maps.Keys(app.Set))...)
	app.Unset = slices.DeleteFunc(slices.Clone(c.earlier.Variables), func(v string) bool { return slices.Contains(app.Variables, v) })
	c.record.Variables = app.Variables
	app.Set[RecordVariable] = c.record.String()

	text, err := toml.Marshal(c.doc)
	if err != nil {
		return App{}, fmt.Errorf("write the manifest: %w", err)
	}
	app.Text = string(text)
	app.Manifest, err = manifest.Parse("its manifest", text)
	return app, err
}

func (c *conversion) warnf(format string, args ...any) {
	c.warnings = append(c.warnings, c.service.Name+": "+fmt.Sprintf(format, args...))
}

// setSource sets the image or the Dockerfile. It returns the directory to build from, if there is one.
func (c *conversion) setSource() (dir string, err error) {
	build := c.service.Build
	switch {
	case c.service.PullPolicy == types.PullPolicyNever && build == nil:
		return "", fault.Invalid.Errorf("pull_policy: never cannot be honoured: remove it, as an image that was built here is not pulled in any case")
	case c.service.Platform != "" && !isOwnPlatform(c.service.Platform):
		return "", fault.Invalid.Errorf("platform: %s cannot be honoured, as a node runs images for its own: remove it", c.service.Platform)
	case build == nil && c.service.Image == "":
		return "", fault.Invalid.Errorf("it has neither image nor build: give it one")
	case build == nil && c.project.builderOf(c.service.Image) != "":
		return "", fault.Invalid.Errorf("image: %s is what the service %s builds, which is not tagged here, so another image would run: give this service the same build",
			c.service.Image, c.project.builderOf(c.service.Image))
	case build == nil:
		c.doc.Image = c.service.Image
		return "", nil
	case build.DockerfileInline != "":
		return "", fault.Invalid.Errorf("build.dockerfile_inline cannot be honoured: put it in a Dockerfile")
	case !filepath.IsAbs(build.Context):
		return "", fault.Invalid.Errorf("build.context is not a directory on this machine: clone it, and name the clone")
	}
	file := cmp.Or(build.Dockerfile, "Dockerfile")
	c.doc.Dockerfile = strings.TrimPrefix(file, build.Context+"/")
	if !filepath.IsLocal(c.doc.Dockerfile) {
		return "", fault.Invalid.Errorf("build.dockerfile %s is outside the context, which is all that is shipped: move it in", file)
	}
	c.doc.BuildTarget = build.Target
	for _, arg := range slices.Sorted(maps.Keys(build.Args)) {
		if value := build.Args[arg]; value != nil { // An argument with no value keeps the Dockerfile's default.
			c.doc.BuildArgs = append(c.doc.BuildArgs, arg+"="+*value)
		}
	}
	if c.service.Image != "" {
		c.warnf("image: what is built is not tagged %s; remove build to run that image", c.service.Image)
	}
	return build.Context, nil
}

// isOwnPlatform reports whether a platform, in any spelling that Docker takes, is Linux on this machine's processor.
func isOwnPlatform(platform string) bool {
	spellings := map[string][]string{"amd64": {"x86_64", "x86-64", "amd64/v1"}, "arm64": {"aarch64", "arm64/v8"}}
	processor := strings.TrimPrefix(strings.ToLower(platform), "linux/")
	return processor == "linux" || processor == runtime.GOARCH || slices.Contains(spellings[runtime.GOARCH], processor)
}

// builderOf returns a service that builds an image of that name, or "".
func (p *Project) builderOf(image string) string {
	untagged := func(image string) string { return strings.TrimSuffix(image, ":latest") }
	for _, service := range slices.Sorted(maps.Keys(p.spec.Services)) {
		s := p.spec.Services[service]
		if s.Build != nil && untagged(cmp.Or(s.Image, p.spec.Name+"-"+service)) == untagged(image) {
			return service
		}
	}
	return ""
}

func (c *conversion) setProcess() error {
	s := c.service
	c.doc.WorkingDir = s.WorkingDir
	c.doc.Entrypoint = s.Entrypoint
	c.doc.Command = s.Command
	c.doc.User = s.User
	if s.Entrypoint != nil && len(s.Entrypoint) == 0 {
		// An entrypoint also replaces the image's command, so this runs the same thing.
		c.doc.Entrypoint, c.doc.Command = s.Command, nil
	}
	if len(c.doc.Entrypoint)+len(c.doc.Command) == 0 && (s.Entrypoint != nil || s.Command != nil) {
		return fault.Invalid.Errorf("an empty entrypoint or command cannot be honoured, and the image's own would run: write out the command")
	}
	c.doc.Stop.Signal = s.StopSignal
	if s.StopGracePeriod != nil {
		c.doc.Stop.Grace = manifest.Duration(time.Duration(*s.StopGracePeriod)).String()
	}
	for _, d := range s.Devices {
		if !strings.HasPrefix(d.Source, "/dev/") || cmp.Or(d.Target, d.Source) != d.Source || cmp.Or(d.Permissions, "rwm") != "rwm" {
			c.warnf("devices: %s is left out, as a device can be given only whole and at its own path", d.Source)
			continue
		}
		c.doc.Devices = append(c.doc.Devices, d.Source)
	}
	if s.Restart == types.RestartPolicyNo {
		c.warnf(`restart: "no" cannot be honoured: an app that ends is started again`)
	}
	return nil
}

func (c *conversion) setLimits() {
	s := c.service
	var limits types.Resource
	if s.Deploy != nil && s.Deploy.Resources.Limits != nil {
		limits = *s.Deploy.Resources.Limits
	}
	c.doc.ShmSize = size(s.ShmSize)
	c.doc.Limits.Memory = size(cmp.Or(s.MemLimit, limits.MemoryBytes))
	c.doc.Limits.CPU = cmp.Or(s.CPUS, float32(limits.NanoCPUs))
	c.doc.Limits.PIDs = max(0, cmp.Or(s.PidsLimit, limits.Pids))
}

func size(n types.UnitBytes) string {
	const mebibyte = 1 << 20
	switch {
	case n <= 0:
		return ""
	case n%mebibyte == 0:
		return fmt.Sprintf("%dMiB", n/mebibyte)
	}
	return strconv.FormatInt(int64(n), 10)
}

func (c *conversion) setReady() {
	check := c.service.HealthCheck
	if check == nil || check.Disable || len(check.Test) < 2 {
		return
	}
	c.doc.Ready.Check = string(manifest.CheckCommand)
	c.doc.Ready.Command = []string(check.Test[1:])
	if check.Test[0] == "CMD-SHELL" {
		c.doc.Ready.Command = strings.Join(check.Test[1:], " ")
	}
}

// setIdle lets a service sleep only if something can wake it.
func (c *conversion) setIdle() {
	published := slices.ContainsFunc(c.doc.TCP, func(t tcp) bool { return t.Publish != "" })
	idle := manifest.Never
	if c.doc.Port != 0 || published || c.project.isNeeded(c.service.Name) {
		idle = cmp.Or(manifest.Duration(c.opts.Idle), manifest.Default().Sleep.Idle)
	}
	c.doc.Sleep.Idle = idle.String()
}
