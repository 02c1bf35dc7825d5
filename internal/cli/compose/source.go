package compose

import (
	"cmp"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/cli/detect"
)

// setSource sets the image or the Dockerfile. A service that runs the image which another builds gets the same build.
func (c *conversion) setSource() {
	s := c.service
	if s.Platform != "" && !isOwnPlatform(s.Platform) {
		c.refusef("platform", "is %s, and a node runs only images for its own platform", s.Platform)
	}
	build := c.buildOf(s)
	if s.PullPolicy == types.PullPolicyNever && build == nil {
		c.refusef("pull_policy", "is never, and a node pulls any image that it lacks or that came from a registry")
	}
	c.app.AlwaysPull = s.PullPolicy == types.PullPolicyAlways || s.PullPolicy == types.PullPolicyBuild
	switch {
	case build != nil:
		c.setBuild(build)
	case s.Image == "":
		c.refusef("", "it has neither image nor build: give it one")
	default:
		c.doc.Image = s.Image
	}
}

// buildOf returns the build that makes a service's image, or nil if the image is pulled.
func (p *Project) buildOf(s types.ServiceConfig) *types.BuildConfig {
	if s.Build != nil || s.Image == "" {
		return s.Build
	}
	untagged := func(image string) string { return strings.TrimSuffix(image, ":latest") }
	for _, service := range p.spec.ServiceNames() {
		other := p.spec.Services[service]
		names := []string{untagged(other.Image)}
		if other.Image == "" { // Compose has used both separators.
			names = []string{p.spec.Name + "-" + service, p.spec.Name + "_" + service}
		}
		if other.Build != nil && slices.Contains(names, untagged(s.Image)) {
			return other.Build
		}
	}
	return nil
}

func (c *conversion) setBuild(build *types.BuildConfig) {
	dockerfile := strings.TrimPrefix(cmp.Or(build.Dockerfile, "Dockerfile"), build.Context+"/")
	switch {
	case build.DockerfileInline != "":
		c.refusef("", "build.dockerfile_inline cannot be honoured: put it in a Dockerfile")
		return
	case !filepath.IsAbs(build.Context):
		c.refusef("", "build.context is not a directory on this machine: clone it, and name the clone")
		return
	case !filepath.IsLocal(dockerfile):
		c.refusef("", "build.dockerfile %s is outside the context, which is all that is shipped: move it in", dockerfile)
		return
	case slices.ContainsFunc(build.Platforms, func(platform string) bool { return !isOwnPlatform(platform) }):
		c.refusef("build.platforms", "a node builds only for its own platform")
	}
	c.app.Context = build.Context
	c.doc.Dockerfile = dockerfile
	c.doc.BuildTarget = build.Target
	for _, arg := range slices.Sorted(maps.Keys(build.Args)) {
		if value := build.Args[arg]; value != nil { // An argument with no value keeps the Dockerfile's default.
			c.doc.BuildArgs = append(c.doc.BuildArgs, arg+"="+*value)
		}
	}
	for _, ref := range build.Secrets {
		value, err := c.readSecret(ref.Source)
		if err != nil {
			c.refusef("build.secrets."+ref.Source, "%v", err)
			continue
		}
		variable := "COMPOSE_BUILD_" + strings.ToUpper(strings.ReplaceAll(string(detect.Name(ref.Source)), "-", "_"))
		c.app.Set[variable] = value
		c.doc.BuildSecrets = append(c.doc.BuildSecrets, cmp.Or(ref.Target, ref.Source)+"="+variable)
	}
}

// isOwnPlatform reports whether a platform, in any spelling that Docker takes, is Linux on this machine's processor.
func isOwnPlatform(platform string) bool {
	spellings := map[string][]string{"amd64": {"x86_64", "x86-64", "amd64/v1"}, "arm64": {"aarch64", "arm64/v8"}}
	processor := strings.TrimPrefix(strings.ToLower(platform), "linux/")
	return processor == "linux" || processor == runtime.GOARCH || slices.Contains(spellings[runtime.GOARCH], processor)
}

// hasImageOf reports whether two services run the same image.
func (c *conversion) hasImageOf(other *conversion) bool {
	return c.doc.Image == other.doc.Image && c.app.Context == other.app.Context &&
		c.doc.Dockerfile == other.doc.Dockerfile && c.doc.BuildTarget == other.doc.BuildTarget
}
